"""A part's serial and build numbers: as they were given, or from its scan's name."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from flawlight.errors import InputError, readable

_FIELD = re.compile(r"(\{serial\}|\{build\}|\*)")
_LONGEST = 200  # letters, which is what the PDF has room for
_SUFFIXES = re.compile(r"(\.ome)?(\.[a-z][a-z0-9]{1,4})?(\.gz)?$", re.IGNORECASE)


def checked_number(text: str, noun: str) -> str:
    """Return the `text` of a number that is called this `noun`, without the spaces around it.

    Raises:
        InputError: If it is too long for a report, or holds a line break or the like.
    """
    text = readable(str(text).strip())
    if len(text) > _LONGEST or not text.isprintable():
        raise InputError(f"a {noun} is one line of at most {_LONGEST} letters that can be seen")
    return text


@dataclass(frozen=True)
class NamePattern:
    """How scans are named, with `{serial}` and `{build}` for those numbers and `*` for anything else.

    >>> NamePattern("{build}_{serial}_*").numbers(PurePath("B17_0042_fast.nii.gz"))
    {'build': 'B17', 'serial': '0042'}
    >>> NamePattern("{build}/SN{serial}").numbers(PurePath("B17/SN7/slices"))
    {'build': 'B17', 'serial': '7'}

    Raises:
        InputError: If it names neither number, or one twice.
    """

    text: str

    def __post_init__(self) -> None:
        counts = [self.text.count(name) for name in ("{serial}", "{build}")]
        if max(counts) != 1 or {"{", "}"} & set(_FIELD.sub("", self.text)) or self.text.count("*") > 3:
            raise InputError(
                f"the pattern {self.text!r} must have {{serial}}, {{build}} or both, each once, and at most "
                "three stars, as in {build}_{serial}_*"
            )

    def numbers(self, scan: PurePath) -> dict[str, str]:
        """Return the numbers in the path of a `scan`, or else of its folder, or none if neither fits."""
        pieces = _FIELD.split(self.text.replace("\\", "/"))
        fields = {"*": "[^/]*?", "{serial}": "(?P<serial>[^/]+?)", "{build}": "(?P<build>[^/]+?)"}
        pattern = re.compile(
            "(?:^|/)" + "".join(fields.get(one) or re.escape(one) for one in pieces) + "$", re.IGNORECASE
        )
        name = scan.as_posix()
        for tried in (_SUFFIXES.sub("", name, 1), name, scan.parent.as_posix()):
            if match := pattern.search(tried):
                return {
                    key: checked_number(value, f"{key} number") for key, value in match.groupdict().items()
                }
        return {}
