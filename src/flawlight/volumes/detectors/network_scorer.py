"""The default detector's scores. One draw scores every block, and the others only the suspect ones."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box, corner, sides
from flawlight.learn import Posterior, frozen_copies
from flawlight.volumes.detectors.frozen import MARGIN, FrozenSegmenter, as_cells, as_voxels
from flawlight.volumes.detectors.network import ImplantObjective
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.batches import network_input
from flawlight.volumes.training.crops import STRIDE, searched

_MIRRORS: tuple[list[int], ...] = ([], [2, 3, 4], [2], [3, 4], [3], [2, 4], [4], [2, 3])
_BRICK = BLOCK // 2  # cells
_BRICK_COST = 5  # of a block by itself, against its share of a whole tile
_BRICKS_AT_ONCE = 8
# The probabilities from which a block gets a second look, and every look. Nearly every call is above both.
# A network that searches the skin hesitates over far more blocks, so it must be surer to earn a look.
_LOOKS_UNDER_THE_SKIN, _LOOKS_WITH_THE_SKIN = (0.35, 0.5), (0.6, 0.75)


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
        self.device = torch.device(device)
        self.frozen = [
            [FrozenSegmenter(network, axes).to(self.device) for axes in mirrors]
            for network, mirrors in zip(self.networks, self.mirrors, strict=True)
        ]

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of the draws' probabilities in `inner`.

        A block gets a second pass if the first finds a candidate under the skin, and the rest if both do.
        """
        start, size = corner(inner) // 2, -(-sides(inner) // BLOCK) * _BRICK
        channels = torch.from_numpy(network_input(residual, floor, self.design)).to(self.device)
        cells = torch.cat([as_cells(one) for one in channels], dim=-1)
        beyond = np.stack([MARGIN - start, start + size + MARGIN - cells.shape[:3]], axis=1)
        cells = F.pad(cells, [0, 0, *beyond[::-1].ravel().tolist()])  # a negative amount crops
        buried = np.pad(
            searched(part, self.design.skin)[inner], [(0, -side % BLOCK) for side in sides(inner)]
        )
        counted = _bricks(as_cells(torch.from_numpy(buried).to(self.device)))
        networks = [network for draw in self.frozen for network in draw]
        everything = torch.ones(counted.shape[:3], dtype=torch.bool, device=self.device)
        mean = _look(networks[0], cells, beyond, everything).view(counted.shape)
        spread = torch.zeros_like(mean)
        second_look, every_look = _LOOKS_UNDER_THE_SKIN if self.design.skin else _LOOKS_WITH_THE_SKIN
        suspect = (mean * counted).flatten(3).amax(dim=3) > second_look
        if suspect.any():
            pair = torch.stack([mean[suspect], _look(networks[1], cells, beyond, suspect)])
            mean[suspect] = pair.mean(dim=0)
            if len(self.frozen[0]) == 1:  # otherwise the pair are mirror images of one draw
                spread[suspect] = (pair[0] - pair[1]).abs() / 2
            likely = suspect & ((mean * counted).flatten(3).amax(dim=3) > every_look)
            if likely.any():
                rest = [_look(network, cells, beyond, likely) for network in networks[2:]]
                by_draw = torch.stack([*pair[:, likely[suspect]], *rest]).split(list(map(len, self.frozen)))
                draws = torch.stack([mirrored.mean(dim=0) for mirrored in by_draw])
                mean[likely] = centre = draws.mean(dim=0)
                spread[likely] = draws.sub_(centre).square_().mean(dim=0).sqrt_()
        cut = tuple(map(slice, sides(inner)))
        draw_spread = _voxels(spread)[cut] if suspect.any() else np.zeros(sides(inner), np.float32)
        return _voxels(mean)[cut], draw_spread


def _look(network: FrozenSegmenter, cells: Tensor, beyond: np.ndarray, chosen: Tensor) -> Tensor:
    """Return the probabilities in the chosen blocks. If there are many, scoring the whole tile is faster."""
    lows = _BRICK * chosen.nonzero().cpu().numpy()
    if len(lows) * _BRICK_COST > chosen.numel():
        return _bricks(network(cells[None], torch.from_numpy(beyond.clip(0))[None])[0])[chosen].sigmoid_()
    size = _BRICK * np.array(chosen.shape)
    found = []
    for group in np.array_split(lows, -(-len(lows) // _BRICKS_AT_ONCE)):
        bricks = torch.stack([cells[tuple(map(slice, low, low + _BRICK + 2 * MARGIN))] for low in group])
        faces = (beyond - np.stack([group, size - _BRICK - group], axis=2)).clip(0)
        found.append(network(bricks, torch.from_numpy(faces)))
    return torch.cat(found).sigmoid_()


def _bricks(cells: Tensor) -> Tensor:
    """Regroup (z, y, x, 8) cells by block: three axes choose the block, and the rest hold its cells."""
    z, y, x = (side // _BRICK for side in cells.shape[:3])
    return cells.reshape(z, _BRICK, y, _BRICK, x, _BRICK, 8).permute(0, 2, 4, 1, 3, 5, 6).contiguous()


def _voxels(bricks: Tensor) -> np.ndarray:
    """Return values that are grouped by block as a (z, y, x) array."""
    cells = bricks.permute(0, 3, 1, 4, 2, 5, 6).reshape(*(_BRICK * side for side in bricks.shape[:3]), 8)
    return as_voxels(cells).cpu().numpy()
