"""The amounts in a rules file, each read from its text with its unit."""

import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from flawlight.io.units import Length, parse_share, read_length

# A comma before exactly three digits could group thousands, so it is not taken for a decimal mark.
_AMOUNT = re.compile(r"([-+]?\d+(?:\.\d+|,(?!\d{3}(?!\d))\d+)?(?:e[-+]?\d+)?)(.*)", re.IGNORECASE)
_STRESSES = {"mpa": 1.0, "n/mm2": 1.0, "gpa": 1000.0, "ksi": 6.894757}
_INTENSITIES = {f"mpa{root}": 1.0 for root in ("√m", "m0.5", "m1/2", "sqrt(m)", "sqrtm")} | {
    "ksi√in": 1.098843
}
_VICKERS = {f"hv{load}": 1.0 for load in ("", "0.1", "0.3", "0.5", "1", "2", "3", "5", "10", "20", "30")}
_VOLUMES = {"mm3": 1.0, "cm3": 1e3, "cc": 1e3, "l": 1e6, "in3": 25.4**3}


class Quantity(NamedTuple):
    """An amount that is no length: its value in the unit that Flawlight works in, and its text as given."""

    value: float
    text: str


def _place(text: Any) -> Length:
    if not isinstance(text, str):
        raise ValueError(
            f'{text!r} needs a number and a unit, in quotes, such as "0.3 mm", "300 um" or "5 voxels"'
        )
    return read_length(text, doubted=".,")


def _length(text: Any) -> Length:
    if (length := _place(text)).value < 0:
        raise ValueError(f"{text!r} cannot be negative")
    return length


def _percent(text: Any) -> float:
    if not (isinstance(text, str) and text.strip().endswith("%")):
        raise ValueError(f'{text!r} needs a percent sign, in quotes, such as "0.5 %"')
    return 100 * parse_share(text, "a porosity")


def _quantity(units: dict[str, float], example: str, low: float, high: float) -> Callable[[Any], Quantity]:
    """Return a reader of amounts in these `units`, which lie strictly between `low` and `high`."""

    def read(given: Any) -> Quantity:
        text = str(given).strip()
        match = _AMOUNT.fullmatch(unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
        if not (match and (factor := units.get(re.sub(r"[\s^*·]", "", match[2]).lower()))):
            raise ValueError(f"{given!r} cannot be read; write it as {example}")
        if not low < (value := factor * float(match[1].replace(",", "."))) < high:
            raise ValueError(f"{given!r} is out of range; a usual one is {example}")
        return Quantity(value, text)

    return read


def word(text: Any) -> Any:
    """Return a name as Flawlight spells it: in small letters, with spaces, and in the singular."""
    return re.sub(r"[-_\s]+", " ", text).strip().lower().removesuffix("s") if isinstance(text, str) else text


def _whole(text: Any) -> Any:
    return int(text) if isinstance(text, str) and text.strip().isdecimal() else text


def _name(text: Any) -> Any:
    """Return a whole number as text. Any other number needs quotes, since 114.10 would lose its zero."""
    if type(text) is int:
        return str(text)
    if not isinstance(text, str | None):
        raise ValueError('a name goes in quotes, as in part = "114.10"')
    return text


def _several(count: int, what: str) -> Callable[[Any], Any]:
    def read(given: Any) -> Any:
        if not (isinstance(given, list | tuple) and len(given) == count):
            raise ValueError(f"needs {what}")
        return given

    return read


def as_list(given: Any) -> Any:
    """Return a list of names, of which a single one may be given by itself."""
    return [given] if isinstance(given, str) else given


Size = Annotated[Length, BeforeValidator(_length)]
Place = Annotated[Length, BeforeValidator(_place)]
Span = Annotated[
    tuple[Size, Size], BeforeValidator(_several(2, 'its least and its most, as in ["4.9 mm", "5.1 mm"]'))
]
Point = Annotated[
    tuple[Place, Place, Place], BeforeValidator(_several(3, 'x, y and z, as in ["0 mm", "1.5 mm", "-2 mm"]'))
]
Count = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_whole)]
Percent = Annotated[float, BeforeValidator(_percent)]
Name = Annotated[str | None, BeforeValidator(_name)]
Axis = Annotated[Literal["z", "y", "x"], BeforeValidator(word)]
# The upper ends are beyond any metal, and catch a figure in the wrong unit.
Stress = Annotated[Quantity, BeforeValidator(_quantity(_STRESSES, '"300 MPa"', 0, 1e4))]
Intensity = Annotated[
    Quantity, BeforeValidator(_quantity(_INTENSITIES, '"4 MPa √m" or "4 MPa m^0.5"', 0, 1e3))
]
Hardness = Annotated[Quantity, BeforeValidator(_quantity(_VICKERS, '"350 HV", on the Vickers scale', 1, 3e3))]
Ratio = Annotated[Quantity, BeforeValidator(_quantity({"": 1.0}, "0.1 or -1, and always under 1", -100, 1))]
Bulk = Annotated[Quantity, BeforeValidator(_quantity(_VOLUMES, '"500 mm3" or "2 cm3"', 0, 1e15))]
