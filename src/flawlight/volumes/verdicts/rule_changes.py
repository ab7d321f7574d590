"""A change of the rules in words, for the record, the reports and the workbench."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from flawlight.volumes.verdicts.words import key_words
from flawlight.wording import Entry


def rule_changes(old: Entry | None, new: Entry, redrawn: Sequence[str] = ()) -> str:
    """Return each key in which two sets of rules differ, with its `old` value and its `new` one.

    The zones that are `redrawn` have another mask or mesh, which the name of its file need not show.

    >>> rule_changes({"max_diameter": "0.3 mm"}, {"max_diameter": "0.5 mm"})
    'Changed the limit on diameter from 0.3 mm to 0.5 mm'
    >>> rule_changes({"zones": {"bore": {"max_count": 0}}}, {"forbidden": ["crack"]})
    'Removed the limit on count in zone “bore”, which was 0; set the forbidden kinds to crack'
    >>> rule_changes({}, {"features": {"bore": {"diameter": ["4 mm", "5 mm"]}}})
    'Set the diameter of “bore” to between 4 mm and 5 mm'
    """
    before, after, changes = in_words(old or {}), in_words(new), []
    for name in before | after:
        if name not in after:
            changes.append(f"removed {name}, which was {before[name]}")
        elif name not in before:
            changes.append(f"set {name} to {after[name]}")
        elif before[name] != after[name]:
            changes.append(f"changed {name} from {before[name]} to {after[name]}")
    changes += [f"changed the shape of zone “{zone}”" for zone in redrawn]
    text = "; ".join(changes) or "judged again by the same limits"
    return text[0].upper() + text[1:]


def in_words(rules: Entry, where: str = "") -> dict[str, str]:
    """Return each value of some `rules` in words, under the name of its key and of `where` it holds."""
    values: dict[str, str] = {}
    for key, value in rules.items():
        if key == "zones":
            for zone, own in value.items():
                values |= in_words(own, f" in zone “{zone}”")
        elif key == "features":
            for feature, own in value.items():
                values |= {
                    f"the {key_words(name)} of “{feature}”": _of_feature(name, one)
                    for name, one in own.items()
                }
        else:
            values[f"the {key_words(key)}{where}"] = (
                PurePath(value).name if key in ("mask", "mesh") else _words(value)
            )
    return values


def _of_feature(key: str, value: Any) -> str:
    if key == "at":
        return f"({', '.join(value)})"
    return f"between {_words(value)}" if isinstance(value, list) else str(value)


def _words(value: Any) -> str:
    if value is True:
        return "yes"
    if isinstance(value, dict):  # a zone's box
        return f"({', '.join(f'{axis} {low} to {high}' for axis, (low, high) in value.items())})"
    return " and ".join(value) if isinstance(value, list) else str(value)
