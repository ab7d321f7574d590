"""What the page says of a batch, from each result's summary and table."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.errors import InputError, readable
from flawlight.io.failures import expecting
from flawlight.results.batch import Batch
from flawlight.results.folder import SUMMARY, TABLE, read_file, read_summary
from flawlight.results.index import causes
from flawlight.results.integrity import check_files
from flawlight.review.recurring import outliers, recurring_places
from flawlight.wording import Numbers

_SIZE = "largest_void_or_inclusion"
_FIGURES = {"porosity_percent": "Porosity", _SIZE: "Largest void or inclusion", "defects": "Defects"}
_LARGEST = 2000  # defects of each part that are compared with the other parts'
_DOTS = 3000  # on each map
_PLACES = 50  # that are listed
# A place is as wide as two parts' alignments and a defect's own centre can differ.
_LEAST_REACH = 3  # voxels
_REACH = 0.01  # of the scan's diagonal

_FRAMES = {
    "cad_": "Places are on the nominal shape, so it does not matter how each part lay in the scanner.",
    "": "These parts were not all compared with one nominal shape, so places are in the scans' own "
    "coordinates. They agree only if every part lay in the scanner in the same way.",
}


def overview(batch: Batch, results: Sequence[Path]) -> dict[str, Any]:
    """Return the parts of a `batch` side by side, with its outliers and the places where defects recur.

    A part's index is its folder's place among the `results`.
    """
    summaries: list[dict[str, Any]] = []
    named, tables, failures = [], [], []
    for member in batch.members:
        try:
            member.check(batch.folder)
            check_files(path := batch.folder / member.folder, [SUMMARY, TABLE])
            summary, table = read_summary(path), _table(path)
        except InputError as error:
            state = "waiting" if member.state == "waiting" else "error"
            failures.append((readable(member.scan), readable(str(error)), state))
        else:
            name = readable(member.but(scan=path.name).title)
            named.append({"index": results.index(path), "name": name})
            summaries.append({_SIZE: summary.get("largest_diameter")} | summary)  # an older one lacks it
            tables.append(table)
    figures = zip(*(_column(summaries, key) for key in _FIGURES), strict=True)
    parts = [
        {
            **names,
            "verdict": summary.get("verdict"),
            "reason": "".join(causes(summary)[:1]) if summary.get("verdict") else "",
            "signed": [entry["name"] for entry in summary.get("signatures", ())],
            "figures": own,
        }
        for names, summary, own in zip(named, summaries, figures, strict=True)
    ]
    return {"titles": list(_FIGURES.values()), "parts": parts, "failures": failures} | _places(
        summaries, tables
    )


def _table(result: Path) -> pl.DataFrame:
    names = [prefix + axis for prefix in _FRAMES for axis in "xyz"]
    with expecting(result / TABLE, "the table"):
        table = pl.read_csv(io.BytesIO(read_file(result, TABLE)), infer_schema=False, n_rows=_LARGEST)
        places = (pl.col(name).cast(float) for name in names if name in table.columns)
        return table.select(pl.col("id").cast(int), *places)


def _column(summaries: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    values = [summary.get(key) or 0 for summary in summaries]
    units = [{"porosity_percent": "%", "defects": ""}.get(key, summary["unit"]) for summary in summaries]
    least = min((_least(summary)[key] for summary in summaries), default=0)
    return [
        {"value": value, "text": Numbers.of(summary).measured(summary.get(key), unit), "outlier": is_odd}
        for summary, value, unit, is_odd in zip(
            summaries, values, units, outliers(values, least), strict=True
        )
    ]


def _least(summary: dict[str, Any]) -> dict[str, float]:
    """Return the steps in which each figure of a nearly sound part goes, by the smallest pore that shows."""
    voxel = np.prod(summary["spacing"] or 1)
    width = summary.get("smallest_visible_diameter") or 2 * np.cbrt(voxel)
    porosity = 100 * np.pi / 6 * (2 * width) ** 3 / (voxel * summary["part_voxels"])
    return {"porosity_percent": float(porosity), _SIZE: float(width) / 2, "defects": 1}


def _places(summaries: list[dict[str, Any]], tables: list[pl.DataFrame]) -> dict[str, Any]:
    """Return the recurring places, a sample of all the defects, and a sentence on the frame they are in."""
    shapes = {one["nominal"]["sha256"] if one.get("alignment") else None for one in summaries}
    prefix = "cad_" if len(shapes) == 1 and None not in shapes else ""
    if not summaries or (not prefix and len({summary["unit"] for summary in summaries}) > 1):
        return {"frame": "The parts have no frame in common.", "places": [], "cloud": []}
    defects = pl.concat(
        table.select("id", **{axis: prefix + axis for axis in "xyz"}, part=pl.lit(part))
        for part, table in enumerate(tables)
    ).drop_nulls()
    points, numbers = defects.select("x", "y", "z").to_numpy(), Numbers.of(summaries[0])
    spacings = np.array([summary["spacing"] or (1, 1, 1) for summary in summaries])
    diagonal = np.linalg.norm(spacings[0] * summaries[0]["shape"])
    reach = max(_LEAST_REACH * spacings.max(), _REACH * diagonal)
    volume = float(np.median([summary["part_voxels"] for summary in summaries] * spacings.prod(axis=1)))
    places = []
    for members in recurring_places(points, defects["part"].to_numpy(), volume, reach)[:_PLACES]:
        middle = points[members].mean(axis=0).tolist()
        text = numbers.point(dict(zip("xyz", middle, strict=True)))
        places.append({"at": middle, "text": text, "defects": defects[members].select("part", "id").rows()})
    return {"frame": _FRAMES[prefix], "places": places, "cloud": points[:: len(points) // _DOTS + 1].tolist()}
