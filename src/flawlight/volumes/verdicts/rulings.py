"""An inspector's rulings on what the scan leaves in doubt. None can pass what the scan shows for certain."""

import math
from dataclasses import replace

from flawlight.errors import InputError
from flawlight.volumes.verdicts.decisions import Decision, Ruled
from flawlight.volumes.verdicts.fatigue import FATIGUE_UNITS
from flawlight.volumes.verdicts.outcomes import Check
from flawlight.volumes.verdicts.readings import SIZES
from flawlight.volumes.verdicts.reviewed import Reviewed

BY_DEFECT = (*(f"max_{size}" for size in SIZES), "min_surface_distance", "forbidden", *FATIGUE_UNITS)
"""The rules that each defect meets or breaks by itself, so that it can be passed by itself."""


def ruled(check: Check, found: Reviewed) -> Check:
    """Return a `check` as the rulings in force on `found` leave it.

    One that is failed rejects, unless the defects that it was failed for have since been dismissed. One that
    is in doubt accepts once all its doubts have been passed, and its gaps cleared.
    """
    own = [one for one in found.rulings if one.rule and one.rule.is_of(check)]
    if not own or check.outcome == "reject":
        return check
    for one in (one for one in own if one.action == "fail"):
        if not one.defects or any(found.table["called"][number - 1] for number in one.defects):
            return replace(check, outcome="reject", ruled="not met")
    passes = [one for one in own if one.action == "pass"]
    passed = {number for one in passes for number in one.defects}
    check = replace(check, suspects=[number for number in check.suspects if number not in passed])
    is_met = any(one.rule and not one.defects and _is_no_worse(check, one.rule) for one in passes)
    if check.rule in BY_DEFECT:
        is_explained = check.breach and check.breach.standing != "certain" and not check.doubt
        is_met = not check.suspects and (is_met or bool(passed and is_explained))
    is_settled = is_met and check.outcome == "review" and not check.gaps
    return replace(check, outcome="accept", ruled="met") if is_settled else check


def _is_no_worse(check: Check, passed: Ruled) -> bool:
    """Return whether a check's figure is still within the one that was passed, but for rounding."""
    now, then = Ruled.of(check).worst, passed.worst
    if not check.breach or now is None:
        return True
    if then is None:
        return False
    return (now > then if check.rule.startswith("min") else now < then) or math.isclose(
        now, then, rel_tol=1e-5
    )


def check_ruling(ruling: Decision, checks: list[Check], lacks: str) -> None:
    """Refuse a `ruling` that does not suit the `checks` in force, in a result that `lacks` some evidence.

    Raises:
        InputError: If its rule is not in force, or it would pass what is not in doubt.
    """
    check = next((one for one in checks if ruling.rule and ruling.rule.is_of(one)), None)
    if not check:
        raise InputError("the rules have changed, so nothing was recorded; look at it again")
    if ruling.action != "pass":
        return
    if lacks:
        raise InputError(lacks)
    if check.outcome != "review" and not ruling.defects:
        raise InputError("only a rule that asks for review can be passed")
    for number in set(ruling.defects).difference(check.suspects if check.rule in BY_DEFECT else ()):
        raise InputError(f"defect {number} is not one that this rule leaves in doubt, so it cannot be passed")
