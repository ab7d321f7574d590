"""How small and how faint a spot a model would find, by spots that are implanted in the sound images."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flawlight.images.reading import WORST

STRONG = 0.5
"""The contrast of the spots that test the size, as a share of the sound images' range of brightness."""

_WIDTHS = np.array([1 / 8, 1 / 4, 1 / 2, 1, 2])  # patches. The faint spots have the last of these.
_CONTRASTS = STRONG / np.array([16, 8, 4, 2, 1])
_TRIALS, _FOUND = 10, 9
_ROOM = 8  # patches along the side of the square that each spot has to itself


@dataclass(frozen=True)
class Trials:
    """The scores that implanted spots got.

    Attributes:
        widths: The steps of size, in pixels.
        scores: Of shape (2, step, trial), for strong spots of each size and wide spots of each contrast.
    """

    widths: np.ndarray
    scores: np.ndarray

    def smallest(self, level: float) -> float:
        """Return the width of the smallest strong spot that passes a `level` 9 times in 10, or infinity."""
        return _first_found(self.widths, self.scores[0], level)

    def faintest(self, level: float) -> float:
        """Return likewise the least contrast of a spot of the greatest width."""
        return _first_found(_CONTRASTS, self.scores[1], level)

    def missed(self, level: float) -> float:
        """Return the pixels across the widest strong spot that often stayed below a `level`, or 0."""
        return float(self.widths[self.widths < self.smallest(level)].max(initial=0))

    def describe(self, level: float) -> str:
        """Return a sentence on what passes a `level`, and so on what may be missed."""
        smallest, faintest, widest = (
            self.smallest(level),
            self.faintest(level),
            f"{self.widths[-1]:.3g} pixels",
        )
        if math.isinf(smallest) or math.isinf(faintest):
            return f"Implanted spots were often missed, even strong ones {widest} across, so expect misses."
        return (
            f"9 in 10 implanted spots were held back from {smallest:.3g} pixels across at a contrast of "
            f"{STRONG:.0%}, and from a contrast of {faintest:.0%} at {widest}. "
            "Smaller or fainter flaws may pass."
        ).replace("%", " %")


def implanted(
    examples: Iterable[tuple[Tensor, Callable[[Tensor], np.ndarray]]],
    grid: tuple[int, ...],
    side: float,
    seed: int,
) -> Trials:
    """Implant spots, each darker or brighter than what is there, and score each by the patches around it.

    Args:
        examples: Sound images without end, each with a function that gives its heat as if it were new.
        grid: The rows and columns of patches in a usual image.
        side: That image's size in pixels.
        seed: Decides the places.
    """
    rng, widths = np.random.default_rng(seed), _WIDTHS * side / math.sqrt(math.prod(grid))
    scores, squares = np.empty((2, len(widths), _TRIALS)), np.maximum(np.array(grid) // _ROOM, 1)
    waiting, examples = iter(rng.permutation(list(np.ndindex(scores.shape))).tolist()), iter(examples)
    while planned := list(zip(np.ndindex(*squares), waiting, strict=False)):
        image, heat_of = next(examples)
        for square, (ladder, step, _) in planned:
            centre = (square + rng.uniform(0.35, 0.65, 2)) / squares * image.shape[2:]
            _add_spot(image, centre, *((widths[-1], _CONTRASTS[step]) if ladder else (widths[step], STRONG)))
        heat = heat_of(image)
        pieces = (np.array_split(band, squares[1], axis=1) for band in np.array_split(heat, squares[0]))
        for piece, (_, trial) in zip(itertools.chain(*pieces), planned, strict=False):
            worst = np.sort(piece, axis=None)[-math.ceil(WORST * heat.size) :]
            scores[*trial] = worst.mean() if worst.size else -np.inf
    return Trials(widths, scores)


def _add_spot(image: Tensor, centre: np.ndarray, width: float, contrast: float) -> None:
    low = np.maximum(centre - width / 2 - 1, 0).astype(int)
    window = image[0, :, low[0] : int(centre[0] + width / 2 + 2), low[1] : int(centre[1] + width / 2 + 2)]
    apart = np.hypot(*(np.indices(window.shape[1:]) + (low + 0.5 - centre)[:, None, None]))
    shares = torch.from_numpy((width / 2 + 0.5 - apart).clip(0, min(width, 1))).float()
    window += (-contrast if window.mean() > contrast else contrast) * shares


def _first_found(steps: np.ndarray, scores: np.ndarray, level: float) -> float:
    """Return the first of the `steps` from which each is found often enough."""
    is_found = np.logical_and.accumulate(((scores > level).sum(axis=1) >= _FOUND)[::-1])[::-1]
    return float(steps[is_found].min(initial=math.inf))
