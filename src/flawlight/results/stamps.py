"""Tell whether a scan's files have changed: by their sizes and times first, and then by what they hold."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flawlight.io import Volume
from flawlight.io.clutter import is_clutter
from flawlight.io.failures import reading
from flawlight.io.outputs import files_in
from flawlight.io.scans.lazy import RawFile
from flawlight.results.seal import file_checksum

_PAIRED = (".bin", ".dat", ".gz", ".hdr", ".img", ".mhd", ".nhdr", ".pcr", ".raw", ".vgi", ".vol", ".zraw")


def files_of(scan: Path, voxels: str = "") -> list[Path]:
    """Return the files of a `scan`: all in a folder, or one with the header or the voxels named like it.

    `voxels` is what `voxels_file` gave, for a header whose voxels have another name.
    """
    with reading(scan, "it"):
        if scan.is_dir():
            return sorted(scan / file for file in files_in(scan) if not is_clutter(file))
        beside = scan.parent.iterdir() if scan.suffix.lower() in _PAIRED and scan.exists() else ()
        paired = (one for one in beside if one.suffix.lower() in _PAIRED and _stem(one) == _stem(scan))
        return sorted(file for file in {scan, scan.parent / voxels, *paired} if file.is_file())


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def voxels_file(scan: Path, volume: Volume) -> str:
    """Return the uncompressed file that holds a `volume`, from the folder of the `scan` that it is."""
    if file := RawFile.behind(volume.data):
        with suppress(ValueError):
            return file.path.resolve().relative_to(scan.resolve().parent).as_posix()
        return str(file.path.resolve())
    return ""


def stamp_of(files: Iterable[Path]) -> str:
    """Return a checksum of the names, sizes and times of some `files`."""
    facts = []
    for file in files:
        with reading(file, "it"):
            own = file.stat()
        facts.append((file.name, own.st_size, own.st_mtime_ns, own.st_ctime_ns))
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def checksum_of(files: Iterable[Path]) -> str:
    """Return a checksum of what some `files` hold."""
    return hashlib.sha256("".join(map(file_checksum, files)).encode()).hexdigest()
