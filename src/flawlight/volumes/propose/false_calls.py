"""How often sound material is called, as far as held-out material can show it."""

import math

import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.special import gammaincinv

from flawlight.volumes.propose.call_map import SURE_SCORE, CallMap
from flawlight.wording import count


class FalseCalls(BaseModel):
    """The calls that a model made in its held-out material, and the rate that it was held to."""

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
        """Count the calls among the candidates' `scores` in `held` voxels, each of `voxel` mm³."""
        mean_part = float(np.mean(part_voxels))
        worth = held / mean_part
        least = 0.0
        called = scores[calls.for_scan(scores.round(2), held)(scores) >= 0.5]
        if target:
            allowed = math.floor(target * worth)
            ranked = np.sort(called)[::-1]
            seen = float(ranked[allowed]) + 1e-6 if allowed < len(ranked) else 0.0
            least = max(calls.score_for(target / mean_part), min(seen, SURE_SCORE))
        return FalseCalls(
            calls=int((called >= least).sum()),
            parts=len(part_voxels),
            parts_worth=worth,
            cubic_centimetres=held * voxel / 1000 if voxel else None,
            target=target,
            least_score=least,
        )

    @property
    def most_calls(self) -> float:
        """Return the one-sided 95 % Poisson upper bound on the expected number of calls."""
        return float(gammaincinv(self.calls + 1, 0.95))

    def describe(self) -> list[str]:
        """Return sentences that state the rate, and what is lacking to show that it meets the target."""
        each, most = self.calls / self.parts_worth, self.most_calls / self.parts_worth
        lines = [
            f"The model made {count(self.calls, 'false call')} in material that it was not trained on.",
            f"That is {_short(each)} for each sound part, and at most {_short(most)} with 95 % confidence.",
        ]
        if volume := self.cubic_centimetres:
            usual, highest = _short(self.calls / volume), _short(self.most_calls / volume)
            lines[-1] += f" For each cm³ it is {usual}, and at most {highest}."
        rate = self.target or 0.05
        lacking = []
        if self.parts < (needed := math.ceil(round(1 / rate, 9)) - 1):
            lacking.append(f"at least {needed} sound parts (there are {self.parts})")
        if most > rate:
            worth = math.ceil(3 / rate)  # the rule of three: the 95 % bound when there is no call
            if self.parts_worth < worth:
                lacking.append(
                    f"{worth} parts' worth of held-out material (there is {_short(self.parts_worth)})"
                )
            else:
                lacking.append("fewer calls in the held-out material")
        if lacking:
            lines.append(
                f"These scans cannot prove a rate as low as {rate:g} false calls for each part. "
                f"That would take {' and '.join(lacking)}."
            )
            if self.target:
                lines[-1] += " The threshold for your target therefore rests on an estimate of the rate."
        return lines


def _short(number: float) -> str:
    """Format a number to two significant figures, with no exponent.

    >>> _short(123.4), _short(0.0456)
    ('120', '0.046')
    """
    return np.format_float_positional(number, 2, fractional=False, trim="-")
