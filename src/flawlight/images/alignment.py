"""Bring a small picture into the position and the light of a template."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage as ndi
from torch import Tensor

_ANGLES = torch.arange(120) * math.tau / 120  # 1.5 degrees off moves a corner by under 2 % of the side
_SEARCH_SIDE = 48  # pixels, at which the pose is sought
_SHADING = 4.0  # pixels at that size. What varies more slowly is taken for light, and ignored.
_REWEIGHTINGS = 3  # rounds in which the fit of the light learns to ignore what does not match
_RIDGE = 1e-4  # keeps that fit defined for a blank picture


@dataclass(frozen=True)
class Pose:
    """Where a template lies in a picture.

    Attributes:
        matrix: 3 x 3, from the template's (x, y, 1) to the picture's, where each runs from -1 to 1.
        turn: The angle in that, in radians.
        match: The correlation of their details there, up to 1.
    """

    matrix: Tensor
    turn: float
    match: float

    def to_template(self, picture: Tensor) -> Tensor:
        """Return the picture, turned and shifted to lie on the template."""
        return _moved(picture, self.matrix[None], picture.shape[1:], "bilinear", "border")[0]

    def in_view(self, shape: tuple[int, ...]) -> Tensor:
        """Return which cells of a grid over the template lie inside the picture."""
        return _moved(torch.ones(1, *shape), self.matrix[None], shape, "nearest", "zeros")[0, 0] > 0

    def to_picture(self, values: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Resample a map over the template to cover the picture. It keeps its peaks, and is 0 elsewhere."""
        moved = _moved(values[None], self.matrix.inverse()[None], values.shape, "nearest", "zeros")
        return F.adaptive_max_pool2d(moved, list(shape))[0, 0]


@dataclass(frozen=True)
class Template:
    """The picture that others are aligned with.

    Attributes:
        picture: Of shape (3, rows, columns). The pictures given to its methods have that shape too.
        reach: The largest turn, in radians, and the largest shift, in half sides, that are tried. Without
            such limits, a half turn or a long shift could hide a swap.
    """

    picture: Tensor
    reach: tuple[float, float] = (math.inf, math.inf)

    def find(self, picture: Tensor) -> Pose:
        """Return the turn and shift that match a picture best."""
        details = _details(picture)
        products = (torch.fft.rfft2(details) * self._spectra).sum(dim=1)
        matches = torch.fft.irfft2(products, details.shape[1:])
        turns, downs, acrosses = torch.meshgrid(
            [torch.fft.fftfreq(n).abs() for n in matches.shape], indexing="ij"
        )
        near = (math.tau * turns <= self.reach[0]) & (2 * downs.maximum(acrosses) <= self.reach[1])
        allowed = matches.where(near, -1)
        peak = torch.stack(torch.unravel_index(allowed.argmax(), matches.shape))
        sides = torch.tensor(matches.shape)
        before, after = (matches[tuple(((peak + step * torch.eye(3).long()) % sides).T)] for step in (-1, 1))
        best = matches[tuple(peak[:, None])][0]
        to_summit = (after - before) / (2 * (2 * best - before - after)).clamp(min=1e-6)  # of a parabola
        turn, down, across = ((peak + to_summit.clamp(-0.5, 0.5)) / sides + 0.5) % 1 - 0.5
        matrix = self._turns(math.tau * turn[None])[0]
        matrix[:2, 2] = 2 * torch.stack([across, down])
        return Pose(matrix, math.tau * turn.item(), best.item())

    def aligned(self, picture: Tensor, pose: Pose) -> Tensor:
        """Return a picture in the template's position and light.

        Each channel gets an offset, and a gain that varies smoothly over the picture.
        """
        values, wanted = pose.to_template(picture).flatten(1)[..., None], self.picture.flatten(1)[..., None]
        terms = torch.cat([values * self._gains, torch.ones_like(values)], dim=2)
        ridge, weighted = _RIDGE * torch.eye(terms.shape[2]), terms
        for _ in range(_REWEIGHTINGS):
            fitted = terms @ torch.linalg.solve(weighted.mT @ terms + ridge, weighted.mT @ wanted)
            errors = (fitted - wanted).square().sum(dim=0)
            weighted = terms / (1 + errors / errors.mean().clamp(min=1e-12))
        return fitted.view_as(picture)

    @cached_property
    def _spectra(self) -> Tensor:
        details = _details(self.picture)
        turned = _moved(details, self._turns(-_ANGLES), details.shape[1:], "bilinear", "zeros")
        return torch.fft.rfft2(turned).conj().resolve_conj()

    @cached_property
    def _gains(self) -> Tensor:
        y, x = torch.cartesian_prod(*(torch.linspace(-1, 1, side) for side in self.picture.shape[1:])).T
        return torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], dim=1)

    def _turns(self, angles: Tensor) -> Tensor:
        aspect = self.picture.shape[1] / self.picture.shape[2]
        matrices = torch.eye(3).repeat(len(angles), 1, 1)
        matrices[:, 0, 0] = matrices[:, 1, 1] = angles.cos()
        matrices[:, 0, 1] = -angles.sin() * aspect
        matrices[:, 1, 0] = angles.sin() / aspect
        return matrices


def _details(picture: Tensor) -> Tensor:
    """Return a picture made smaller and without its shading, as a unit vector."""
    scale = _SEARCH_SIDE / math.sqrt(picture[0].numel())
    small = F.adaptive_avg_pool2d(
        picture, (math.ceil(scale * picture.shape[1]), math.ceil(scale * picture.shape[2]))
    )
    down, across = (ndi.gaussian_filter1d(np.eye(side, dtype="f"), _SHADING) for side in small.shape[1:])
    details = small - torch.from_numpy(down).T @ small @ torch.from_numpy(across)
    return details / details.norm().clamp(min=1e-6)


def _moved(planes: Tensor, matrices: Tensor, shape: tuple[int, ...], mode: str, padding: str) -> Tensor:
    grid = F.affine_grid(matrices[:, :2], [len(matrices), 1, *shape], align_corners=False)
    return F.grid_sample(planes.expand(len(matrices), -1, -1, -1), grid, mode, padding, align_corners=False)
