"""A drawing's limits, read from TOML. Every length has its unit."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from flawlight.errors import InputError, readable
from flawlight.io.failures import reading
from flawlight.io.headers import decoded
from flawlight.io.units import Length
from flawlight.volumes.verdicts.amounts import (
    Axis,
    Bulk,
    Count,
    Hardness,
    Intensity,
    Name,
    Percent,
    Place,
    Point,
    Quantity,
    Ratio,
    Size,
    Span,
    Stress,
    as_list,
    word,
)

_LARGEST_FILE = 250_000  # bytes, which hold a thousand zones with their comments
_DEEP_KEY = re.compile(r"""(?:\.\s*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')\s*+){32}""")
"""A key of over 32 parts. A rule's has up to 4, and tomllib's memory grows as their number squared."""


_Kind = Literal[
    "pore",
    "lack of fusion",
    "crack",
    "inclusion",
    "trapped powder",
    "missing material",
    "extra material",
    "cloud",
]
Kind = Annotated[_Kind, BeforeValidator(word)]
Forbidden = Annotated[Literal[_Kind, "leak", "blockage", "cut", "layer shift"], BeforeValidator(word)]

SHAPE_RULES = ("max_deviation", "min_wall")
CHARACTERISTICS = ("diameter", "distance", "flatness", "roundness", "position")
MACHINED = "machined"
"""The name under which the finished shape is kept, as a zone is."""

_COMPANIONS = {
    "max_local_porosity": ("window",),
    "max_count": ("count_above",),
    "forbidden": ("crack_opening",),
    "max_sqrt_area": ("load_axis",),
    "min_fatigue_limit": ("load_axis", "hardness", "stress_ratio"),
    "max_stress_intensity": ("load_axis", "stress_range"),
}
_MEANT = {"stress": "stress_range", "stress_amplitude": "stress_range, which is twice the amplitude"}
"""Keys whose nearest in spelling is not the one that was meant."""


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
    min_fatigue_limit: Stress | None = None
    max_stress_intensity: Intensity | None = None
    forbidden: Annotated[tuple[Forbidden, ...], BeforeValidator(as_list)] = ()
    stress_range: Stress | None = None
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
        return _as_given(self)


def _as_given(value: Any) -> Any:
    match value:
        case BaseModel():
            defaults = type(value).model_fields
            return {name: _as_given(one) for name, one in value if one != defaults[name].default}
        case Length() | Quantity():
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
    frame: Annotated[Literal["scan", "part"] | None, BeforeValidator(word)] = None
    """Whose coordinates the box and the mesh are in. A mesh is in the part's unless this says otherwise."""
    ignore: bool = False
    """Whether it is left out of the inspection, as supports and a build plate are."""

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
        if self.ignore and set(self.as_given()) - {"ignore", "box", "mask", "mesh", "frame"}:
            raise ValueError("a zone that is ignored has a box, a mask or a mesh, and no rule or depth")
        if not (self.names or self.ignore or self.stress_range):
            raise ValueError("the zone has no rule")
        for axis, (low, high) in (self.box or {}).items():
            if low.metric != high.metric or low.value >= high.value:
                raise ValueError(
                    f"the box's {axis} must run from a lower place to a higher one, in one kind of unit"
                )
        return self


class Feature(BaseModel):
    """A plane, a cylinder or a sphere of the drawing, which is named by a point on it, and its limits."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    at: Point
    diameter: Span | None = None
    distance: Span | None = None
    to: Name = None
    flatness: Size | None = None
    roundness: Size | None = None
    position: Size | None = None

    @property
    def names(self) -> list[str]:
        """The characteristics that have a limit."""
        return [name for name in CHARACTERISTICS if getattr(self, name)]

    @property
    def place(self) -> tuple[float, ...]:
        """The (z, y, x) of its point, in millimetres."""
        return tuple(one.value for one in self.at[::-1])

    def span(self, name: str) -> tuple[float | None, float]:
        """Return the least value that the characteristic of this `name` may have, if any, and the most."""
        limit = getattr(self, name)
        return (None, limit.value) if isinstance(limit, Length) else (limit[0].value, limit[1].value)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        sizes = (*self.at, *(self.diameter or ()), *(self.distance or ()))
        if not all(one.metric for one in (*sizes, self.flatness, self.roundness, self.position) if one):
            raise ValueError("a feature is on the drawing, so its lengths cannot be in voxels")
        if (self.distance is None) != (self.to is None):
            raise ValueError("distance and to, the name of the other feature, go together")
        for name in self.names:
            if (span := self.span(name))[0] is not None and span[0] >= span[1]:
                raise ValueError(f"the {name} must run from a lower limit to a higher one")
        return self


class Rules(Limits):
    """The limits that a part must meet. The keyword arguments are the keys of a rules file.

    Raises:
        ValueError: If a key is unknown, or an amount lacks its unit.

    Examples:
        >>> Rules(max_diameter="0.3 mm", zones={"skin": {"depth": "1 mm", "max_count": 0}}).as_given()
        {'max_diameter': '0.3 mm', 'zones': {'skin': {'max_count': 0, 'depth': '1 mm'}}}
    """

    part: Name = None
    load_axis: Axis = "z"
    build_direction: Axis = "z"
    hardness: Hardness | None = None
    stress_ratio: Ratio | None = None
    service_volume: Bulk | None = None
    machined: Path | None = None
    zones: dict[str, Zone] = {}
    datums: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    features: dict[str, Feature] = {}

    @model_validator(mode="after")
    def _name_their_features(self) -> Self:
        used = [*self.datums, *(one.to for one in self.features.values() if one.to is not None)]
        for name in used:
            if name not in self.features:
                raise ValueError(f"“{name}” is named in datums or in to, but is not among the features")
        if len(set(self.datums)) < len(self.datums):
            raise ValueError("datums names a feature twice")
        for name, feature in self.features.items():
            if feature.to == name:
                raise ValueError(f"the feature “{name}” cannot have a distance to itself")
            if not (feature.names or name in used):
                raise ValueError(f"the feature “{name}” has no limit, and is neither a datum nor measured to")
        return self

    @model_validator(mode="after")
    def _have_what_they_need(self) -> Self:
        every: list[Limits] = [self, *self.zones.values()]
        if not self.hardness and any(one.min_fatigue_limit for one in every):
            raise ValueError('min_fatigue_limit needs the material\'s hardness, as in hardness = "350 HV"')
        if any(one.max_stress_intensity and not (one.stress_range or self.stress_range) for one in every):
            raise ValueError('max_stress_intensity needs a stress, as in stress_range = "300 MPa"')
        if self.machined and MACHINED in self.zones:
            raise ValueError(f"with a machined shape, no zone may be called {MACHINED}")
        return self

    @property
    def places(self) -> dict[str, Zone]:
        """The zones, and the machined shape as one more that has no rule."""
        return self.zones | ({MACHINED: Zone(mesh=self.machined, ignore=True)} if self.machined else {})

    @property
    def holds_a_rule(self) -> bool:
        """Whether any part could fail them."""
        limits: list[Limits | Feature] = [self, *self.zones.values(), *self.features.values()]
        return any(one.names for one in limits)

    def stress_in(self, limits: Limits) -> float:
        """Return the greatest range of stress in MPa that a defect under some `limits` can be in, or 0."""
        own = (one.stress_range for one in (limits, self, *self.zones.values()))
        return max((one.value for one in own if one), default=0.0)

    def settings(self, limits: Limits, rule: str) -> dict[str, Any]:
        """Return the other keys that shape one rule of the whole part or of a zone, as they were given."""
        shared = () if rule in SHAPE_RULES else ("ignore_below", "merge_within")
        given = {"load_axis": self.load_axis} | self.as_given() | limits.as_given()
        if rule == "max_count" and not limits.count_above:
            given.pop("count_above", None)
        names = (*shared, *_COMPANIONS.get(rule, ()), "box", "depth", "mask", "mesh", "frame")
        return {name: given[name] for name in names if name in given}


def read_rules(path: Path, folder: Path | None = None) -> Rules:
    """Read the rules at a `path`. A zone's mask or mesh is found from a `folder`, by default the file's own.

    Raises:
        InputError: If the file is missing or is not TOML, or its rules cannot be used.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such rules file")
    rules, folder = checked_rules(_values_in(path), str(path)), folder or path.parent
    zones = {
        name: zone.model_copy(
            update={
                "mask": zone.mask and folder / zone.mask,
                "mesh": zone.mesh and folder / zone.mesh,
            }
        )
        for name, zone in rules.zones.items()
    }
    return rules.model_copy(update={"zones": zones, "machined": rules.machined and folder / rules.machined})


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
            cause = _unknown(*map(str, problem["loc"]))
        cause = {"missing": "is missing", "path_type": "needs a file's name, in quotes"}.get(
            problem["type"], cause
        )
        raise InputError(": ".join(filter(None, (name, place, cause)))) from error
    return _holding_a_rule(rules, name)


def _unknown(*place: str) -> str:
    """Return what to say of an unknown key, whose `place` is any tables that it is in and then its name."""
    key, inner = place[-1].lower(), Feature if place[0] == "features" else Zone
    known = (inner if len(place) > 1 else Rules).model_fields
    if place[-1] in Rules.model_fields:  # TOML gives every key below a heading to that table
        return "cannot stand in this table; for the whole part, put it above the first [heading]"
    if close := _MEANT.get(key) or next(iter(difflib.get_close_matches(key, known, 1)), None):
        return f"is not a rule; did you mean {close}?"
    return f"is not a rule; choose from {', '.join(known)}"


def _holding_a_rule(rules: Rules, name: str) -> Rules:
    if not rules.holds_a_rule:
        raise InputError(f"{name}: holds no rule, so it would accept anything")
    return rules


GivenRules = Rules | dict[str, Any] | str | os.PathLike[str]


def as_rules(rules: GivenRules) -> Rules:
    """Return checked rules from a TOML file's path, or from its contents as a dict."""
    if isinstance(rules, Rules):
        return _holding_a_rule(rules, "rules")
    return checked_rules(rules, "rules") if isinstance(rules, dict) else read_rules(Path(rules))
