"""Verdicts, probabilities and pore sizes on a print shop's jobs, each with its own design and scanner.

A job is a folder with drawing.stl, rules.toml, the scans in references/ and parts/, and truth.json. That
gives each part's `centre`: the (z, y, x) of its flaw in voxels, or null if it is sound. An optional
pores.json lists each part's harmless pores as [z, y, x, diameter] in voxels. Without it, a call on such a
pore counts as false, so the calibration error is overstated.

Models and results are cached by the job's folder and the options, and not by the code. After a change to the
code, give another --cache, or delete the parts' files from it to keep the models.
"""

import argparse
import hashlib
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from flawlight import VolumeDetector
from flawlight.stats.metrics import calibration_error

NEAR = 3  # voxels beyond its own radius, within which a call is at a flaw or a pore
SIZES = ("diameter", "diameter_low", "diameter_high")

Part = dict[str, Any]


def results(job: Path, options: argparse.Namespace) -> Iterator[Part]:
    """Give each part's result with its truth, and inspect those that the cache lacks."""
    key = repr((job.resolve(), options.detector, options.seed, options.no_model, options.no_drawing))
    folder = options.cache / f"{job.resolve().name}-{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    cad = None if options.no_drawing else job / "drawing.stl"

    @cache
    def detector() -> VolumeDetector:
        fresh, model = VolumeDetector(options.seed, detector=options.detector), folder / "model.safetensors"
        if options.no_model:
            return fresh
        if not model.exists():
            fresh.fit(sorted((job / "references").iterdir()), cad=cad).save(model)
        return VolumeDetector.load(model)

    truth, listed = json.loads((job / "truth.json").read_text()), job / "pores.json"
    pores = json.loads(listed.read_text()) if listed.exists() else None
    for scan in sorted((job / "parts").iterdir()):
        if not (file := folder / f"{scan.stem}.json").exists():
            part = inspected(detector, scan, job / "rules.toml", cad if options.no_model else None)
            file.with_suffix(".new").write_text(json.dumps(part))
            file.with_suffix(".new").replace(file)
        known = {"flaw": truth[scan.stem]["centre"], "pores": pores and pores.get(scan.stem, [])}
        yield json.loads(file.read_text()) | known | {"name": f"{job.resolve().name}/{scan.stem}"}


def inspected(detector: Callable[[], VolumeDetector], scan: Path, rules: Path, cad: Path | None) -> Part:
    """Return what is kept of one inspection."""
    ready, start = detector(), time.perf_counter()
    result = ready.inspect(scan, rules=rules, cad=cad)
    return {
        "seconds": time.perf_counter() - start,
        "verdict": result.verdict,
        "reasons": result.summary["reasons"],
        "defects": result.defects.to_dicts(),
        "places": result.scan.volume.placement.index(result.defects["z", "y", "x"].to_numpy()).tolist(),
        "voxel": float(result.scan.spacing.max()),
    }


def matched(part: Part) -> tuple[list[tuple[float, bool]], list[list[float]]]:
    """Return each call's probability and whether it is real, and each found pore's true and given sizes."""
    places = np.reshape(part["places"], (-1, 3))
    sizes = np.reshape([[row[name] for name in SIZES] for row in part["defects"]], (-1, 3)) / part["voxel"]

    def is_at(centre: list[float]) -> np.ndarray:
        return np.linalg.norm(places - centre, axis=1) <= sizes[:, 0] / 2 + NEAR

    is_flaw = is_at(part["flaw"]) if part["flaw"] else np.zeros(len(places), bool)
    is_real, measured = is_flaw.copy(), []
    for *centre, diameter in part["pores"] or ():
        is_real |= (is_here := is_at(centre))
        if len(rows := np.flatnonzero(is_here & ~is_flaw)):
            nearest = rows[np.linalg.norm(places[rows] - centre, axis=1).argmin()]
            measured.append([diameter, *sizes[nearest]])
    return [(row["probability"], real) for row, real in zip(part["defects"], is_real, strict=True)], measured


def report(parts: list[Part]) -> None:
    """Print the figures for all the parts together."""
    for name, is_flawed in (("Flawed", True), ("Sound", False)):
        counts = Counter(part["verdict"] for part in parts if bool(part["flaw"]) == is_flawed)
        print(f"{name} parts: " + ", ".join(f"{counts[one]} {one}" for one in ("accept", "review", "reject")))
    pairs = [matched(part) for part in parts]
    probability, is_real = np.reshape([one for calls, _ in pairs for one in calls], (-1, 2)).T
    if len(probability):
        error = calibration_error(probability, is_real)
        print(f"Calls: {len(is_real)}, of which {is_real.sum():.0f} are real. Their ECE is {error:.3f}.")
        if any(part["pores"] is None for part in parts):
            print("A job has no pores.json, so calls on its harmless pores count as false.")
    true, given, low, high = np.reshape([one for _, sizes in pairs for one in sizes], (-1, 4)).T
    if len(true):
        print(
            f"Pores: {len(true)} of {sum(len(part['pores'] or ()) for part in parts)} were measured, with an "
            f"RMS error of {np.sqrt(np.mean((given - true) ** 2)):.2f} voxels and a median one of "
            f"{np.median(np.abs(given - true)):.2f}. The 90 % interval covers "
            f"{np.mean((low <= true) & (true <= high)):.0%}."
        )
    print(f"The median inspection took {np.median([part['seconds'] for part in parts]):.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="+", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("build/shop"))
    parser.add_argument("--no-model", action="store_true", help="learn from each part's own scan")
    parser.add_argument("--no-drawing", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--detector", default="network")
    options, parts = parser.parse_args(), []
    for job in options.jobs:
        for part in results(job, options):
            parts.append(part)
            if part["verdict"] != ("reject" if part["flaw"] else "accept"):
                print(f"{part['name']}: {part['verdict']}.", *part["reasons"][:1], flush=True)
    report(parts)


if __name__ == "__main__":
    main()
