"""The kinds of defect, which of them are porosity, and how they are told apart."""

import numpy as np
import polars as pl

from flawlight.arrays.morphology import near
from flawlight.volumes.explain.lobes import lobes_of
from flawlight.volumes.explain.occupancy import Signal, blurred
from flawlight.volumes.explain.shape import SHAPELESS, Form, Shape, form_of
from flawlight.volumes.nominal.findings import EXTRA, MISSING

VOIDS = ("pore", "lack of fusion", "crack")
SHAPE_KINDS = (MISSING, EXTRA)
KINDS = (*VOIDS, "inclusion", "trapped powder", *SHAPE_KINDS)

IS_VOID = pl.col("kind").is_in(VOIDS)
"""Whether a row of a table of defects counts as porosity."""

TRACE = 8
"""A void of fewer voxels, the least that a scan is taken to show, has no shape and is listed as a pore."""

KIND_KNOWN = 50
"""The blur hides the shape of a void of fewer voxels."""

_ROUND_SHARE = 0.75  # of a cluster's volume must be in round lobes: the rest is necks and small bubbles
_LOOSEST, _DENSEST = 0.3, 0.75  # of solid metal: poured powder has 0.4 to 0.65, and packed balls have 0.74
_LEAST_CORE = 125  # voxels, as a ball 12 wide has: a smaller void is only part filled or dimmed by streaks
_GRAINS = 1.0  # voxels of smoothing, which evens out the noise and the grains of powder


def kind_of_void(shape: Shape, voxels: float, spacing: np.ndarray, build_axis: int) -> tuple[str, float]:
    """Return whether a void is a pore, a crack or lack of fusion, and its `crack_likeness`.

    Round pores that touch are a pore, unless a crack runs from one of them.

    Args:
        shape: The void's measured shape.
        voxels: Its volume in voxels.
        spacing: The voxel size.
        build_axis: The array's axis along which the part was printed.
    """
    likeness = crack_likeness(shape.form, build_axis)
    if _is_round(shape.form, voxels) or voxels < TRACE:
        return "pore", likeness
    if voxels >= KIND_KNOWN:
        lobes = _lobes(shape.solid, spacing)
        rounded = sum(size for size, form in lobes if _is_round(form, size))
        thinnest = max((crack_likeness(form, build_axis) for _, form in lobes), default=0)
        if lobes and rounded >= _ROUND_SHARE * shape.solid.sum() and thinnest <= 1:
            return "pore", thinnest
    return "crack" if likeness > 1 else "lack of fusion", likeness


def crack_likeness(form: Form, build_axis: int) -> float:
    """Return how thin a sheet a void is, scaled so that a crack is above 1.

    Lack of fusion lies between layers, so a flat void that does must be thinner to count as a crack.
    """
    long, middle, short = form.axes
    slenderness = 9 if abs(form.normal[build_axis]) > 0.95 else 5.5
    return float(min(np.sqrt(long * middle) / (slenderness * form.thickness), middle / (2 * short)))


def powder_contrast(signal: Signal, blur: float, void: float) -> float | None:
    """Return a dark defect's own contrast if it is trapped powder, where an empty void has `void`.

    Powder is of a density between air and metal at a depth that the blur does not reach. That depth is taken
    from the grey values, because a thin crack in a wide outline is as faint as powder.
    """
    beyond_blur = 2 * np.hypot(blur, _GRAINS)
    if signal.outline.sum() < 4 * _LEAST_CORE:  # a small core is under a quarter of the whole
        return None
    height = blurred(signal.height, _GRAINS)
    body = signal.reach & (height > np.quantile(height[signal.outline], 0.75) / 2)
    core = ~near(~body, beyond_blur)
    if core.sum() < _LEAST_CORE:
        return None
    contrast = float(np.median(height[core]))
    return contrast if _LOOSEST < 1 - contrast / void < _DENSEST else None


def _is_round(form: Form, voxels: float) -> bool:
    long, _, short = form.axes
    return long < 5 * short if voxels < SHAPELESS else long < 1.8 * short and form.sphericity > 0.75


def _lobes(mask: np.ndarray, spacing: np.ndarray) -> list[tuple[int, Form]]:
    """Return the voxels and the form of each lobe that is large enough to have one, if there are several."""
    voxels, numbers, lobes = np.argwhere(mask), lobes_of(mask), []
    for number in np.flatnonzero(np.bincount(numbers) >= SHAPELESS) if numbers.any() else ():
        places = voxels[numbers == number]
        places -= places.min(axis=0)
        lobe = np.zeros(places.max(axis=0) + 1, bool)
        lobe[tuple(places.T)] = True
        lobes.append((len(places), form_of(lobe, lobe, spacing)))
    return lobes
