"""Which files of a folder are the photographs to use, and what its subfolders' names say of them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from natsort import natsorted

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.photos.masks import absolute, find_masks
from flawlight.io.photos.roles import is_photo, role_of

_CLUTTER = re.compile(r"\._.*|\.flawlight-lock|\.ds_store|__macosx|thumbs\.db|desktop\.ini", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    """A photograph in a folder.

    Attributes:
        path: Its file.
        flawed: What its folder's name says, if that says anything.
        mask: The file, or folder of files, that marks its flaws.
    """

    path: Path
    flawed: bool | None = None
    mask: Path | None = None


def find_photos(folder: Path, training: bool) -> tuple[list[Found], list[str]]:
    """Choose the photographs in a folder, at any depth.

    Args:
        folder: The folder.
        training: Whether to take the sound images to learn from, or else the images to score.

    Returns:
        The photographs, and lines that say what was left out.

    Raises:
        InputError: If the folder holds several data sets, or does not show which images are sound.
    """
    entries = list(_walk(folder))
    paths = [path for path in entries if is_photo(path)]
    roles = {path: [role_of(part) for part in path.relative_to(folder).parts[:-1]] for path in paths}
    for path, found in roles.items():
        if found[:3] == [None, "train", "sound"]:
            example = folder / path.relative_to(folder).parts[0]
            raise InputError(f"{folder}: holds data sets, not images; name one, such as {example}")
    used = [path for path in paths if "masks" not in roles[path] and not _is_point_cloud(path)] or paths
    if training:
        used = _sound(folder, {path: roles[path] for path in used})
    else:
        used = [path for path in used if "train" not in roles[path]] or used
    photos, notes = [Found(path) for path in used] if training else _labelled(folder, used, roles), []
    masks = {photo.mask for photo in photos}
    unused = natsorted(set(paths) - set(used))
    if left := [path for path in unused if masks.isdisjoint((absolute(path), absolute(path).parent))]:
        notes.append(f"{folder}: used {_counted(folder, used)}; left out {_counted(folder, left)}")
    if others := [str(path.relative_to(folder)) for path in entries if path not in roles]:
        notes.append(f"{folder}: passed over {len(others):,} hidden or not named as images: {_some(others)}")
    return photos, notes


def _is_point_cloud(path: Path) -> bool:
    """MVTec 3D-AD keeps each photograph's depths as a TIFF in a folder xyz, beside the folder rgb."""
    return path.parent.name == "xyz" and path.parent.with_name("rgb").is_dir()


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


def _labelled(folder: Path, used: list[Path], roles: dict[Path, list[str | None]]) -> list[Found]:
    """As in the MVTec AD layout, a folder beside a sound one is a kind of flaw."""
    split = {
        path.parents[len(roles[path]) - roles[path].index("sound")] for path in used if "sound" in roles[path]
    }
    flawed = {}
    for path in used:
        beside = not split.isdisjoint(path.parents[1:]) and not {"train", "test"} & set(roles[path][-1:])
        flawed[path] = "flawed" in roles[path] or (False if "sound" in roles[path] else beside or None)
    masks = find_masks(folder, flawed)
    return [Found(path, flawed[path], masks.get(path)) for path in used]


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
