"""Tell a DICOM file by its first bytes, without importing pydicom."""

from pathlib import Path

_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00", b"\x00\x08")  # of tags, in either byte order
_STANDARD = b"1.2.840.10008."  # starts the UID of an image's class, which is among its first few tags


def starts_as_dicom(path: Path) -> bool:
    """Return whether the file at `path` has DICOM's preamble, or starts with its tags, as older files do."""
    with path.open("rb") as file:
        start = file.read(1024)
    return start[128:132] == b"DICM" or (start.startswith(_FIRST_GROUPS) and _STANDARD in start)
