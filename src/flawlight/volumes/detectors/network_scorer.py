"""The default detector's scores. One draw scores every block, and the others only the suspect ones."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from flawlight.arrays.blocks import BLOCK, by_block
from flawlight.arrays.boxes import Box, between, corner, sides
from flawlight.learn import Posterior, frozen_copies
from flawlight.volumes.detectors.frozen import MARGIN, FrozenSegmenter
from flawlight.volumes.detectors.network import ImplantObjective
from flawlight.volumes.detectors.segmenter import as_cells
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.batches import network_input
from flawlight.volumes.training.crops import STRIDE, searched

_MIRRORS: tuple[list[int], ...] = ([], [2, 3, 4], [2], [3, 4], [3], [2, 4], [4], [2, 3])
_BLOCK_COST = 7  # of a block by itself with its margin, against its share of a whole tile
_BLOCKS_AT_ONCE = 4  # which still fit in the processor's cache
# The probabilities from which a block gets a second look, and every look. Nearly every call is above both.
# A network that searches the skin hesitates over far more blocks, so it must be surer to earn a look.
_LOOKS_UNDER_THE_SKIN, _LOOKS_WITH_THE_SKIN = (0.35, 0.5), (0.6, 0.75)
# Two draws that reach this are past the scores that are in any doubt, so more would add nothing.
_SURE = 0.9995


class ModuleScorer:
    """Scores tiles with the posterior's draws. The same draws serve every tile, so that no seam shows.

    Training treats the 8 mirror images of a crop alike, so a mirrored network is as good a draw as
    the original. Each draw takes its own mirror image, or shares out all 8 if there are fewer draws.
    """

    name = "network"
    stride = STRIDE

    def __init__(self, posterior: Posterior, recipe: Recipe) -> None:
        objective = ImplantObjective(recipe, torch.Generator())
        draws = frozen_copies(objective, posterior.draws(recipe.draws, recipe.seed))
        self.networks = [draw.network for draw in draws]
        self.design, self.channels = recipe.design, objective.channels
        self.mirrors = [_MIRRORS[index % len(_MIRRORS) :: len(draws)] for index in range(len(draws))]

    def draws(self, residual: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return each draw's probabilities, from the original modules, whose layers can use a back end."""
        x = torch.from_numpy(network_input(residual, floor, self.design))[None, : self.channels]
        draws = [
            torch.stack([network(x.flip(axes)).flip(axes)[0, 0] for axes in mirrors]).sigmoid_().mean(dim=0)
            for network, mirrors in zip(self.networks, self.mirrors, strict=True)
        ]
        return torch.stack(draws).numpy()[:, *map(slice, residual.shape)]

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of the draws' probabilities in `inner`."""
        draws = self.draws(residual, floor)[:, *inner]
        return draws.mean(axis=0), draws.std(axis=0)


class NetworkScorer(ModuleScorer):
    """Scores with the default network, rewritten for speed."""

    def __init__(self, posterior: Posterior, recipe: Recipe, device: str = "cpu") -> None:
        super().__init__(posterior, recipe)
        self.device = device
        self.frozen = [
            [FrozenSegmenter(network, axes, device) for axes in mirrors]
            for network, mirrors in zip(self.networks, self.mirrors, strict=True)
        ]

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of the draws' probabilities in `inner`.

        A block gets a second pass if the first finds a candidate under the skin, and the rest if both do
        but are not sure.
        """
        channels, size = network_input(residual, floor, self.design), -(-sides(inner) // BLOCK) * BLOCK
        low, high = corner(inner) - MARGIN, corner(inner) + size + MARGIN
        beyond = np.stack([-low, high - channels.shape[1:]], axis=1)
        channels = channels[:, *between(low.clip(0), high)]
        x = torch.from_numpy(np.pad(channels, [(0, 0), *beyond.clip(0)]) if beyond.max() > 0 else channels)
        x, (first, second, *rest) = x.to(self.device), chain(*self.frozen)
        tile = _Batch(as_cells(x[None, 0]), x[None, 1:], beyond[None])
        mean = tile.probabilities(first)[0]
        spread = np.zeros(mean.shape, np.float32)
        second_look, every_look = _LOOKS_UNDER_THE_SKIN if self.design.skin else _LOOKS_WITH_THE_SKIN
        if mean.max() > second_look:
            counted = np.pad(searched(part, self.design.skin)[inner], [(0, n) for n in size - sides(inner)])
            suspect = by_block((mean > second_look) & counted, np.max)
            pair = np.stack([_blocks(mean)[suspect], *_looks([second], tile, suspect)])
            _blocks(mean)[suspect] = pair.mean(axis=0)
            if len(self.frozen[0]) == 1:  # otherwise the pair are mirror images of one draw
                _blocks(spread)[suspect] = np.abs(pair[0] - pair[1]) / 2
            likely = suspect & by_block((mean > every_look) & counted, np.max)
            likely[suspect] &= pair.max(axis=(2, 3, 4)).min(axis=0) < _SURE
            looks = iter([*pair[:, likely[suspect]], *_looks(rest, tile, likely)])
            draws = np.array([np.mean([next(looks) for _ in draw], axis=0) for draw in self.frozen])
            _blocks(mean)[likely], _blocks(spread)[likely] = draws.mean(axis=0), draws.std(axis=0)
        cut = tuple(map(slice, sides(inner)))
        return mean[cut], spread[cut]


class _Batch(NamedTuple):
    """The arguments of a `FrozenSegmenter`, which every draw shares."""

    cells: Tensor
    bands: Tensor
    beyond: np.ndarray

    def probabilities(self, network: FrozenSegmenter) -> np.ndarray:
        return network(*self).sigmoid_().cpu().numpy()


def _looks(networks: list[FrozenSegmenter], tile: _Batch, chosen: np.ndarray) -> np.ndarray:
    """Return each network's probabilities in the chosen blocks. For many, the whole tile is faster."""
    lows, last = BLOCK * np.argwhere(chosen), BLOCK * (np.array(chosen.shape) - 1)
    if len(lows) * _BLOCK_COST > chosen.size:
        return np.array([_blocks(tile.probabilities(one)[0])[chosen] for one in networks])
    found, side = np.empty((len(networks), len(lows), BLOCK, BLOCK, BLOCK), np.float32), BLOCK + 2 * MARGIN
    for rows in (slice(first, first + _BLOCKS_AT_ONCE) for first in range(0, len(lows), _BLOCKS_AT_ONCE)):
        blocks = _Batch(
            torch.stack([tile.cells[0][between(low // 2, (low + side) // 2)] for low in lows[rows]]),
            torch.stack([tile.bands[0][:, *between(low, low + side)] for low in lows[rows]]),
            tile.beyond - np.stack([lows[rows], last - lows[rows]], axis=2),
        )
        found[:, rows] = [blocks.probabilities(one) for one in networks]
    return found


def _blocks(volume: np.ndarray) -> np.ndarray:
    """Return a view in which three axes choose the block, and the rest hold its voxels."""
    z, y, x = (side // BLOCK for side in volume.shape)
    return volume.reshape(z, BLOCK, y, BLOCK, x, BLOCK).transpose(0, 2, 4, 1, 3, 5)
