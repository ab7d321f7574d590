"""Set batches side by side: each part's figures, and which differences are beyond chance."""

import io
import itertools
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from flawlight.errors import InputError, readable
from flawlight.io.failures import expecting
from flawlight.io.outputs import OutputFolder, own_path
from flawlight.io.tables import text_cell, write_csv
from flawlight.report.batches import comparison_page
from flawlight.results.batch import Batch, is_batch
from flawlight.results.folder import SUMMARY, TABLE, read_file, read_summary
from flawlight.results.integrity import check_files
from flawlight.stats.batches import RISK, adjusted, p_value
from flawlight.volumes.explain.kinds import CLOUD, SHAPE_KINDS
from flawlight.wording import count, listed

PAGE = "comparison.html"

_VERSION = 1
_POROSITY = "porosity"
_OF_POROSITY = 0.7  # of the risk: a process is tuned by its porosity, and the other figures mostly follow it
_FEWEST = 5  # parts: even two batches of 4 that do not overlap give p = 0.029, which only porosity could use
_ALIKE = {
    "voxel size": 1.02,
    "smallest visible pore": 1.15,
}  # ratios: the count of small pores goes as a cube
_VALUES = {"batch": str, "scan": str, "part": int, "measure": str, "unit": str, "value": float}
_DIFFERENCES = {
    "measure": str,
    "unit": str,
    "first": str,
    "second": str,
    "difference": float,
    "p_value": float,
}


@dataclass(frozen=True, eq=False)
class BatchComparison:
    """What `compare_batches` returns."""

    parts: pl.DataFrame
    """A row for each figure of each part: its `batch`, `scan`, `part`, `measure`, `unit` and `value`."""
    warnings: Sequence[str] = ()
    """A sentence for each thing that could make the batches seem to differ, or hide that they do."""

    @property
    def batches(self) -> pl.DataFrame:
        """A row for each measure in each batch: how many parts have it, and their mean and quartiles."""
        value, order = pl.col("value"), self.parts["measure"].unique(maintain_order=True)
        quartiles = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
        return (
            self.parts.group_by("measure", "unit", "batch", maintain_order=True)
            .agg(
                parts=value.count(),
                mean=value.mean(),
                **{k: value.quantile(q, "linear") for k, q in quartiles.items()},
            )
            .sort(pl.col("measure").cast(pl.Enum(order)), maintain_order=True)
        )

    @property
    def differences(self) -> pl.DataFrame:
        """A row for each measure in each pair of batches, with whether they differ `beyond_chance`."""
        rows = []
        for (measure, unit), own in self.parts.drop_nulls("value").group_by(
            "measure", "unit", maintain_order=True
        ):
            values = {
                name: one["value"].to_numpy() for (name,), one in own.group_by("batch", maintain_order=True)
            }
            for (first, a), (second, b) in itertools.combinations(values.items(), 2):
                middle = np.mean if unit == "share" else np.median
                rows.append((measure, unit, first, second, float(middle(b) - middle(a)), p_value(a, b)))
        table = pl.DataFrame(rows, _DIFFERENCES, orient="row")
        is_main = (table["measure"] == _POROSITY).to_numpy()
        weights = np.where(
            is_main, _OF_POROSITY / max(is_main.sum(), 1), (1 - _OF_POROSITY) / max((~is_main).sum(), 1)
        )
        together = adjusted(table["p_value"].to_numpy(), weights)
        return table.with_columns(adjusted_p_value=together, beyond_chance=together <= RISK)

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the three tables, a summary and the page, and return the page's path.

        Args:
            folder: Where to write them.
            force: Whether to replace an earlier comparison there.

        Raises:
            InputError: If the folder cannot be written, or holds a comparison that may not be replaced.
        """
        batches, differences = self.batches, self.differences
        summary = {
            "format_version": _VERSION,
            "flawlight_version": version("flawlight"),
            "batches": self.parts["batch"].unique(maintain_order=True).to_list(),
            "risk": RISK,
            "differences": differences.filter("beyond_chance").drop("beyond_chance").to_dicts(),
            "warnings": list(self.warnings),
        }
        as_text = pl.col(pl.String).map_elements(text_cell, pl.String)
        with comparison_folder(Path(folder), force).writing() as staging:
            for name, table in {"parts": self.parts, "batches": batches, "differences": differences}.items():
                write_csv(
                    staging / f"{name}.csv", table.with_columns(as_text, pl.col(pl.Float64).round_sig_figs(6))
                )
            (staging / PAGE).write_text(comparison_page(self.parts, batches, summary), encoding="utf-8")
            (staging / "comparison.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        return Path(folder) / PAGE


def comparison_folder(folder: Path, force: bool) -> OutputFolder:
    """Return the output `folder` for a comparison, which replaces an earlier one only by `force`."""
    names = ("parts.csv", "batches.csv", "differences.csv", PAGE, "comparison.json")
    return OutputFolder(folder, "comparison", names, force)


@dataclass(frozen=True)
class Scanned:
    """What a comparison takes from one result: its summary, and each defect's `part`, `kind` and sizes."""

    summary: dict[str, Any]
    defects: pl.DataFrame


def compare_batches(*folders: str | os.PathLike[str]) -> BatchComparison:
    """Set two or more batches side by side, as they stand after any decisions.

    Args:
        folders: Each holds the results of one batch, as `flawlight inspect` writes them for several scans.

    Raises:
        InputError: If a folder is no batch or is given twice, or the batches' lengths are in different units.
    """
    paths = [Path(one) for one in folders]
    if len({one.resolve() for one in paths}) < max(len(paths), 2):
        raise InputError("a comparison needs two or more batches, and each only once")
    names = [one.resolve().name for one in paths]
    batches, warnings = {}, []
    for name, path in zip(names if len(set(names)) == len(names) else map(str, paths), paths, strict=True):
        batches[readable(name)], problems = _results_in(path)
        warnings += [f"Left out of {readable(name)}: {problem.rstrip('.')}." for problem in problems]
    return compared(batches, warnings)


def compared(batches: dict[str, list[Scanned]], warnings: Sequence[str] = ()) -> BatchComparison:
    """Return the comparison of some `batches` by their names, with any `warnings` from reading them."""
    every = [one for batch in batches.values() for one in batch]
    if len({one.summary["unit"] for one in every}) > 1:
        raise InputError(
            "some scans have no voxel size, so their sizes cannot be compared; give --voxel-size"
        )
    kinds = sorted({kind for one in every for kind in one.summary["kinds"]})
    rows = [
        (name, readable(one.summary["scan"]), part["part"], *figure)
        for name, batch in batches.items()
        for one in batch
        for part in one.summary["parts"]
        for figure in _figures(one, part, kinds)
    ]
    return BatchComparison(pl.DataFrame(rows, _VALUES, orient="row"), [*warnings, *_cautions(batches)])


def _results_in(folder: Path) -> tuple[list[Scanned], list[str]]:
    """Return a batch's results, and why each of its other scans has none to compare."""
    if not (folder.is_dir() and is_batch(folder)):
        raise InputError(f"{folder}: is not a batch; give the folder that inspect wrote for several scans")
    results, problems = [], []
    for member in Batch.read(folder).survey().members:
        try:
            member.check(folder)
            results.append(_result(own_path(folder, member.folder)))
        except InputError as error:
            problems.append(readable(error.for_command()))
    if not results:
        raise InputError(f"{folder}: holds no result that can be compared. {''.join(problems[:1])}".strip())
    return results, problems


def _result(folder: Path) -> Scanned:
    summary = read_summary(folder)
    if summary.get("data") != "ct" or "parts" not in summary:
        raise InputError(f"{folder}: is not the result of a CT scan, or is too old to compare")
    check_files(folder, [SUMMARY, TABLE])
    with expecting(folder / TABLE, "it"):
        table = pl.read_csv(io.BytesIO(read_file(folder, TABLE)), infer_schema=False)
        sizes = pl.col("diameter", "equivalent_diameter").cast(float)
        return Scanned(summary, table.select(pl.col("part").cast(int), "kind", sizes))


def _figures(result: Scanned, part: dict[str, Any], kinds: list[str]) -> list[tuple[str, str, float | None]]:
    """Return the name, the unit and the value of each of a part's measures."""
    summary, unit = result.summary, result.summary["unit"]
    if part["porosity_percent"] is None:  # none of its material was inspected, so it would seem flawless
        figures: list[tuple[str, str, Any]] = [(_POROSITY, "%", None)]
    else:
        own = result.defects.filter(pl.col("part").fill_null(1) == part["part"])
        sized, counts = own.filter(~pl.col("kind").is_in((CLOUD, *SHAPE_KINDS))), Counter(own["kind"])
        per, volume = (
            ("per cm³", part["volume"] / 1e3)
            if unit == "mm"
            else ("per million voxels", part["volume"] / 1e6)
        )
        figures = [
            (_POROSITY, "%", part["porosity_percent"]),
            ("defects", per, len(own) / volume),
            ("largest diameter", unit, sized["diameter"].max() or 0.0),
            ("median equivalent diameter", unit, sized["equivalent_diameter"].median()),
            *((f"kind: {kind}", per, counts[kind] / volume) for kind in kinds),
        ]
    for verdict in ("accept", "review", "reject") if part["verdict"] else ():
        figures.append((f"verdict: {verdict}", "share", float(part["verdict"] == verdict)))
    for row in summary.get("features", ()):
        if (row["part"] or 1) == part["part"]:
            to = f" to {row['to']}" if row["to"] else ""
            figures.append(
                (f"{row['name']}: {row['characteristic']}{to}", unit, None if row["doubt"] else row["value"])
            )
    return figures


def _cautions(batches: dict[str, list[Scanned]]) -> list[str]:
    """Return a sentence for each way in which the batches were not inspected alike, or are too small."""
    summaries = {name: [one.summary for one in batch] for name, batch in batches.items()}
    every, sentences = [one for batch in summaries.values() for one in batch], []
    for what, ratio in _ALIKE.items():
        sizes = {
            name: [size for one in own if (size := _setting(one, what))] for name, own in summaries.items()
        }
        usual = {name: float(np.median(own)) for name, own in sizes.items() if own}
        if usual and max(usual.values()) > ratio * min(usual.values()):
            each = listed([f"{size:.3g} {every[0]['unit']} in {name}" for name, size in usual.items()])
            sentences.append(
                f"The {what} is {each}. That alone changes the counts, the sizes and the porosity."
            )
    if len({json.dumps(one["rules_as_given"], sort_keys=True) for one in every}) > 1:
        sentences.append(
            "The parts were not all judged by the same rules, which alone can change the verdicts."
        )
    checksums = [one["scan_sha256"] for one in every if one.get("scan_sha256")]
    if repeats := len(checksums) - len(set(checksums)):
        sentences.append(
            f"The batches hold {count(repeats, 'repeat')} of the same scan, and each counts as a new part."
        )
    for name, own in summaries.items():
        if (parts := sum(len(one["parts"]) for one in own)) < _FEWEST:
            sentences.append(
                f"{name} has {count(parts, 'part')}. With so few, a large difference may pass for chance."
            )
    return sentences


def _setting(summary: dict[str, Any], what: str) -> float | None:
    return max(summary["spacing"] or [0]) if what == "voxel size" else summary["smallest_visible_diameter"]
