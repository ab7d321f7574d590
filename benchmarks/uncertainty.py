"""What Bayesian learning and orthogonal layers do for the default detector, on a print shop's jobs.

A job is as for shop.py, with pores.json. It also has a folder unlike/, with its parts scanned by another
scanner. Those scans are not calibrated anew, as an inspection would do if it noticed: this tests the network.
The calls are the detector's own, without the faults of shape.

A variant is LAYERS:METHOD:TEMPERING, such as pyramid:low-rank:0.01. The cache keeps each variant's calls.
"""

import argparse
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from shop import NEAR
from sklearn.metrics import roc_auc_score

from flawlight import open_volume
from flawlight.stats.metrics import calibration_error
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.fit import fit, with_nominal
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.designed import as_designed
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import Scan

FLAW_REACH = 14  # voxels from a flaw's centre, within which a call may be a piece of it


def calls_of(job: Path, variants: list[str], folder: Path) -> pl.DataFrame:
    """Return a row for each candidate of each variant."""
    truth, pores = (json.loads((job / name).read_text()) for name in ("truth.json", "pores.json"))
    expected: dict[Path, Scan] = {}

    @cache
    def references() -> tuple:
        scans = [prepare(open_volume(one), temporary_work()) for one in sorted(job.glob("references/*"))]
        return with_nominal(scans, Nominal.read(job / "drawing.stl"), are_sound=True)

    def scored(model: Model, path: Path) -> pl.DataFrame:
        if path not in expected:
            scan = prepare(open_volume(path), temporary_work())
            expected[path] = expect(*as_designed(scan, model.references, model.nominal, None, None, []))[0]
        found = model.call(find_candidates(replace(expected[path], work=temporary_work()), model.scorer()))
        flaw, known = truth[path.stem]["centre"], np.reshape(pores[path.stem], (-1, 4))
        is_near = np.linalg.norm(found.peaks[:, None] - known[:, :3], axis=2) <= known[:, 3] / 2 + NEAR
        at_flaw = np.linalg.norm(found.peaks - (flaw or np.inf), axis=1) <= FLAW_REACH
        called = found.table["called"].to_numpy()
        table = found.table.select("probability", "called", spread="draw_spread")
        return table.with_columns(
            real=is_near.any(axis=1) | at_flaw,
            scan=pl.lit(f"{job.name}/{path.stem}"),
            unlike=path.parent.name == "unlike",
            pores=len(known),
            pores_found=int(is_near[called].any(axis=0).sum()),
            sound=flaw is None,
        )

    for variant in variants:
        if not (file := folder / f"{job.name}-{variant.replace(':', '-')}.parquet").exists():
            layers, method, tempering = variant.split(":")
            recipe = Recipe.model_validate({"layers": layers, "method": method, "tempering": tempering})
            model = fit(references()[0], recipe, temporary_work(), [None] * 3, nominal=references()[1])
            angles = [sd for name, sd in getattr(model.posterior, "sd", {}).items() if "angles" in name]
            table = pl.concat(scored(model, one) for one in [*job.glob("parts/*"), *job.glob("unlike/*")])
            sd = float(np.median(np.concatenate(angles))) if angles else None
            table.with_columns(variant=pl.lit(variant), sd=pl.lit(sd, pl.Float64)).write_parquet(file)
    return pl.concat(
        pl.read_parquet(folder / f"{job.name}-{one.replace(':', '-')}.parquet") for one in variants
    )


def auroc(truth: pl.Series, scores: pl.Series) -> str:
    return f"{roc_auc_score(truth, scores):.2f}" if truth.n_unique() > 1 and scores.n_unique() > 1 else "-"


def row(table: pl.DataFrame) -> list[str]:
    cells = [f"{table['sd'].mean() or 0:.3f}"]
    for unlike in (False, True):
        some = table.filter(unlike=unlike)
        scans, calls = some.unique("scan"), some.filter("called")
        sound = calls.filter("sound")
        cells += [
            f"{scans['pores_found'].sum()} of {scans['pores'].sum()}",
            f"{(~sound['real']).sum()}",
            f"{calibration_error(calls['probability'].to_numpy(), calls['real'].to_numpy()):.3f}",
        ]
    calls = table.filter("called")
    scans = table.group_by("scan", "unlike").agg(pl.col("spread").mean())
    false = ~calls["real"]
    signs = (
        auroc(false, calls["spread"]),
        auroc(false, -calls["probability"]),
        auroc(scans["unlike"], scans["spread"]),
    )
    return [*cells, *signs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="+", type=Path)
    parser.add_argument("--variants", nargs="+", required=True)
    parser.add_argument("--cache", type=Path, default=Path("build/uncertainty"))
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    table = pl.concat(calls_of(job, options.variants, options.cache) for job in options.jobs)
    figures = "Pores found", "False calls in sound parts", "ECE"
    signs = "AUROC: false by spread", "false by probability", "unlike by spread"
    print(
        "| Variant | Angles' spread |",
        *(f"{one} |" for one in (*figures, *(f"Unlike: {one}" for one in figures), *signs)),
    )
    for (variant,), some in table.group_by("variant", maintain_order=True):
        print(f"| {variant} | {' | '.join(row(some))} |")


if __name__ == "__main__":
    main()
