"""Several scans in one run: a folder for each, and an index."""

import json
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from flawlight.errors import InputError, readable
from flawlight.io.outputs import OutputFolder, write_file
from flawlight.io.tables import path_cell, text_cell, write_csv
from flawlight.report.page import TEMPLATES

_FIGURES = ("verdict", "defects", "largest_diameter", "porosity_percent", "unit")
_NAMES = ("index.csv", "index.html")
# Windows forbids these characters, a dot or space at the end, and the names of its devices.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$')
_DEVICE = re.compile(
    r"^(?=(con|conin\$|conout\$|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$))", re.IGNORECASE
)


def folder_names(scans: Sequence[Path]) -> list[str]:
    """Return each scan's own name, made fit for Windows, with a number where two would share one."""
    taken, names = set(_NAMES), []
    for scan in (path.resolve() for path in scans):
        own = scan.name.removesuffix(".ome.zarr") if scan.is_dir() else scan.stem
        name = stem = _DEVICE.sub("_", _FORBIDDEN.sub("_", own.lstrip("."))) or "scan"
        for number in range(2, len(scans) + 4):
            if name.lower() not in taken:
                break
            name = f"{stem}-{number}"
        taken.add(name.lower())
        names.append(name)
    return names


def inspect_all(
    scans: Sequence[Path],
    out: Path,
    force: bool,
    settings: str,
    inspect: Callable[[Path, Path, bool], dict[str, Any]],
) -> list[dict[str, Any]]:
    """`inspect` takes a scan, its folder and whether to replace what is there, and gives the summary.

    After an interruption, a scan that was finished under the same `settings` is not inspected again.
    """
    index, finished, rows = OutputFolder(out, "index", _NAMES, force), out / ".flawlight-finished", []
    index.check()
    for scan, name in zip(scans, folder_names(scans), strict=True):
        mark, stamp = finished / name, readable(f"{settings} {file_stamps(scan)}")
        try:
            if (
                mark.is_file()
                and mark.read_text(encoding="utf-8") == stamp
                and (out / name / "summary.json").is_file()
            ):
                summary = json.loads((out / name / "summary.json").read_bytes())
            else:
                summary = inspect(scan, out / name, force or mark.is_file())
                write_file(mark, stamp.encode())
            row = {key: summary[key] for key in _FIGURES} | {
                "reason": " ".join(summary["reasons"][:1]),
                "folder": name,
            }
        except InputError as error:
            stale = (
                f". The folder {name} holds an earlier run's result."
                * (out / name / "summary.json").is_file()
            )
            row = dict.fromkeys(_FIGURES) | {"verdict": "error", "reason": f"{error}{stale}", "folder": None}
        rows.append(
            {
                key: readable(value) if isinstance(value, str) else value
                for key, value in ({"scan": str(scan)} | row).items()
            }
        )
    with index.writing() as staging:
        cells = [
            row
            | {
                "scan": path_cell(row["scan"]),
                "folder": row["folder"] and path_cell(row["folder"]),
                "reason": text_cell(row["reason"]),
            }
            for row in rows
        ]
        write_csv(staging / "index.csv", pl.DataFrame(cells, infer_schema_length=None))
        page = TEMPLATES.get_template("index.html").render(title=f"{len(rows)} scans", rows=rows)
        (staging / "index.html").write_text(page, encoding="utf-8")
    shutil.rmtree(finished, ignore_errors=True)
    return rows


def file_stamps(path: Path | None) -> list[tuple[str, int, int]]:
    """Of a file and those named like it, as a header's voxels are, or of all in a folder."""
    if not (path and path.exists()):
        return []
    files = (
        path.rglob("*")
        if path.is_dir()
        else (one for one in path.parent.iterdir() if one.stem == path.stem and one.is_file())
    )
    return sorted((str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
