"""Run a detector over a scan, tile by tile."""

from typing import Protocol

import numpy as np
import torch

from flawlight.learn import Posterior, frozen_copies
from flawlight.nn.segmenter import HALO, STRIDE
from flawlight.progress import Progress
from flawlight.volumes.grid import grown, padded, tiles
from flawlight.volumes.lessons import network_input
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.survey import Survey
from flawlight.volumes.teaching import ImplantObjective

_MIRRORS = ([], [2, 3, 4], [2], [3, 4], [3], [2, 4], [4], [2, 3])


class Scorer(Protocol):
    def __call__(self, residual: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Uncalibrated probabilities shaped (draws, z, y, x). Each may depend on voxels up to HALO away."""


class NetworkScorer:
    """The same draws serve every tile, so that no seam shows.

    Training treats the 8 mirror images of a crop alike, so a mirrored network is as good a draw as
    the original. Each draw takes its own mirror image, or shares out all 8 if there are fewer draws.
    """

    def __init__(self, posterior: Posterior, recipe: Recipe) -> None:
        objective = ImplantObjective(recipe.layers, torch.Generator())
        self.networks = [
            one.network for one in frozen_copies(objective, posterior.draws(recipe.draws, recipe.seed))
        ]

    def __call__(self, residual: np.ndarray, part: np.ndarray) -> np.ndarray:
        x = torch.from_numpy(padded(network_input(residual), STRIDE))[None, None]
        draws = np.zeros((len(self.networks), *residual.shape), np.float32)
        for index, network in enumerate(self.networks):
            mirrors = _MIRRORS[index % len(_MIRRORS) :: len(self.networks)]
            for axes in mirrors:
                probability = network(x.flip(axes)).flip(axes).sigmoid_()[0, 0].numpy()
                draws[index] += probability[tuple(map(slice, residual.shape))] / len(mirrors)
        return draws


def score_scan(scan: Survey, scorer: Scorer, tile: int, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of the draws, zero outside the part."""
    shape = scan.part.shape
    mean, spread = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    boxes = [box for box in tiles(shape, tile - tile % STRIDE) if scan.part[box].any()]
    for done, box in enumerate(boxes, 1):
        outer, inner = grown(box, HALO, shape)
        draws = scorer(scan.residual(outer), scan.part[outer])[:, *inner]
        mean[box], spread[box] = draws.mean(axis=0) * scan.part[box], draws.std(axis=0) * scan.part[box]
        if not np.isfinite(mean[box]).all():
            raise FloatingPointError("the detector gave a score that is not a number")
        progress("Inspecting", done, len(boxes))
    return mean, spread
