"""A gridded layer, kept on disk."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from flawlight.meltpool.grid.cells import reframed
from flawlight.meltpool.grid.darkness import on_melted
from flawlight.meltpool.grid.gridding import Layer
from flawlight.tiles.store import load_arrays, save_arrays


@dataclass(frozen=True)
class Kept:
    """A `Layer` whose cells are in the file at `path`, so that a long build need not fit in memory."""

    path: Path
    corner: list[int]
    shape: list[int]
    levels: dict[str, float]
    dark: int
    """Dark cells that are left out of it."""
    in_order: bool
    constant: float | None = None

    @staticmethod
    def of(layer: Layer, path: Path) -> "Kept":
        """Write a layer's cells to `path`, and return what stays in memory."""
        ratio = layer.ratio.astype(np.float32, copy=False)
        save_arrays(path, {"ratio": ratio, "owners": layer.owners, "dark": layer.dark})
        corner, shape = layer.corner.tolist(), list(ratio.shape)
        return Kept(path, corner, shape, layer.levels, len(layer.dark), layer.in_order, layer.constant)

    @property
    def is_empty(self) -> bool:
        """Whether the layer has no cell."""
        return not all(self.shape)

    def over(self, below: "Kept | None") -> "Kept":
        """Return the layer with those of its dark cells filled in that lie on the melted area `below`."""
        if not self.dark or below is None:
            return self
        arrays = load_arrays(self.path)
        cells = arrays["dark"][:, :2].astype(int)
        low, shape = _around(cells, below)
        measured = np.isfinite(reframed(load_arrays(below.path)["ratio"], np.array(below.corner), low, shape))
        if not (cold := on_melted(cells - low, measured)).any():
            return self
        low, shape = _around(cells[cold], self)
        ratio = reframed(arrays["ratio"], np.array(self.corner), low, shape)
        ratio[tuple((cells[cold] - low).T)] = arrays["dark"][cold, 2]
        save_arrays(self.path, {"ratio": ratio, "owners": arrays["owners"]})
        return replace(self, corner=low.tolist(), shape=shape.tolist(), dark=int((~cold).sum()))

    def ratio(self, gains: list[float]) -> np.ndarray:
        """Return the layer's cells, each times the gain of the laser that worked nearest to it.

        Args:
            gains: One for each laser in `levels`, from `History.gain`.
        """
        arrays = load_arrays(self.path)
        if len(set(gains)) < 2:
            return arrays["ratio"] * np.float32(gains[0]) if gains and gains[0] != 1 else arrays["ratio"]
        field, owners = np.full(self.shape, np.nan, np.float32), arrays["owners"]
        field[tuple((owners[:, :2] - self.corner).T)] = np.take(gains, owners[:, 2])
        nearest = ndi.distance_transform_edt(np.isnan(field), return_distances=False, return_indices=True)
        return arrays["ratio"] * field[tuple(nearest)]


def _around(cells: np.ndarray, layer: Kept) -> tuple[np.ndarray, np.ndarray]:
    """The first cell and the shape of a grid that holds both."""
    if not layer.is_empty:
        cells = np.r_[cells, [layer.corner, np.add(layer.corner, layer.shape) - 1]]
    return cells.min(axis=0), np.ptp(cells, axis=0) + 1
