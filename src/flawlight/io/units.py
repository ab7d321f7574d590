"""Lengths as users and file headers write them."""

import re
import unicodedata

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
_LENGTH = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\W\d]*)\s*", re.IGNORECASE)


def millimetres_in(unit: str) -> float | None:
    """How many millimetres one `unit` is, or None if it is not a length."""
    return _MILLIMETRES.get(unicodedata.normalize("NFKC", unit).strip().lower().removesuffix("s"))


def parse_voxel_size(text: str) -> Spacing:
    """One length, or three in z, y, x order. The unit is never guessed.

    >>> parse_voxel_size("20um"), parse_voxel_size("50 µm, 0.02 mm, 0.02 mm")
    ((0.02, 0.02, 0.02), (0.05, 0.02, 0.02))
    """
    matches = [match for part in text.split(",") if (match := _LENGTH.fullmatch(part))]
    if len(matches) == text.count(",") + 1 and len(matches) in (1, 3):
        factors = [millimetres_in(match[2] or matches[-1][2]) or 0 for match in matches]
        steps = [float(f"{float(m[1]) * factor:.12g}") for m, factor in zip(matches, factors, strict=True)]
        if all(steps):
            z, y, x = steps * (3 // len(steps))
            return z, y, x
    raise InputError(
        f"cannot read the voxel size {text!r}: give a positive length with a unit and a decimal point, "
        "such as 20um or 0.02mm, or three in z,y,x order, such as 50um,20um,20um"
    )


def parse_share(text: str, name: str) -> float:
    """A share from 0 to 1, written as a fraction or with a percent sign.

    >>> parse_share("0.01", "rate"), parse_share("2,5 %", "rate")
    (0.01, 0.025)
    """
    number = text.strip().replace(",", ".")
    try:
        share = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise InputError(f"{name}: {text!r} is not a share; write it as 0.05 or 5%")
    return share


def parse_length(text: str, name: str) -> float:
    """In millimetres."""
    match = _LENGTH.fullmatch(text)
    if not match or not (length := float(match[1]) * (millimetres_in(match[2]) or 0)):
        raise InputError(f"cannot read {name}, {text!r}: give a positive length with a unit, such as 40um")
    return float(f"{length:.12g}")
