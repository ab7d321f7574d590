"""Several scans in one run: a folder for each, and an index."""

import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from flawlight.errors import InputError, readable
from flawlight.io.outputs import write_file
from flawlight.report.index import NAMES, error_row, index_files, index_folder, result_row

# Windows forbids these characters, a dot or space at the end, and the names of its devices.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$')
_DEVICE = re.compile(
    r"^(?=(con|conin\$|conout\$|prn|aux|nul|com[0-9¹²³]|lpt[0-9¹²³]) *(\.|$))", re.IGNORECASE
)


def folder_names(scans: Sequence[Path]) -> list[str]:
    """Return each scan's own name, made fit for Windows, with a number where two would share one."""
    taken, names = set(NAMES), []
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
    """Inspect each scan into its own folder, write the index, and return its rows.

    `inspect` takes a scan, its folder and whether to replace what is there. After an interruption, a scan
    that was finished under the same `settings` is not inspected again.
    """
    index, finished = index_folder(out, force), out / ".flawlight-finished"
    index.check()
    names, errors = folder_names(scans), {}
    for scan, name in zip(scans, names, strict=True):
        mark, stamp = finished / name, readable(f"{settings} {file_stamps(scan)}")
        has_result = (out / name / "summary.json").is_file()
        if has_result and mark.is_file() and mark.read_text(encoding="utf-8") == stamp:
            continue
        try:
            inspect(scan, out / name, force or mark.is_file())
            write_file(mark, stamp.encode())
        except InputError as error:
            stale = f". The folder {name} holds an earlier run's result." if has_result else ""
            errors[name] = error_row(scan, error.for_command() + stale)
    # The rows are read last, since a result may have been reviewed while the others were inspected.
    rows = [
        errors.get(name) or result_row(out / name) | {"scan": str(scan)}
        for scan, name in zip(scans, names, strict=True)
    ]
    with index.writing() as staging:
        for name, content in index_files(rows).items():
            (staging / name).write_bytes(content)
    shutil.rmtree(finished, ignore_errors=True)
    return rows


def file_stamps(path: Path | None) -> list[tuple[str, int, int]]:
    """Return the name, size and time of each file that belongs to a scan, to tell whether it has changed.

    Those are all the files in a folder, or a file and those named like it, as a header's voxels are.
    """
    if not (path and path.exists()):
        return []
    files = (
        path.rglob("*")
        if path.is_dir()
        else (one for one in path.parent.iterdir() if one.stem == path.stem and one.is_file())
    )
    return sorted((str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files)
