"""How much of a recurring artefact goes, and how many real defects, once it is dismissed in two parts.

Usage: reviewed.py FIRST_SEED PARTS [NAME=VALUE of the recipe ...]

Each simulated part has 20 real defects, which may touch its artefacts. Those lie apart from each other:

- mark: a small void that is meant to be there, at one place in the part;
- blemish: a dark spot just like a pore, at one place in the scan, as a flaw in the detector's window leaves;
- arc: a piece of a dark ring, at one distance from the axis but at any height and angle;
- zinger: a bright spot with a dark halo, anywhere.

A model is fitted on two sound parts that have no artefact. It inspects two parts that have, whose calls on
the artefacts are dismissed. A second model is fitted on all four, and the two are compared on new parts. Shapes
are not compared, since that would take most of the time.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from flawlight import Inspection, Volume, VolumeDetector
from flawlight.simulate import simulate_scan

SIZE, DEFECTS, CONTRAST = 64, 20, 20_000
KINDS = ("mark", "blemish", "arc", "zinger")
GRID = np.indices((SIZE,) * 3, np.float32)


def artefact(kind: str, centre: np.ndarray) -> np.ndarray:
    """Return the change in the grey values, as a share of the contrast."""
    offsets = GRID - centre[:, None, None, None]
    apart = np.linalg.norm(offsets, axis=0)
    if kind == "arc":
        radius = np.hypot(*GRID[1:] - (SIZE - 1) / 2) - np.hypot(*centre[1:] - (SIZE - 1) / 2)
        return -0.5 * np.exp(-(radius**2 + offsets[0] ** 2) / 2) * np.clip(6 - apart, 0, 1)
    if kind == "zinger":
        return 0.9 * np.exp(-(apart**2) / 2) - 0.3 * np.exp(-(apart**2) / 12)
    depth, reach = (1.0, 3.0) if kind == "mark" else (0.6, 1.8)
    return -depth * ndi.gaussian_filter(np.clip(reach + 0.5 - apart, 0, 1), 0.8)


def place_of(kind: str, rng: np.random.Generator) -> np.ndarray:
    middle, angle = (SIZE - 1) / 2, rng.uniform(0, 2 * np.pi)
    if kind in ("mark", "blemish"):
        return np.array([44, middle, middle] if kind == "mark" else [18, 24, 38]) + rng.normal(0, 0.5, 3)
    radius = 16 if kind == "arc" else rng.uniform(4, 20)
    return np.array([rng.uniform(12, 52), middle + radius * np.sin(angle), middle + radius * np.cos(angle)])


def part(seed: int) -> tuple[Volume, np.ndarray, np.ndarray]:
    """Return a scan, its real defects' labels, and 1 more than the index in `KINDS` at each artefact."""
    made, rng = simulate_scan("cylinder", size=SIZE, defects=DEFECTS, seed=seed), np.random.default_rng(seed)
    grey, kinds = made.scan.data.astype(np.float32), np.zeros(made.labels.shape, int)
    places: list[np.ndarray] = []
    for kind in ("mark", "blemish", "arc", "arc", "zinger"):
        tries = (place_of(kind, rng) for _ in range(1000))
        places.append(next(one for one in tries if all(np.linalg.norm(one - old) > 12 for old in places)))
        change = artefact(kind, places[-1])
        grey += CONTRAST * rng.uniform(0.85, 1.15) * change * made.part
        kinds[np.abs(change) > 0.1] = KINDS.index(kind) + 1
    return Volume(grey.round(), made.scan.spacing, name=made.scan.name), made.labels, kinds


def calls_in(result: Inspection, real: np.ndarray, kinds: np.ndarray) -> tuple[set[int], dict[int, str]]:
    """Return the real defects that were found, and the kind of each call that is only on an artefact."""
    labels = result.labels
    on_artefacts = set(labels[kinds > 0].tolist()) - set(labels[real > 0].tolist()) - {0}
    named = {one: KINDS[np.bincount(kinds[labels == one])[1:].argmax()] for one in on_artefacts}
    return set(real[labels > 0].tolist()) - {0}, named


def fitted(scans: list, recipe: dict[str, str]) -> VolumeDetector:
    detector = VolumeDetector(**recipe).fit(scans)
    detector.model = replace(detector.model, nominal=None)
    return detector


def main(first: str, parts: str, *settings: str) -> None:
    recipe = dict(setting.split("=") for setting in settings)
    sound = [simulate_scan("cylinder", size=SIZE, defects=0, seed=int(first) - 1 - k).scan for k in range(2)]
    before, results, recurring = fitted(sound, recipe), [], set(KINDS)
    with tempfile.TemporaryDirectory() as folder:
        for scan, *truth in (part(int(first) + index) for index in range(2)):
            result = before.inspect(scan)
            false = calls_in(result, *truth)[1]
            recurring &= set(false.values())
            print(f"Dismissed in {scan.name}: {sorted(false.values())}", flush=True)
            result = Inspection.load(result.save(Path(folder, scan.name)).parent).with_scan(scan)
            results.append(result.decide("dismiss", "benchmark", "an artefact", defects=list(false)))
        after = fitted(sound + results, recipe)
    calls, found = [Counter(), Counter()], Counter()
    for seed in range(int(first) + 2, int(first) + 2 + int(parts)):
        scan, real, kinds = part(seed)
        inspections = [detector.inspect(scan) for detector in (before, after)]
        (old, old_calls), (new, new_calls) = (calls_in(result, real, kinds) for result in inspections)
        calls[0].update(old_calls.values())
        calls[1].update(new_calls.values())
        found.update(before=len(old), lost=len(old - new), gained=len(new - old))
        for place in inspections[1].artefacts:
            voxel = scan.placement.index([place[axis] for axis in "zyx"]).round().astype(int)
            found["excused"] += real[tuple(voxel)] > 0
        print(f"Seed {seed}: {sorted(new_calls.values())} left, {len(old - new)} lost", flush=True)
    for kind in KINDS:
        print(f"{kind}: {calls[0][kind]} calls before, and {calls[1][kind]} after")
    old_total, new_total = (sum(counts[kind] for kind in recurring) for counts in calls)
    print(
        f"Removed {1 - new_total / old_total:.1%} of the calls on what was dismissed in both parts.",
        f"Of {found['before']} real defects, lost {found['lost']} ({found['lost'] / found['before']:.1%})",
        f"and gained {found['gained']}. Calls on real defects taken for artefacts: {found['excused']}.",
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
