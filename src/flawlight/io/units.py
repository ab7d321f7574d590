"""Lengths as users and file headers write them."""

import re
import unicodedata
from typing import NamedTuple

from flawlight.errors import InputError
from flawlight.io.volume import Spacing

_MILLIMETRES = {
    name: factor
    for factor, names in {
        1e-6: "nm nanometer nanometre",
        25.4: "in inch inche",
        1e-3: "um μm micron micrometer micrometre",
        1.0: "mm millimeter millimetre",
        10.0: "cm centimeter centimetre",
        1e3: "m meter metre",
    }.items()
    for name in names.split()
}
_VOXELS = ("voxel", "voxels", "vox", "pixel", "pixels", "px")
_LENGTH = re.compile(r"(([-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+))(?:e[-+]?\d+)?)\s*([^\W\d]*)", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_SHORTEST, _LONGEST = 1e-6, 1e6  # millimetres or voxels: a nanometre, and a kilometre


class Length(NamedTuple):
    """A length as a user gave it: its value, its kind of unit, and the text that it was read from."""

    value: float
    metric: bool
    """Whether the value is in millimetres, or else in voxels."""
    text: str


def millimetres_in(unit: str) -> float | None:
    """Return how many millimetres one `unit` is, or None if it is not a unit of length."""
    return _MILLIMETRES.get(unicodedata.normalize("NFKC", unit).strip().lower().removesuffix("s"))


def read_length(text: str, unit: str = "", *, doubted: str = ",") -> Length:
    """Read a length of either sign, in a metric unit, inches or voxels.

    Args:
        text: A number and its unit.
        unit: The unit of a number that has none.
        doubted: The marks that may group thousands here, so that a number such as 1,200 is refused. A point
            in millimetres or a larger unit always marks decimals.

    Raises:
        ValueError: If the text is not a length, is ambiguous, or is outside 1 nm to 1,000 m.

    Examples:
        >>> read_length("0,3 cm").value, read_length("-5 voxels").metric
        (3.0, False)
    """
    match = _LENGTH.fullmatch(text.strip().replace("\u2212", "-"))
    unit = (match[3] or unit) if match else ""
    metric = unit.lower() not in _VOXELS
    if not match or not (factor := millimetres_in(unit) if metric else 1.0):
        raise ValueError(f'{text!r} needs a number and a unit, such as "0.3 mm" or "300 um"')
    mark = _THOUSANDS_OR_DECIMALS.fullmatch(match[1])
    if mark and mark[1] in doubted and (mark[1] == "," or factor < 1 or not metric):
        raise ValueError(
            f"the {mark[1]!r} in {text!r} could mark decimals or thousands; write thousands with no mark, "
            "and decimals with fewer or more than three digits"
        )
    value = float(f"{float(match[1].replace(',', '.')) * factor:.12g}")
    if re.search("[1-9]", match[2]) and not _SHORTEST <= abs(value) <= _LONGEST:
        raise ValueError(
            f"{text!r} is too {'large' if abs(value) > 1 else 'small'}; lengths run from 1 nm to 1,000 m"
        )
    return Length(value, metric, text.strip())


def parse_length(text: str, name: str, unit: str = "") -> float:
    """Return the millimetres in an option that gives a positive length.

    Args:
        text: The option's value, such as "40um".
        name: What the length is, for a message.
        unit: The unit of a number that has none.

    Raises:
        InputError: If the text is not a positive length, or is in voxels.
    """
    try:
        length = read_length(text, unit)
    except ValueError as error:
        raise InputError(f"cannot read {name}: {error}") from error
    if length.value <= 0 or not length.metric:
        raise InputError(f"cannot read {name}, {text!r}: give a positive length with a unit, such as 40um")
    return length.value


def parse_unit(text: str, name: str) -> float:
    """Return the millimetres in a unit that is given by its name, such as um, or as a length.

    Args:
        text: The option's value, such as "um" or "0.01mm".
        name: What the unit is for, for a message.

    Raises:
        InputError: If the text is neither.
    """
    return millimetres_in(text) or parse_length(text, name)


def parse_voxel_size(text: str) -> Spacing:
    """Return a voxel size as (z, y, x) in millimetres.

    Args:
        text: One length, or three in z, y, x order. The unit is never guessed, but the last length's serves
            for any before it that has none.

    Raises:
        InputError: If the text is not one or three positive lengths.

    Examples:
        >>> parse_voxel_size("20um"), parse_voxel_size("50 µm, 0.02 mm, 0.02 mm")
        ((0.02, 0.02, 0.02), (0.05, 0.02, 0.02))
    """
    parts = text.split(",")
    if len(parts) in (1, 3):
        last = _LENGTH.fullmatch(parts[-1].strip())
        steps = [parse_length(part, "the voxel size", last[3] if last else "") for part in parts]
        z, y, x = steps * (3 // len(steps))
        return z, y, x
    raise InputError(
        f"cannot read the voxel size {text!r}: give a positive length with a unit and a decimal point, "
        "such as 20um or 0.02mm, or three in z,y,x order, such as 50um,20um,20um"
    )


def parse_share(text: str, name: str) -> float:
    """Return a share from 0 to 1.

    Args:
        text: A fraction, or a number with a percent sign.
        name: What the share is, for a message.

    Raises:
        InputError: If the text is neither, or is out of range.

    Examples:
        >>> parse_share("0.01", "rate"), parse_share("2,5 %", "rate")
        (0.01, 0.025)
    """
    number = text.strip().replace(",", ".")
    try:
        share = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{name}: {text!r} is not a share from 0 to 100 %; write it as 0.05 or 5%")
    return share
