"""What file managers and network disks leave in the folders that they show or copy."""

import re
from pathlib import PurePath

_NAMES = re.compile(
    r"\._.*|\.ds_store|\.appledouble|__macosx|icon\r"  # macOS
    r"|(eh)?thumbs\.db|desktop\.ini|.*zone\.identifier"  # Windows
    r"|\.directory|@eadir",  # KDE and Synology
    re.IGNORECASE,
)


def is_clutter(path: PurePath) -> bool:
    """Return whether a relative `path` is such a file, or lies in such a folder."""
    return any(map(_NAMES.fullmatch, path.parts))
