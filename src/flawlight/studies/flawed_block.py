"""The simulated block, with a pore through one slice, that the device studies share."""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage as ndi

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import Box
from flawlight.arrays.morphology import eroded
from flawlight.simulate import Simulation, simulate_scan
from flawlight.volumes.expected.expect import load
from flawlight.volumes.scan.scan import ScanView

SLICE = 8


def flawed_part() -> tuple[Simulation, ScanView, Box]:
    """Return a simulated part, its prepared scan, and the block whose middle is in its thickest void."""
    part = simulate_scan("block", seed=0, size=80)
    scan = load(part.scan)
    depth = ndi.distance_transform_edt(part.mask > 0) * (scan.residual() < 0) * eroded(scan.part, 6)
    start = np.clip(
        np.array(np.unravel_index(depth.argmax(), depth.shape)) - SLICE, 0, np.array(depth.shape) - BLOCK
    )
    return part, scan, tuple(map(slice, start, start + BLOCK))


def slices_figure(block: np.ndarray) -> Figure:
    """Plot a block's slices, as the paper's Figure 7 does."""
    figure = Figure((11, 3.1), layout="constrained")
    for index, axes in enumerate(figure.subplots(2, BLOCK // 2).flat):
        axes.imshow(block[index], cmap="gray", vmin=block.min(), vmax=block.max())
        axes.set(xticks=[], yticks=[])
        axes.set_title(f"slice {index}", size=9, weight="bold" if index == SLICE else None)
        axes.spines[:].set(color="#D55E00", linewidth=3 * (index == SLICE))
    return figure
