"""How often sound material is called, as far as held-out material can show it."""

import math

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.stats import gamma

from flawlight.volumes.calls.call_map import SURE_SCORE, CallMap


class FalseCalls(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    calls: int
    """In the held-out material. A real defect in an unlabelled reference counts as one."""
    parts: int
    parts_worth: float
    """The held-out material, in average parts."""
    cubic_centimetres: float | None
    target: float | None = None
    """For each part."""
    least_score: float = 0.0
    """What a call needs, besides being likelier than not, to meet the target."""

    @staticmethod
    def of(
        calls: CallMap,
        scores: np.ndarray,
        held: int,
        part_voxels: list[int],
        voxel: float | None,
        target: float | None,
    ) -> "FalseCalls":
        """From the candidates' `scores` in `held` voxels. `voxel` is one's volume in cubic millimetres."""
        worth, least = held / float(np.mean(part_voxels)), 0.0
        called = scores[calls.for_scan(scores.round(2), held)(scores) >= 0.5]
        if target:
            allowed, ranked = math.floor(target * worth), np.sort(called)[::-1]
            seen = float(ranked[allowed]) + 1e-6 if allowed < len(ranked) else 0.0
            least = max(calls.score_for(target / float(np.mean(part_voxels))), min(seen, SURE_SCORE))
        volume = held * voxel / 1000 if voxel else None
        count = int((called >= least).sum())
        return FalseCalls(
            calls=count,
            parts=len(part_voxels),
            parts_worth=worth,
            cubic_centimetres=volume,
            target=target,
            least_score=least,
        )

    @property
    def most_calls(self) -> float:
        """The one-sided 95 % Poisson bound."""
        return float(gamma.ppf(0.95, self.calls + 1))

    def describe(self) -> list[str]:
        lines = [
            f"False calls: {self.calls} in {_short(self.parts_worth)} parts' worth of held-out material. "
            f"That is {_short(self.calls / self.parts_worth)} for each sound part, and "
            f"at most {_short(self.most_calls / self.parts_worth)} "
            "with 95 % confidence."
        ]
        if volume := self.cubic_centimetres:
            usual, most = _short(self.calls / volume), _short(self.most_calls / volume)
            lines.append(f"For each cm³ it is {usual}, and at most {most}.")
        rate = self.target or 0.05
        if (
            self.parts < (needed := math.ceil(round(1 / rate, 9)) - 1)
            or self.most_calls / self.parts_worth > rate
        ):
            lines.append(
                f"These are too few parts to show {rate:g} false calls a "
                f"part: that takes at least {needed} sound parts, "
                f"and {math.ceil(3 / rate)} parts' worth held out for 95 % confidence. "
                f"There {'is' if self.parts == 1 else 'are'} {self.parts}."
                + (
                    " The threshold for that target rests on the fitted rate of false candidates."
                    if self.target
                    else ""
                )
            )
        return lines


def _short(number: float) -> str:
    """Two significant figures, with no exponent.

    >>> _short(123.4), _short(0.0456)
    ('120', '0.046')
    """
    return np.format_float_positional(number, 2, fractional=False, trim="-")
