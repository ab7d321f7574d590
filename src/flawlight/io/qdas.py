"""Write measured values in Q-DAS's transfer format, AQDEF, which process control reads as `.dfq`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

_FIELD, _VALUE = "\x14", "\x0f"  # between the fields of one value, and between the values of one part
_EMPTY = 255  # the attribute of a value that was not measured


class Characteristic(NamedTuple):
    """What is measured, and its limits."""

    name: str
    unit: str
    nominal: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Sample:
    """One part's values, with the time at which it was measured in ISO 8601, if that is known."""

    time: str | None
    serial: str
    batch: str
    values: dict[Characteristic, float | None]


def as_dfq(part: str, samples: Sequence[Sample]) -> str:
    """Return the file for some `samples` of a `part`. It begins with the mark that says it is in UTF-8."""
    every = list(dict.fromkeys(one for sample in samples for one in sample.values))
    lines = [f"K0100 {len(every)}", f"K1001 {_text(part)}", f"K1002 {_text(part)}"]
    for number, one in enumerate(every, 1):
        fields = {
            2001: number,
            2002: _text(one.name),
            2004: 0,
            2022: 4 if one.unit else 0,
            2142: _text(one.unit),
        }
        fields |= {key: _number(value) for key, value in zip((2101, 2110, 2111), one[2:], strict=True)}
        lines += [f"K{key}/{number} {value}" for key, value in sorted(fields.items()) if value != ""]
    for sample in (one for one in samples if one.values):
        time = f"{datetime.fromisoformat(sample.time):%Y-%m-%d/%H:%M:%S}" if sample.time else ""
        values = (sample.values.get(one) for one in every)
        rest = time, "", f"#{_text(sample.batch)}"
        lines.append(
            _VALUE.join(
                _FIELD.join((_number(one or 0), str(_EMPTY * (one is None)), *rest)) for one in values
            )
        )
        lines.append(f"K0014/0 {_text(sample.serial)}")
    return "\ufeff" + "".join(f"{line}\r\n" for line in lines)


def _text(text: str) -> str:
    """Return text as one field, which no letter of it can end."""
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


def _number(value: float | None) -> str:
    return "" if value is None else np.format_float_positional(value, 9, fractional=False, trim="-")
