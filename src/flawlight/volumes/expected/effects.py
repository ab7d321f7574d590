"""What a flaw does to the way that a part's spaces and its material are connected."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.arrays.boxes import bounds, grown
from flawlight.arrays.morphology import dilated, label, near, squared_distances
from flawlight.io.placement import Placement

LEAK, BLOCKAGE, CUT, LAYER_SHIFT = EFFECTS = ("leak", "blockage", "cut", "layer shift")
PATH_POINTS = 8
MARGIN = 12
"""The voxels around extra material in which the channel that it lies in is followed."""

_SHELL = 3  # voxels around a flaw, in which its surroundings are read
_LEAST_PIECE = 6  # voxels of those surroundings that count as a side
_OPENINGS = (1.5, 3, 5, 8)  # voxels beside extra material, up to which an opening may be left in a channel
_NARROWED = 0.5  # of a channel's area is left where it counts as blocked. Roughness leaves 0.7.
_FAR = 40  # voxels from either side, beyond which a passage is not measured


@dataclass(frozen=True)
class Effect:
    """One of the `EFFECTS`, or none. Lengths are in voxels."""

    name: str | None = None
    throat: float = np.nan
    """The diameter of a circle with the area of the narrowest section that is open."""
    path: np.ndarray = field(default_factory=lambda: np.full((PATH_POINTS, 3), np.nan))
    """Places along a leak, from one space to the other."""

    def numbers(self, start: np.ndarray, step: int) -> list[float]:
        """Return it as a row of `WIDTH` numbers, for a box that starts at `start` and has this `step`."""
        name = EFFECTS.index(self.name) if self.name else -1
        return [name, self.throat * step, *(self.path * step + start).ravel()]


WIDTH = 2 + 3 * PATH_POINTS
EFFECT_COLUMNS: dict[str, Any] = {"effect": pl.String, "throat": pl.Float64, "path": pl.List(pl.Float64)}
"""A path is the (z, y, x) of each of its places in turn."""


def effect_table(rows: np.ndarray, placement: Placement) -> pl.DataFrame:
    """Return the `EFFECT_COLUMNS` for rows of `Effect.numbers`, in a scan that lies at this `placement`."""
    paths = placement.position(rows[:, 2:].reshape(-1, PATH_POINTS, 3)).reshape(-1, 3 * PATH_POINTS)
    columns = {
        "effect": np.array([*EFFECTS, None])[rows[:, 0].astype(int)].tolist(),
        "throat": pl.Series(rows[:, 1] * np.cbrt(placement.spacing.prod()), nan_to_null=True),
        "path": [None if np.isnan(path[0]) else path.tolist() for path in paths],
    }
    return pl.DataFrame(columns, EFFECT_COLUMNS)


def sides_of(flaw: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return the separate pieces of a `mask` that a `flaw` lies between, close by, largest first."""
    labels = label(mask & near(flaw, _SHELL) & ~flaw)[0]
    touching, sizes = np.unique(labels[near(flaw, 1) & (labels > 0)]), np.bincount(labels.ravel())
    return [labels == one for one in touching[np.argsort(-sizes[touching])] if sizes[one] >= _LEAST_PIECE]


def effect_of_void(
    flaw: np.ndarray, core: np.ndarray, solid: np.ndarray, air: np.ndarray, shares: np.ndarray
) -> Effect:
    """Return whether a void cuts the `solid`, or is a leak between two spaces of `air`.

    A cut through a tube is a leak too, and has a throat.

    Args:
        flaw: Its voxels, thickened so that they part what lies on the two sides of a sheet.
        core: Those that are surely void. Metal over a pore is not among them.
        solid: The material around it.
        air: The spaces that the design has there.
        shares: The share of material that the scan shows in each voxel.
    """
    is_cut, spaces = len(sides_of(flaw, solid)) > 1, sides_of(core, air)
    if len(spaces) < 2:
        return Effect(CUT if is_cut else None)
    along, site = _along(*spaces[:2]), near(flaw, 2)
    emptiness, wall = 1 - shares, near(flaw, 2 + _SHELL) & ~site
    areas = []
    for weights in _sections(along, core):
        # A thin wall is not quite solid even where it is sound, so the wall around says what is.
        usual = np.median(emptiness[level]) if (level := wall & (weights > 0.5)).any() else 1
        if usual < 0.5:
            areas.append(float(((emptiness - usual) * weights)[site].sum()) / (1 - usual))
    path = _path(emptiness, dilated(flaw), spaces)
    return Effect(CUT if is_cut else LEAK, _diameter(min(areas, default=np.nan)), path)


def effect_of_plug(flaw: np.ndarray, meant: np.ndarray, shares: np.ndarray) -> Effect:
    """Return whether extra material closes a channel, or takes over half of its section.

    Args:
        flaw: Its voxels. Nothing flows through them, even if they are powder.
        meant: The share of material that the design has in each voxel.
        shares: The share that the scan shows.
    """
    air = meant < 0.5
    for opening in _OPENINGS:
        if len(ends := sides_of(near(flaw, opening), air)) > 1:
            break
    else:  # with no end left in view, it fills a cavity
        return Effect() if sides_of(near(flaw, _OPENINGS[0]), air) else Effect(BLOCKAGE, 0.0)
    if not _joins(~flaw & (shares < 0.5) & near(flaw, opening + _SHELL), ends):
        return Effect(BLOCKAGE, 0.0)
    site = near(flaw, opening + 2) & dilated(air, 2)
    real, drawn = np.transpose(
        [
            [((1 - one.clip(max=1)) * weights)[site].sum() for one in (np.maximum(shares, flaw), meant)]
            for weights in _sections(_along(*ends[:2]), flaw)
        ]
    )
    worst = (real / drawn.clip(1)).argmin()
    return Effect(BLOCKAGE, _diameter(real[worst])) if real[worst] < _NARROWED * drawn[worst] else Effect()


def _along(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each voxel's place on the way from one side to the other, in voxels from halfway."""
    apart = [np.sqrt(squared_distances(one, _FAR), dtype=np.float32) for one in (first, second)]
    return (apart[0] - apart[1]) / 2


def _sections(along: np.ndarray, flaw: np.ndarray) -> list[np.ndarray]:
    """Return the weights of sections across a flaw, each a voxel thick in all, with one at halfway."""
    first, last = np.round(np.quantile(along[flaw], [0, 1])).astype(int)
    return [(1 - np.abs(along - place) / 1.5).clip(0) / 1.5 for place in range(first, last + 1)]


def _diameter(area: float) -> float:
    return float(2 * np.sqrt(np.maximum(area, 0) / np.pi))


def _joins(mask: np.ndarray, sides: list[np.ndarray]) -> bool:
    labels = label(mask, diagonal=False)[0]
    return bool(np.intersect1d(*(labels[one & mask] for one in sides[:2])).size)


def _path(emptiness: np.ndarray, flaw: np.ndarray, spaces: list[np.ndarray]) -> np.ndarray:
    """Return places along the emptiest way through a flaw, from one space to the other."""
    from skimage.graph import MCP_Geometric

    box = grown(bounds(flaw), _SHELL, flaw.shape)[0]
    costs = np.where(flaw | spaces[0] | spaces[1], np.exp(-6 * emptiness.clip(0, 1)), 100)[box]
    starts, ends = (
        np.argwhere((one & ~near(flaw, 1) if (one & ~near(flaw, 1)).any() else one)[box])
        for one in spaces[:2]
    )
    if not (len(starts) and len(ends)):
        return Effect().path
    search = MCP_Geometric(costs)
    totals = search.find_costs(starts)[0]
    route = np.array(search.traceback(ends[totals[*ends.T].argmin()]), float) + [span.start for span in box]
    route = ndi.uniform_filter1d(route, 3, axis=0, mode="nearest")
    places = np.linspace(0, len(route) - 1, PATH_POINTS)
    return np.transpose([np.interp(places, np.arange(len(route)), one) for one in route.T])
