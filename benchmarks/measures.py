"""Sizes, intervals, kinds and porosity against the simulator's truth.

Usage: measures.py MODEL [FIRST_SEED] [PARTS]
"""

import sys

import numpy as np
import polars as pl

from flawlight import Inspection, VolumeDetector
from flawlight.arrays.boxes import bounds
from flawlight.simulate import Simulation, simulate_scan
from flawlight.volumes.measures.shape import shape_of


def matched(part: Simulation, result: Inspection) -> list[dict]:
    """Each true defect that one call, and only that one, covers."""
    rows, voxel = [], part.scan.spacing[0]
    for truth in part.defects.to_dicts():
        mask = part.labels == truth["id"]
        ids = np.setdiff1d(result.labels[mask], [0])
        if len(ids) == 1 and len(np.setdiff1d(part.labels[result.labels == ids[0]], [0])) == 1:
            shape = shape_of(mask[bounds(mask)].astype("f4"), np.full(3, voxel))
            sizes = {
                "equivalent_diameter": np.cbrt(6 * truth["voxels"] / np.pi) * voxel,
                "diameter": shape.diameter,
            }
            truths = sizes | {
                "sqrt_area": np.sqrt(shape.shadows[0]),
                "kind": truth["kind"],
                "voxels": truth["voxels"],
            }
            rows.append(
                result.defects.row(int(ids[0]) - 1, named=True)
                | {f"true_{name}": value for name, value in truths.items()}
            )
    return rows


def report(parts: list[Simulation], results: list[Inspection]) -> pl.DataFrame:
    table = pl.DataFrame(
        [row for pair in zip(parts, results, strict=True) for row in matched(*pair)], infer_schema_length=None
    )
    pores = table.filter(pl.col("true_voxels") >= np.pi / 6 * 5**3, true_kind="pore")
    errors = (pores["equivalent_diameter"] / pores["true_equivalent_diameter"] - 1).abs()
    print(
        f"Pores 5 voxels wide and up: {(errors <= 0.05).sum()} of {len(errors)} "
        f"within 5 %; mean {errors.mean():.1%}, worst {errors.max():.1%}"
    )
    for name in ("equivalent_diameter", "diameter", "sqrt_area"):
        covered = table[f"true_{name}"].is_between(table[f"{name}_low"], table[f"{name}_high"])
        print(f"The interval of {name} covers {covered.mean():.1%} of {len(table)}")
    large = table.filter(pl.col("true_voxels") > 50)
    print(
        f"Kind: right for {(large['kind'] == large['true_kind']).mean():.1%} of {len(large)} above 50 voxels"
    )
    truth = np.array(
        [
            100 * one.defects.filter(pl.col("kind") != "inclusion")["voxels"].sum() / one.part.sum()
            for one in parts
        ]
    )
    found, low, high = np.array(
        [[one.summary["porosity_percent"], *one.summary["porosity_interval"]] for one in results]
    ).T
    print(
        f"Porosity: {(abs(found / truth - 1) <= 0.05).sum()} of {len(parts)} "
        f"within 5 %; mean error {abs(found / truth - 1).mean():.1%}, "
        f"bias {(found / truth - 1).mean():+.1%}; its interval "
        f"covers {((low <= truth) & (truth <= high)).sum()}"
    )
    return table


def main(model: str, first: str = "14200", count: str = "60") -> None:
    detector, parts = (
        VolumeDetector.load(model),
        [simulate_scan(seed=int(first) + k) for k in range(int(count))],
    )
    report(parts, [detector.inspect(part.scan) for part in parts])


if __name__ == "__main__":
    main(*sys.argv[1:])
