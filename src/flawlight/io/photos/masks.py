"""Find and read the masks that label the flaws in a data set's photographs."""

import os
import re
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.photos.reading import read_photo
from flawlight.io.photos.roles import is_photo, role_of

_ENDING = re.compile(r"[-_ ](mask|gt|label)$")
_IMAGE_FOLDERS = {"rgb", "images", "image", "img"}  # such a name says nothing of which masks are meant
_MOST_CLASSES = 32  # a mask with more grey levels than this has soft edges, and not classes
_LOSSY = {".jpg", ".jpeg", ".jpe", ".jfif"}

_Key = tuple[str, ...]


def find_masks(folder: Path, photos: dict[Path, bool | None]) -> dict[Path, Path]:
    """Match photographs with their masks.

    The mask of KIND/NAME.png lies in a folder of masks that is in `folder` or beside it, as KIND/NAME.png or
    NAME.png. Its name may end in `_mask`, and it may be a folder NAME of several masks.

    Args:
        folder: Holds the photographs, at any depth.
        photos: For each photograph, whether it is known to be flawed.

    Returns:
        The absolute path of each mask, for the photographs that have one. A mask that could belong to two
        photographs belongs to neither, unless only one of them may be flawed.
    """
    masks_in, top = cache(_masks_in), absolute(folder).parent
    claims = {}
    for photo in photos:
        path = absolute(photo)
        places = (above for above in path.parents if len(above.parts) >= len(top.parts) and masks_in(above))
        candidates = (masks_in(above).get(key) for above in places for key in _keys(path.relative_to(above)))
        if mask := next(filter(None, candidates), None):
            claims[photo] = mask
    everyone = Counter(claims.values())
    suspects = Counter(mask for photo, mask in claims.items() if photos[photo] is not False)
    return {
        photo: mask
        for photo, mask in claims.items()
        if (everyone if photos[photo] is False else suspects)[mask] == 1
    }


def read_mask(path: Path) -> np.ndarray:
    """Return where a mask marks a flaw: wherever it is not black, whatever the class.

    A mask with soft edges, or one saved as JPEG, marks what is above half of its highest value.

    Args:
        path: An image, or a folder of images that each mark one flaw.

    Raises:
        InputError: If a file cannot be read.
    """
    if path.is_dir():
        masks = [read_mask(file) for file in sorted(path.iterdir()) if is_photo(file)]
        if len({mask.shape for mask in masks}) != 1:
            raise InputError(f"{path}: must hold masks of one size")
        return np.any(masks, axis=0)
    values = read_photo(path).pixels.max(axis=2)
    soft = path.suffix.lower() in _LOSSY or len(np.unique(values[values > 0])) > _MOST_CLASSES
    return values > (values.max() / 2 if soft else 0)


def absolute(path: Path) -> Path:
    """Return a path from the root without any `..`. Links stay, since a link's name may say what it holds."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _masks_in(folder: Path) -> dict[_Key, Path]:
    """Return the masks in a folder's subfolders of masks, by their folders and name."""
    files: dict[_Key, Path] = {}
    folders: dict[_Key, Path] = {}
    for root in sorted(one for one in folder.glob("*") if role_of(one.name) == "masks"):
        for path in sorted(filter(is_photo, root.rglob("*"))):
            *parts, name = (part.lower() for part in path.relative_to(root).with_suffix("").parts)
            files[(*parts, name)] = path
            files.setdefault((*parts, _ENDING.sub("", name)), path)
            folders[tuple(parts)] = path.parent
    return folders | files


def _keys(photo: Path) -> list[_Key]:
    """Return the keys under which a photograph's mask may be listed, the most particular first."""
    *folders, name = (part.lower() for part in photo.with_suffix("").parts)
    telling = [part for part in folders if part not in _IMAGE_FOLDERS]
    return [(*telling[start:], name) for start in range(len(telling) + 1)]
