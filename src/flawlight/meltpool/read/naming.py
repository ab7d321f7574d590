"""Which files of a folder are layers, and which layer each name gives."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.scans.masks import visible
from flawlight.io.scans.slices import SLICE_SUFFIXES
from flawlight.io.units import read_length
from flawlight.meltpool.read.columns import Reading
from flawlight.meltpool.read.tables import has_columns

LASER = re.compile(r"laser[-_ ]*(\d+)", re.IGNORECASE)

_TABLES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".pcd")
_NUMBER = r"\d+(?:[.,]\d+)?"
# The point in job1.0007 is no decimal mark, but it is in z0.92 and layer0.92.
_FIELD = re.compile(r"(layer[-_ ]*)?((?:(?<=layer)|(?<![a-y\d]))\d+[.,]\d+|\d+)(?: ?(mm|[uµμ]m)(?![a-z]))?")
# EOS writes the job, the layer's number, and its height in mm and µm: SI2461_184_005_550_Int.
_EOS = re.compile(r"si\d+_(\d+)_(\d{3,4})_(\d{3})(?!\d)", re.IGNORECASE)
_LOG = re.compile(r"(?<![a-z])log.*\.txt")


@dataclass(frozen=True)
class Key:
    """Which layer something belongs to: its height or its number."""

    value: float
    is_height: bool
    """Millimetres, or else the layer's number."""
    number: int | None = field(default=None, compare=False)
    """The machine's own number for the layer at this height, if it gives one."""
    place: str = field(default="", compare=False)
    """The file, and perhaps the line, that first gave this layer."""


def is_image(path: Path) -> bool:
    """Return whether a file is named as an image is, and not as a table."""
    return path.suffix.lower() in SLICE_SUFFIXES


def layer_files(source: Path, how: Reading, warn: Callable[[str], None]) -> list[Path]:
    """Return the files that hold a build's layers.

    They are the largest family of tables or images that is named alike, with any oddly named files that fill
    its gaps.

    Args:
        source: One file, or a folder.
        how: What the user said about the columns, which tells a table from a log.
        warn: Told of any file that is left out, other than logs and notes.

    Raises:
        InputError: If the source does not exist, or holds more than one series.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    if not source.is_dir():
        return [source]
    families = defaultdict(list)
    for path in natsorted(visible(source), key=lambda path: path.name.lower()):
        if path.suffix.lower() in _TABLES + SLICE_SUFFIXES and path.is_file():
            families[re.sub(_NUMBER, "#", path.name.lower())].append(path)
    readable = {
        name: paths
        for name, paths in families.items()
        if is_image(paths[0]) or any(has_columns(path, how) for path in paths[:3])
    }
    tables = {name: paths for name, paths in readable.items() if not is_image(paths[0])}
    # With none readable, reading the likeliest will name the cause.
    likely = readable or {name: paths for name, paths in families.items() if not _LOG.search(name)}
    if any("#" in name for name in tables):
        likely = tables
    numbered = {name: paths for name, paths in likely.items() if "#" in name}
    main = max(numbered, key=lambda name: len(numbered[name]), default="")
    if len(numbered.get(main, ())) < 2:
        taken = [path for paths in (numbered or likely).values() for path in paths]
    else:
        taken = _series(main, numbered)
    chosen, suffixes = set(taken), {path.suffix for path in taken} - {".txt"}
    for name, paths in families.items():
        left = [path for path in paths if path not in chosen]
        if left and (name in likely or left[0].suffix in suffixes):
            more = f" and {len(left) - 1} more like it" if len(left) > 1 else ""
            warn(f"Left out {left[0].name}{more}: it is not named like {taken[0].name}, or repeats a layer.")
    return taken


def _series(main: str, families: dict[str, list[Path]]) -> list[Path]:
    """An odd name belongs if it begins as the others do, up to a number that none of them has."""
    start = re.compile(f"({_NUMBER})".join(map(re.escape, main.split("#")[:-1])) + f"({_NUMBER})")

    def numbers(path: Path) -> tuple[float, ...] | None:
        match = start.match(path.name.lower())
        return tuple(float(one.replace(",", ".")) for one in match.groups()) if match else None

    taken = list(families[main])
    if len(families) == 1:
        return taken
    known = {None, *map(numbers, taken)}
    for name, paths in families.items():
        new = [path for path in paths if numbers(path) not in known]
        if name != main and len(paths) - len(new) > max(len(families[main]) / 2, 1):
            raise InputError(
                f"{taken[0].parent}: holds more than one series ({taken[0].name} "
                f"and {paths[0].name}); give each its own folder"
            )
        taken += new
        known.update(map(numbers, new))
    return taken


def named_layers(paths: list[Path]) -> dict[Key, list[Path]]:
    """Return the files of each layer, from the bottom up, going by their names.

    A number with decimals or a unit is a height, as Aconity's are. Any other is the layer's number.

    Raises:
        InputError: If a name does not tell its layer.
    """
    layers = defaultdict(list)
    for path, key in zip(paths, _eos_keys(paths) or _keys(paths), strict=True):
        layers[key].append(path)
    return dict(sorted(layers.items(), key=lambda item: item[0].value))


def _eos_keys(paths: list[Path]) -> list[Key]:
    """Return each file's layer if all have EOS's names, or else nothing."""
    keys = [
        Key(float(f"{match[2]}.{match[3]}"), True, int(match[1]), str(path))
        for path in paths
        if (match := _EOS.search(path.stem))
    ]
    return keys if len(keys) == len(paths) else []


def _keys(paths: list[Path]) -> list[Key]:
    if not paths:
        return []
    names = [_FIELD.findall(LASER.sub("", path.stem.lower())) for path in paths]
    fields = list(zip(*names, strict=False))
    varying = [one for one in fields if len({number for _, number, _ in one}) > 1]
    worded = [one for one in varying or fields if one[0][0]]
    if not (chosen := worded[:1] or varying or fields[-1:]) or len(chosen) > 1:
        raise InputError(
            f"{paths[names.index([]) if [] in names else 0]}: has no z or layer column, and its name does "
            "not tell its layer; name it like layer_12"
        )
    is_height = paths[0].suffix.lower() == ".pcd" or any(
        unit or not number.isdigit() for _, number, unit in chosen[0]
    )
    return [
        Key(_height(number + unit, path) if is_height else int(number), is_height, place=str(path))
        for path, (_, number, unit) in zip(paths, chosen[0], strict=True)
    ]


def _height(text: str, path: Path) -> float:
    try:
        return round(read_length(text, "mm", doubted="").value, 5)
    except ValueError as error:
        raise InputError(f"{path}: its name does not give a height: {error}") from error
