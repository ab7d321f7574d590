"""A drawing's limits, read from TOML. Every length has its unit."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from flawlight.errors import InputError, readable
from flawlight.io.failures import reading
from flawlight.io.headers import decoded
from flawlight.io.units import Length, parse_share, read_length

_LARGEST_FILE = 250_000  # bytes, which hold a thousand zones with their comments
_DEEP_KEY = re.compile(r"""(?:\.\s*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')\s*+){32}""")
"""A key of over 32 parts. A rule's has up to 4, and tomllib's memory grows as their number squared."""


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


def _word(text: Any) -> Any:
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


Size = Annotated[Length, BeforeValidator(_length)]
Place = Annotated[Length, BeforeValidator(_place)]
Count = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_whole)]
Percent = Annotated[float, BeforeValidator(_percent)]
Axis = Annotated[Literal["z", "y", "x"], BeforeValidator(_word)]
Kind = Annotated[
    Literal[
        "pore",
        "lack of fusion",
        "crack",
        "inclusion",
        "trapped powder",
        "missing material",
        "extra material",
        "cloud",
    ],
    BeforeValidator(_word),
]


SHAPE_RULES = ("max_deviation", "min_wall")

_COMPANIONS = {
    "max_local_porosity": ("window",),
    "max_count": ("count_above",),
    "forbidden": ("crack_opening",),
    "max_sqrt_area": ("load_axis",),
}


class Limits(BaseModel):
    """The limits and the settings that the whole part and a zone can both have."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_diameter: Size | None = None
    max_equivalent_diameter: Size | None = None
    max_sqrt_area: Size | None = None
    max_porosity: Percent | None = None
    max_local_porosity: Percent | None = None
    window: Size | None = None
    max_count: Count | None = None
    count_above: Size | None = None
    min_surface_distance: Size | None = None
    max_deviation: Size | None = None
    min_wall: Size | None = None
    forbidden: Annotated[
        tuple[Kind, ...], BeforeValidator(lambda kinds: [kinds] if isinstance(kinds, str) else kinds)
    ] = ()
    ignore_below: Size | None = None
    merge_within: Size | None = None
    crack_opening: Size | None = None

    @model_validator(mode="after")
    def _go_together(self) -> Self:
        if (self.max_local_porosity is None) != (self.window is None):
            raise ValueError("max_local_porosity and window, the side of its cube, go together")
        if self.count_above and self.max_count is None:
            raise ValueError("count_above needs max_count")
        return self

    @property
    def names(self) -> list[str]:
        """The rules that are set."""
        return [
            name
            for name in Limits.model_fields
            if name[:4] in ("max_", "min_", "forb") and getattr(self, name) not in (None, ())
        ]

    def as_given(self) -> dict[str, Any]:
        """Return every key that is set, as a rules file would have it."""
        defaults = type(self).model_fields
        return {name: _as_given(value) for name, value in self if value != defaults[name].default}


def _as_given(value: Any) -> Any:
    match value:
        case Limits():
            return value.as_given()
        case Length():
            return value.text
        case float():
            return f"{value:.12g} %"
        case Path():
            return readable(value.as_posix())
        case dict():
            return {name: _as_given(one) for name, one in value.items()}
        case tuple():
            return list(map(_as_given, value))
    return value


class Zone(Limits):
    """A piece of the part, and its limits. It is what its box, depth, mask and mesh have in common."""

    box: dict[Axis, tuple[Place, Place]] | None = None
    depth: Size | None = None
    mask: Path | None = None
    mesh: Path | None = None
    frame: Annotated[Literal["scan", "part"] | None, BeforeValidator(_word)] = None
    """Whose coordinates the box and the mesh are in. A mesh is in the part's unless this says otherwise."""

    @property
    def moves_with_the_part(self) -> bool:
        """Whether its coordinates are those of the nominal shape, and not the scan's."""
        return self.frame == "part" or (self.mesh is not None and self.frame is None)

    @model_validator(mode="after")
    def _is_a_place(self) -> Self:
        if not (self.box or self.depth or self.mask or self.mesh):
            raise ValueError("a zone needs a box, a depth, a mask or a mesh")
        if self.mask and (self.mesh or self.moves_with_the_part):
            raise ValueError('a mask lies on the scan, so it goes with neither a mesh nor frame = "part"')
        if not self.names:
            raise ValueError("the zone has no rule")
        for axis, (low, high) in (self.box or {}).items():
            if low.metric != high.metric or low.value >= high.value:
                raise ValueError(
                    f"the box's {axis} must run from a lower place to a higher one, in one kind of unit"
                )
        return self


class Rules(Limits):
    """The limits that a part must meet. The keyword arguments are the keys of a rules file.

    Raises:
        ValueError: If a key is unknown, or an amount lacks its unit.

    Examples:
        >>> Rules(max_diameter="0.3 mm", zones={"skin": {"depth": "1 mm", "max_count": 0}}).as_given()
        {'max_diameter': '0.3 mm', 'zones': {'skin': {'max_count': 0, 'depth': '1 mm'}}}
    """

    part: Annotated[str | None, BeforeValidator(_name)] = None
    load_axis: Axis = "z"
    build_direction: Axis = "z"
    zones: dict[str, Zone] = {}

    def settings(self, limits: Limits, rule: str) -> dict[str, Any]:
        """Return the other keys that shape one rule of the whole part or of a zone, as they were given."""
        shared = () if rule in SHAPE_RULES else ("ignore_below", "merge_within")
        given = {"load_axis": self.load_axis} | {
            name: _as_given(getattr(self, name)) for name in shared if getattr(self, name)
        }
        given |= {"crack_opening": self.crack_opening.text} if self.crack_opening else {}
        given |= limits.as_given()
        names = (*shared, *_COMPANIONS.get(rule, ()), "box", "depth", "mask", "mesh", "frame")
        return {name: given[name] for name in names if name in given}


def read_rules(path: Path) -> Rules:
    """Read a rules file. A zone's mask or mesh is found from the file's own folder.

    Raises:
        InputError: If the file is missing or is not TOML, or its rules cannot be used.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such rules file")
    rules = checked_rules(_values_in(path), str(path))
    zones = {
        name: zone.model_copy(
            update={
                "mask": zone.mask and path.parent / zone.mask,
                "mesh": zone.mesh and path.parent / zone.mesh,
            }
        )
        for name, zone in rules.zones.items()
    }
    return rules.model_copy(update={"zones": zones})


def _values_in(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path}: is over {_LARGEST_FILE // 1000} kB, which is too large for a rules file")
    with reading(path, "the rules"):
        text = decoded(path.read_bytes())
    too_deep = InputError(f"{path}: its keys or lists are nested far more deeply than those of any rule")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        # Text that is pasted from a drawing or a web page brings no-break spaces with it.
        return tomllib.loads("\n".join(text.replace("\xa0", " ").splitlines()))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(
            f'{path}: is not valid TOML: {error}. Amounts go in straight quotes, as in "0.3 mm"'
        ) from error


def checked_rules(values: dict[str, Any], name: str) -> Rules:
    """Return the rules that `values` give. `name` says where they came from, for a message.

    Raises:
        InputError: If a key is unknown, a value cannot be read, or there is no rule.
    """
    try:
        rules = Rules(**values)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        place, cause = ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            known = (Zone if len(problem["loc"]) > 1 else Rules).model_fields
            close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, 1)
            cause = (
                f"is not a rule; did you mean {close[0]}?"
                if close
                else f"is not a rule; choose from {', '.join(known)}"
            )
        raise InputError(": ".join(filter(None, (name, place, cause)))) from error
    return _holding_a_rule(rules, name)


def _holding_a_rule(rules: Rules, name: str) -> Rules:
    if not (rules.names or rules.zones):
        raise InputError(f"{name}: holds no rule, so it would accept anything")
    return rules


GivenRules = Rules | dict[str, Any] | str | os.PathLike[str]


def as_rules(rules: GivenRules) -> Rules:
    """Return checked rules from a TOML file's path, or from its contents as a dict."""
    if isinstance(rules, Rules):
        return _holding_a_rule(rules, "rules")
    return checked_rules(rules, "rules") if isinstance(rules, dict) else read_rules(Path(rules))
