"""One defect's measures, and their uncertainty."""

from dataclasses import dataclass

import numpy as np

from flawlight.arrays.morphology import eroded
from flawlight.volumes.explain.kinds import KINDS, kind_of_void, powder_contrast
from flawlight.volumes.explain.occupancy import Signal, blurred
from flawlight.volumes.explain.shape import Shape, shape_of

Z90 = 1.645
"""Standard deviations on each side of a 90 % interval."""

_FAINT = 0.1  # if no voxel is this full, the penalty has erased the defect, so it is fitted without one
_EDGE = 0.25  # voxels: the standard deviation of where an outline between two surfaces lies
_VANISHED = 0.02  # if none is even this full, the grey values show nothing, so the outline must do


@dataclass(frozen=True)
class Optics:
    """The scan's blur, and the contrast that a void has in it."""

    blur: float
    """The standard deviation, in voxels."""
    void: float | None
    """An empty void's full contrast, in units of the noise. Beam hardening makes it less than air's."""
    void_doubt: float
    """The standard deviation of its logarithm."""


@dataclass(frozen=True)
class Size:
    """One defect's measured volume, shape and kind, with the doubt in them."""

    shape: Shape
    kind: int
    crack_likeness: float
    voxels: float
    """The volume, in voxels."""
    own_doubt: float
    """The standard deviation of the volume's logarithm that is this defect's alone."""
    shared_doubt: float
    """The same, for the error that all the scan's small voids have in common."""
    edge_doubt: float
    """The standard deviation of where its tips are, in voxels."""


def resolved_share(peak: float) -> float:
    """Return the weight, 0 to 1, of a defect's own contrast, if the share `peak` of it survives the blur."""
    return float(np.clip((peak - 0.94) / 0.055, 0, 1))


def size_as_outlined(outline: np.ndarray, kind: int, spacing: np.ndarray) -> Size:
    """Measure missing or extra material, which is all that lies between two surfaces.

    Args:
        outline: Its voxels.
        kind: Its index in `KINDS`.
        spacing: The voxel size.
    """
    voxels = float(outline.sum())
    doubt = _EDGE * np.count_nonzero(outline & ~eroded(outline)) / voxels
    return Size(shape_of(outline.astype(np.float32), spacing), kind, 0.0, voxels, doubt, 0.0, 2 * _EDGE)


def size_of(
    signal: Signal,
    draw_spread: float,
    optics: Optics,
    spacing: np.ndarray,
    build_axis: int,
) -> Size:
    """Measure a defect's volume, shape and kind by deconvolving its grey values at its full contrast.

    A defect much wider than the blur shows its own contrast. A thinner void is taken to be empty. The volume
    of trapped powder is that of the space which it fills.

    Args:
        signal: The grey values in and around the defect.
        draw_spread: The share of the outline on which the posterior's draws disagree.
        optics: The blur and the contrast of a void at that place.
        spacing: The voxel size.
        build_axis: The array's axis along which the part was printed.
    """
    outline = signal.outline
    powder = powder_contrast(signal, optics.blur, optics.void) if optics.void and not signal.bright else None
    if optics.void and not signal.bright and outline.sum() < 50 * optics.blur**3:
        own, peak, misfit = optics.void, 0.0, 0.0  # too small to show its own contrast
    else:
        own, peak, misfit = signal.own_amplitude(optics.blur)
    resolved = resolved_share(peak)
    if optics.void and own < optics.void / 2 and not signal.bright and not eroded(outline, 2).any():
        resolved = 0  # only a wide void can show that it is dim, and not thin or a piece of a ring
    if powder:
        amplitude, resolved = powder, 1
        shared_doubt = 0.0
        model_doubt = 0.1
    elif signal.bright or not optics.void:
        amplitude = own
        shared_doubt = 0.0
        model_doubt = 0.05 + 0.5 * (1 - peak) + 1.5 * (1 - peak) ** 2
    else:
        amplitude = own**resolved * optics.void ** (1 - resolved)
        shared_doubt = optics.void_doubt * (1 - resolved)
        model_doubt = 0.04 + 0.5 * resolved * (1 - resolved) * abs(np.log(own / optics.void))
    if powder:  # the background sinks into the middle of a wide region, which is therefore filled in
        occupancy = np.maximum(signal.occupancy(amplitude, optics.blur), eroded(outline))
    elif misfit > 0.05 and eroded(outline, 4).any():  # wide and dim, so that the background sinks into it
        occupancy = outline.astype(np.float32)
        model_doubt = 0.1
    else:
        occupancy = signal.occupancy(amplitude, optics.blur)
        if occupancy.max() < _FAINT:
            occupancy = signal.occupancy(amplitude, optics.blur, sparing=False)
            model_doubt = 0.7
        if occupancy.max() < _VANISHED:
            occupancy = outline.astype(np.float32)
            model_doubt = 1.0
    seen = blurred(occupancy, optics.blur)
    voxels = float(occupancy.sum())
    hidden_share = 1 - float(np.vdot(seen, signal.trusted) / seen.sum())
    noise = 3 * max(signal.scatter, 0.5) * np.sqrt(signal.trusted.sum()) / (amplitude * voxels)
    own_doubt = float(np.linalg.norm([min(noise, 0.7), model_doubt, 0.3 * hidden_share, 0.1 * draw_spread]))
    shape = shape_of(occupancy, spacing, optics.blur)
    if signal.bright or powder:
        kind, likeness = "trapped powder" if powder else "inclusion", 0.0
    else:
        kind, likeness = kind_of_void(shape, voxels, spacing, build_axis)
    faintness = signal.scatter / (amplitude * max(float(seen.max()), 0.05))
    edge_doubt = 0.3 + 0.15 * (1 - resolved) + min(2 * faintness, 1)
    return Size(shape, KINDS.index(kind), likeness, voxels, own_doubt, shared_doubt, edge_doubt)
