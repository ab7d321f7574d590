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
    """Of the samples `off`, those that go at the marking pace: within a lit track, and for longer than
    is usual between tracks."""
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
    """Rows of (y, x, mean signal). The long stretches must fill a patch, as a slow jump's line does not."""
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
    """Which of the (y, x) cells lie on what the layer below measured. The others may cross a hole.

    A narrow hole is closed like a hatch gap, so each patch must also have samples under it.
    """
    dark, area, places = np.zeros_like(below), melted(below), tuple(cells.T)
    dark[places] = True
    patches = ndi.label(melted(dark), np.ones((3, 3)))[0][places]
    share = np.bincount(patches, below[places])[patches] / np.bincount(patches)[patches]
    return area[places] & (share > 0.5 * below.sum() / max(area.sum(), 1))
