"""What the name of a file or folder says of the photographs."""

import re
from functools import cache
from pathlib import Path

_READ = ".png .apng .jpg .jpeg .jpe .jfif .tif .tiff .bmp .dib .webp .gif .pgm .ppm .pnm .tga .jp2 .avif"
_NOT_READ = (
    ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .raw"  # listed too, so that each is named as unreadable
)
_SUFFIXES = frozenset(f"{_READ} {_NOT_READ} .npy".split())

_WORDS = {
    "sound": "good ok okay normal sound",
    "flawed": "bad ng nok ko defect defects defective anomaly anomalies anomalous abnormal flaw flaws flawed "
    "faulty fail failed reject rejects rejected scrap broken damaged crack cracks scratch scratches",
    "train": "train training",
    "test": "test testing val valid validation",
}
_NEGATIONS = {"no", "non", "not", "free", "without"}
_MASKS = {"groundtruth", "gt", "mask", "masks"}


def is_photo(path: Path) -> bool:
    """Return whether a file is named as an image, and is not hidden."""
    return path.suffix.lower() in _SUFFIXES and path.name[0] != "."


@cache
def role_of(name: str) -> str | None:
    """Return what a folder's name says, in any case: sound, flawed, train, test, masks or nothing.

    >>> [role_of(name) for name in ("OK", "NotGood", "defect-free", "test_public", "Ground Truth", "monday")]
    ['sound', 'flawed', 'sound', 'test', 'masks', None]
    """
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if "".join(words) in _MASKS:
        return "masks"
    said = {role for role, usual in _WORDS.items() if set(usual.split()) & set(words)}
    if len(quality := said & {"sound", "flawed"}) == 1:
        return "sound" if ("sound" in quality) != bool(_NEGATIONS & set(words)) else "flawed"
    return "flawed" if quality else said.pop() if len(said) == 1 else None
