"""Defects with an exact number of voxels, each shaped by how it forms in a printer.

Every kind is a cost over a local grid; the defect is the cheapest voxels. The detector's implants
are made in other ways on purpose, so that scoring it on these is a fair test.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage as ndi
from skimage.graph import MCP_Geometric


def draw_flaw(kind: str, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """Return the 26-connected mask of one defect, cropped to its box.

    Args:
        kind: "pore", "lack of fusion", "inclusion" or "crack".
        voxels: Its size. It has fewer where a loose crumb was dropped.
        rng: Decides its shape.
    """
    reach = int(3 + (1.3 * np.sqrt(voxels) if kind in ("crack", "lack of fusion") else 1.6 * np.cbrt(voxels)))
    points = np.moveaxis(np.indices((2 * reach + 1,) * 3), 0, -1) - reach + rng.uniform(-0.5, 0.5, 3)
    cost = _COSTS[kind](points, voxels, rng)
    mask = np.zeros(cost.shape, bool)
    mask.flat[np.argsort(cost, axis=None)[:voxels]] = True
    pieces, _ = ndi.label(mask, np.ones((3, 3, 3)))
    largest = int(np.bincount(pieces[mask]).argmax())
    return (pieces == largest)[ndi.find_objects(pieces)[largest - 1]]


def _direction(rng: np.random.Generator, count: int = 1) -> np.ndarray:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _pore(points: np.ndarray, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """One gas bubble, or two or three that have run together."""
    centres = _direction(rng, int(rng.integers(1, 4))) * 0.2 * np.cbrt(voxels)
    return np.min([np.linalg.norm(points - centre, axis=-1) for centre in centres], axis=0)


def _lack_of_fusion(points: np.ndarray, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """A gap that creeps between two layers, around grains of unmelted powder."""
    resistance = np.exp(4 * ndi.gaussian_filter(rng.standard_normal(points.shape[:3]), 1.0))
    centre = tuple(side // 2 for side in resistance.shape)
    return MCP_Geometric(resistance, sampling=(3.0, 1.0, 1.0)).find_costs([centre])[0]


def _inclusion(points: np.ndarray, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """A faceted chip of foreign metal."""
    return np.abs(points @ (_direction(rng, 5) * rng.uniform(0.8, 1.2, (5, 1))).T).max(axis=-1)


def _crack(points: np.ndarray, voxels: int, rng: np.random.Generator) -> np.ndarray:
    """A zigzag of flat facets, one voxel open."""
    across, along, up = np.moveaxis(points @ np.linalg.qr(rng.standard_normal((3, 3)))[0], -1, 0)
    period = rng.uniform(8, 14)
    zigzag = 0.4 * (np.abs(along % period - period / 2) - period / 4)
    return np.abs(along) / 1.5 + np.abs(up) + 1000 * np.maximum(np.abs(across - zigzag) - 0.6, 0)


_COSTS: dict[str, Callable[[np.ndarray, int, np.random.Generator], np.ndarray]] = {
    "pore": _pore,
    "lack of fusion": _lack_of_fusion,
    "inclusion": _inclusion,
    "crack": _crack,
}
