"""The default detector's scores. One draw looks everywhere, and the others only where it saw something."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from flawlight.io.volume import Box
from flawlight.learn import Posterior, frozen_copies
from flawlight.nn.frozen import MARGIN, FrozenSegmenter, as_cells, as_voxels
from flawlight.nn.segmenter import STRIDE
from flawlight.stats.grid import BLOCK, by_block
from flawlight.tiles.grid import corner, eroded, padded, sides
from flawlight.volumes.lessons import network_input
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scoring import FAINT
from flawlight.volumes.teaching import ImplantObjective

_MIRRORS: tuple[list[int], ...] = ([], [2, 3, 4], [2], [3, 4], [3], [2, 4], [4], [2, 3])
_BRICK = BLOCK // 2  # cells
_BRICK_COST = 5  # of a block by itself, against its share of a whole tile
_BRICKS_AT_ONCE = 16


class NetworkScorer:
    """The same draws serve every tile, so that no seam shows.

    Training treats the 8 mirror images of a crop alike, so a mirrored network is as good a draw as
    the original. Each draw takes its own mirror image, or shares out all 8 if there are fewer draws.
    """

    stride = STRIDE

    def __init__(self, posterior: Posterior, recipe: Recipe, device: str = "cpu") -> None:
        draws = frozen_copies(
            ImplantObjective(recipe, torch.Generator()), posterior.draws(recipe.draws, recipe.seed)
        )
        self.networks, self.device = [draw.network for draw in draws], torch.device(device)
        self.mirrors = [_MIRRORS[index % len(_MIRRORS) :: len(draws)] for index in range(len(draws))]
        self.frozen = [
            [FrozenSegmenter(network, axes).to(self.device) for axes in mirrors]
            for network, mirrors in zip(self.networks, self.mirrors, strict=True)
        ]

    def draws(self, residual: np.ndarray) -> np.ndarray:
        """Every draw everywhere, by the modules themselves, whose layers can be put on a back end."""
        x = torch.from_numpy(padded(network_input(residual), STRIDE))[None, None]
        draws = [
            torch.stack([network(x.flip(axes)).flip(axes)[0, 0] for axes in mirrors]).sigmoid_().mean(dim=0)
            for network, mirrors in zip(self.networks, self.mirrors, strict=True)
        ]
        return torch.stack(draws).numpy()[:, *map(slice, residual.shape)]

    def maps(self, residual: np.ndarray, part: np.ndarray, inner: Box) -> tuple[np.ndarray, np.ndarray]:
        """A block gets every draw if the first finds more than a faint trace beneath its skin."""
        start, size = corner(inner) // 2, -(-sides(inner) // BLOCK) * _BRICK
        cells = as_cells(torch.from_numpy(padded(network_input(residual), STRIDE)).to(self.device))
        beyond = np.stack([MARGIN - start, start + size + MARGIN - cells.shape[:3]], axis=1)
        cells = F.pad(cells, [0, 0, *beyond[::-1].ravel().tolist()])[None]  # a negative amount crops
        faces, cut = torch.from_numpy(beyond.clip(0))[None], tuple(map(slice, sides(inner)))
        mean = self.frozen[0][0](cells, faces)[0].sigmoid_()
        spread, first = torch.zeros_like(mean), as_voxels(mean).cpu().numpy()[cut]
        is_hot = by_block(first * eroded(part, 2)[inner], np.max) > FAINT
        hot = np.argwhere(is_hot) * _BRICK
        if not len(hot):
            return first, np.zeros_like(first)
        everywhere = self._moments(cells, faces) if len(hot) * _BRICK_COST > is_hot.size else None
        for group in np.array_split(hot, -(-len(hot) // _BRICKS_AT_ONCE)):
            places = [tuple(map(slice, low, low + _BRICK)) for low in group]
            if everywhere is None:
                bricks = torch.stack(
                    [cells[0][tuple(map(slice, low, low + _BRICK + 2 * MARGIN))] for low in group]
                )
                found = self._moments(
                    bricks,
                    torch.from_numpy((beyond - np.stack([group, size - _BRICK - group], axis=2)).clip(0)),
                )
            for index, place in enumerate(places):
                mean[place], spread[place] = (
                    found[:, index] if everywhere is None else everywhere[:, 0, *place]
                )
        return as_voxels(mean).cpu().numpy()[cut], as_voxels(spread).cpu().numpy()[cut]

    def _moments(self, cells: Tensor, faces: Tensor) -> Tensor:
        """The draws' mean and standard deviation, stacked."""
        draws = torch.stack(
            [sum(one(cells, faces).sigmoid_() for one in draw) / len(draw) for draw in self.frozen]
        )  # type: ignore[misc]
        mean = draws.mean(dim=0)
        return torch.stack([mean, draws.sub_(mean).square_().mean(dim=0).sqrt_()])
