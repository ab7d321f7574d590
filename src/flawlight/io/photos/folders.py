"""Which files of a folder are the photographs to use, and what its subfolders' names say of them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.failures import reading

_READ = ".png .apng .jpg .jpeg .jpe .jfif .tif .tiff .bmp .dib .webp .gif .pgm .ppm .pnm .tga .jp2 .avif"
_NOT_READ = (
    ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .raw"  # listed too, so that each is named as unreadable
)
_SUFFIXES = frozenset(f"{_READ} {_NOT_READ} .npy".split())
_CLUTTER = re.compile(r"\._.*|\.flawlight-lock|\.ds_store|__macosx|thumbs\.db|desktop\.ini", re.IGNORECASE)

_WORDS = {
    "sound": "good ok okay normal sound",
    "flawed": "bad ng nok ko defect defects defective anomaly anomalies anomalous abnormal flaw flaws flawed "
    "faulty fail failed reject rejects rejected scrap broken damaged crack cracks scratch scratches",
    "train": "train training",
    "test": "test testing val valid validation",
}
_NEGATIONS = {"no", "non", "not", "free", "without"}
_MASKS = {"groundtruth", "gt", "mask", "masks"}


@dataclass(frozen=True)
class Found:
    path: Path
    flawed: bool | None = None
    mask: Path | None = None


def find_photos(folder: Path, training: bool) -> tuple[list[Found], list[str]]:
    """The sound images to learn from, or the images to score, and lines that say what was left out."""
    entries = list(_walk(folder))
    paths = [path for path in entries if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]
    roles = {path: [_role(part) for part in path.relative_to(folder).parts[:-1]] for path in paths}
    for path, found in roles.items():
        if found[:3] == [None, "train", "sound"]:
            example = folder / path.relative_to(folder).parts[0]
            raise InputError(f"{folder}: holds data sets, not images; name one, such as {example}")
    used = [path for path in paths if "masks" not in roles[path]] or paths
    if training:
        used = _sound(folder, {path: roles[path] for path in used})
    else:
        used = [path for path in used if "train" not in roles[path]] or used
    photos, notes = [Found(path) for path in used] if training else _labelled(used, roles), []
    if left := natsorted(set(paths) - set(used) - {photo.mask for photo in photos}):
        notes.append(f"{folder}: used {_counted(folder, used)}; left out {_counted(folder, left)}")
    if others := [str(path.relative_to(folder)) for path in entries if path not in roles]:
        notes.append(f"{folder}: passed over {len(others):,} hidden or not named as images: {_some(others)}")
    return photos, notes


@cache
def _role(name: str) -> str | None:
    """What a folder's name says, in any case.

    >>> [_role(name) for name in ("OK", "NotGood", "defect-free", "test_public", "Ground Truth", "monday")]
    ['sound', 'flawed', 'sound', 'test', 'masks', None]
    """
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if "".join(words) in _MASKS:
        return "masks"
    said = {role for role, usual in _WORDS.items() if set(usual.split()) & set(words)}
    if len(quality := said & {"sound", "flawed"}) == 1:
        return "sound" if ("sound" in quality) != bool(_NEGATIONS & set(words)) else "flawed"
    return "flawed" if quality else said.pop() if len(said) == 1 else None


def _sound(folder: Path, roles: dict[Path, list[str | None]]) -> list[Path]:
    used = [path for path in roles if "train" in roles[path]] or [
        path for path in roles if "test" not in roles[path]
    ]
    used = [path for path in used or roles if "flawed" not in roles[path]]
    if roles and not used:
        raise InputError(f"{folder}: holds only folders named as flawed: {_counted(folder, roles)}")
    named = [path for path in used if "sound" in roles[path]]
    if named and (unknown := [path for path in used if "sound" not in roles[path]]):
        raise InputError(
            f"{folder}: holds sound images in {_counted(folder, named)}, but nothing says whether those in "
            f"{_counted(folder, unknown)} are sound; give a folder that holds only sound images"
        )
    return used


def _labelled(used: list[Path], roles: dict[Path, list[str | None]]) -> list[Found]:
    """As in the MVTec AD layout, a folder beside a sound one is a kind of flaw.

    The mask of KIND/NAME.png is ground_truth/KIND/NAME_mask.png, beside KIND or one level up.
    """
    split = {
        path.parents[len(roles[path]) - roles[path].index("sound")] for path in used if "sound" in roles[path]
    }
    masks = {
        (path.parent.name.lower(), path.stem.lower()): path
        for above in split
        for near in (above, above.resolve().parent)
        for one in near.glob("*")
        if _role(one.name) == "masks"
        for path in one.glob("*/*.png")
    }
    found = []
    for path in used:
        beside = not split.isdisjoint(path.parents[1:]) and not {"train", "test"} & set(roles[path][-1:])
        flawed = "flawed" in roles[path] or (False if "sound" in roles[path] else beside or None)
        found.append(Found(path, flawed, masks.get((path.parent.name.lower(), f"{path.stem.lower()}_mask"))))
    return found


def _counted(folder: Path, paths: Iterable[Path]) -> str:
    counts = Counter(path.parent.relative_to(folder).as_posix() for path in paths)
    return _some([f"{'the folder itself' if name == '.' else name} ({n:,})" for name, n in counts.items()])


def _some(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterable[Path]:
    """Files, and hidden folders unopened."""
    if folder.resolve() in above:  # a link that leads back up
        return
    with reading(folder, "the folder"):
        entries = natsorted((one for one in folder.iterdir() if not _CLUTTER.fullmatch(one.name)), key=str)
    folders = dict.fromkeys(path for path in entries if path.is_dir() and path.name[0] != ".")
    yield from (path for path in entries if path not in folders)
    for path in folders:
        yield from _walk(path, (*above, folder.resolve()))
