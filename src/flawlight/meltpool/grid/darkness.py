"""Which samples with no light are a failed melt, where no power column tells them from jumps."""

import numpy as np
from scipy import ndimage as ndi

from flawlight.arrays.morphology import dilated, eroded
from flawlight.kernels import tracks
from flawlight.meltpool.grid.cells import grid_over, melted
from flawlight.meltpool.read.sources import Samples

NO_CELLS = np.zeros((0, 3))

_FEWEST = 3  # samples at the marking pace, which a jump may pass through by chance
_RUN_OUT = 4.0  # millimetres that a scanner may coast at that pace between two tracks


def dark_stretches(samples: Samples, off: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Find the dark samples that move at the marking pace, where the laser may have been on.

    Args:
        samples: One layer's samples, in time order.
        off: The indices of those that have no light.
        step: The usual distance between samples along a track.

    Returns:
        The indices of those within a lit track, and of those in a stretch that is longer than is usual
        between tracks.
    """
    paced, lengths, counts, through = tracks.dark_runs(samples["x"], samples["y"], off, step)
    usual = min(1.5 * np.median(counts), _RUN_OUT / step) if len(counts) > 20 else 0
    through &= counts >= _FEWEST
    long = counts >= usual + _FEWEST
    if not (through | long).any():
        return off[:0], off[:0]
    return off[through.repeat(lengths)], off[paced & long.repeat(lengths)]


def dark_cells(
    samples: Samples, on: np.ndarray, within: np.ndarray, long: np.ndarray, size: np.ndarray, name: str
) -> np.ndarray:
    """Return the cells that were marked with no light, as rows of (y, x, mean signal).

    Args:
        samples: One layer's samples.
        on: Whether each has light.
        within: The dark samples within a lit track, from `dark_stretches`.
        long: Those in long stretches. They count only where they fill a patch, as a slow jump's line does
            not.
        size: A cell's (y, x) size.
        name: The layer's name, for a message.
    """
    x, y, dark = samples["x"], samples["y"], np.union1d(within, long)
    if not len(dark):
        return NO_CELLS
    wanted = on.copy()
    wanted[dark] = True
    low, lit = grid_over(tracks.span(x, y, wanted)[0], size, name)
    patch, line, every = np.zeros_like(lit), np.zeros_like(lit), np.ones(len(dark), bool)
    tracks.cell_indices(x, y, on, low, size, lit)
    tracks.cell_indices(x[within], y[within], every, low, size, line)
    cells = tracks.cell_indices(x[dark], y[dark], every, low, size, patch)
    means = tracks.cell_means(
        samples["signal"][dark], cells, np.zeros(len(dark), np.int16), np.ones(1, np.float32), lit.size
    )
    wide = dilated(eroded(melted(patch & ~melted(lit))[None]))[0]
    solid = ndi.binary_opening(patch & ~lit, np.ones((2, 2)))
    chosen = (patch & wide | solid | line) & ~lit
    return np.c_[np.argwhere(chosen) + low, means[chosen.ravel()]]


def on_melted(cells: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Return which dark cells lie on melted material. The others may be a jump across a hole.

    A narrow hole is closed like a hatch gap, so each patch of cells must also have samples under it.

    Args:
        cells: The (y, x) of each dark cell.
        below: Which cells of the layer below have a sample.
    """
    dark, area, places = np.zeros_like(below), melted(below), tuple(cells.T)
    dark[places] = True
    patches = ndi.label(melted(dark), np.ones((3, 3)))[0][places]
    share = np.bincount(patches, below[places])[patches] / np.bincount(patches)[patches]
    return area[places] & (share > 0.5 * below.sum() / max(area.sum(), 1))
