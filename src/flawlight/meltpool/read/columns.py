"""Which column of a table is which, and in what unit."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flawlight.errors import InputError
from flawlight.io.units import millimetres_in

NEEDED = ("x", "y", "signal")

Roles = dict[str, tuple[int, float]]
"""For each role that a table has: its column, and the factor that takes it to millimetres."""

# The earlier name wins where a table has several. The last of x, y, signal and on are Renishaw's.
_NAMES = {
    "x": ("x", "demandx"),
    "y": ("y", "demandy"),
    "z": ("z",),
    "layer": ("layer",),
    "signal": ("signal", "intensity", "value", "meltviewmeltpool"),
    "laser": ("laser", "laserid"),
    "on": ("laseron", "on", "power", "laserpower", "demandlaserpower"),
}
_SUFFIXED = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]]|(?:[_/ ]|\bin )(mm|um|μm|m))?")


@dataclass(frozen=True)
class Reading:
    """What the user said about the files.

    Raises:
        InputError: If a column is given a role that does not exist.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    """From x, y, z, layer, signal, laser or on to the column's name."""
    unit: float | None = None
    """Millimetres in one unit of x, y and z, where a heading gives none."""
    decimal: str | None = None
    """The decimal mark, "." or ",". The other one then groups thousands."""

    def __post_init__(self) -> None:
        for role in set(self.columns).difference(_NAMES):
            raise InputError(
                f"{role!r} is not a role that a column can have: choose from {', '.join(_NAMES)}"
            )

    def roles(self, header: Sequence[str], path: Path, units: Sequence[str] = ()) -> Roles:
        """Return which column has each role that a table's headings name.

        Args:
            header: The headings.
            path: The table's file, for a message.
            units: The row of units below the headings, if there is one.

        Raises:
            InputError: If two columns could be the signal, or a unit is unknown or contradicts the user's.
        """
        whole = [_folded(name) for name in header]
        parts = [_SUFFIXED.fullmatch(name) or _SUFFIXED.match("") for name in whole]
        plain = [re.sub(r"[\W_]", "", part[1]) for part in parts if part]
        found: Roles = {}
        for role, names in _NAMES.items():
            if role in self.columns:
                matches = [index for index, name in enumerate(whole) if name == _folded(self.columns[role])]
            else:
                matches = [plain.index(name) for name in names if name in plain]
                if role == "signal" and len(matches) > 1 and {"x", "y"} <= found.keys():
                    names_seen = " and ".join(header[index].strip() for index in matches)
                    raise InputError(
                        f"{path}: both {names_seen} could be the signal; choose with --column signal=NAME"
                    )
            if matches and (part := parts[matches[0]]):
                stated = part[2] or part[3] or (units[matches[0]].strip("-") if units else None)
                found[role] = (matches[0], self._factor(role, stated, path) if role in "xyz" else 1.0)
        if self.unit and {"x", "y"} <= found.keys():
            factors = [found[axis][1] for axis in "xyz" if axis in found]
            if not any(math.isclose(factor, self.unit) for factor in factors):
                raise InputError(
                    f"{path}: its headings give another unit than --unit does; leave out --unit, or "
                    "correct them"
                )
        return found

    def _factor(self, role: str, stated: str | None, path: Path) -> float:
        if not (factor := (millimetres_in(stated) or self.unit) if stated else self.unit or 1.0):
            raise InputError(f"{path}: the unit of {role}, {stated!r}, is not known; give --unit")
        return factor

    def lacks(self, roles: Mapping[str, object]) -> list[str]:
        """Return the roles that are needed, or that the user named, and that are not among `roles`."""
        return [role for role in dict.fromkeys((*NEEDED, *self.columns)) if role not in roles]


def _folded(heading: str) -> str:
    return unicodedata.normalize("NFKC", heading).strip().strip("\"'# ").lower()


def no_columns(path: Path, lacking: list[str], names: list[str]) -> InputError:
    """Return the error for a table whose headings, `names`, lack some roles."""
    seen = ", ".join(name.strip()[:30] for name in names[:12])
    return InputError(
        f"{path}: has no column for {' or '.join(lacking)} among "
        f"({seen}); name it with --column {lacking[0]}=NAME"
    )
