"""What a flaw does to the way that a part's spaces and its material are connected."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage as ndi
from scipy.special import expit, ndtr

from flawlight.arrays.boxes import bounds, corner, grown
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, label, near, places_of, squared_distances, steepness
from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import unit
from flawlight.io.placement import Placement
from flawlight.volumes.expected.excess import DRIFT
from flawlight.volumes.scan.scan import ScanView

LEAK, BLOCKAGE, CUT, LAYER_SHIFT = EFFECTS = ("leak", "blockage", "cut", "layer shift")
PATH_POINTS = 8
MARGIN = 12
"""The voxels around extra material in which the channel that it lies in is followed."""

_SHELL = 3  # voxels around a flaw, in which its surroundings are read
_LEAST_PIECE = 6  # voxels of those surroundings that count as a side
_OPENINGS = (1.5, 3, 5, 8)  # voxels beside extra material, up to which an opening may be left in a channel
_NARROWED = 0.5  # of a channel's area is left where it counts as blocked. Roughness leaves 0.7.
_SMOOTHING = 0.5  # voxels, which halve the noise and take a fifth off the faintest leak
_WALL = 0.3  # the emptiness of a sound wall half a voxel under its face
# A leak takes all the way this share of what it takes in the middle. A voxel of metal over a pore leaves 0.4.
_EVEN = 0.45
_FAINTEST = 0.08  # of the metal is taken by a hole one voxel wide
_SURE = 7  # standard deviations of the wall around it, from which a leak needs no other evidence
_SEVERED = 0.65  # of a strut's grey value: blur leaves about 0.55 in a cut 1.5 voxels wide
_NO_RING = 0.85  # of a section's brightest grey value is in its middle, whatever the noise adds
_SLIT = 12  # voxels: a shorter nick in an edge can be roughness
_FACING = 0.8  # the cosine within which a mouth lies on a wall's face, and not on its edge
_OPEN = 0.35  # of metal: the middle of an opening 3 voxels wide shows less, and a skin one voxel thick more
_SECTIONS = 9  # along a plug
_NARROWEST = 0.8  # voxels: a faint place with less of a throat is the thin edge of a wall
_FAR = 40  # voxels from either side, beyond which a passage is not measured


@dataclass(frozen=True)
class Effect:
    """One of the `EFFECTS`, or none. Lengths are in voxels."""

    name: str | None = None
    throat: float = np.nan
    """The diameter of a circle with the area of the narrowest section that is open."""
    path: np.ndarray = field(default_factory=lambda: np.full((PATH_POINTS, 3), np.nan))
    """Places along a leak, from one space to the other."""
    sigmas: float = 0.0
    """By how many standard deviations of the wall around it a leak darkens the wall's middle."""

    def numbers(self, start: np.ndarray, step: int) -> list[float]:
        """Return it as a row of `WIDTH` numbers, for a box that starts at `start` and has this `step`."""
        name = EFFECTS.index(self.name) if self.name else -1
        return [name, self.throat * step, self.sigmas, *(self.path * step + start).ravel()]


WIDTH = 3 + 3 * PATH_POINTS
EFFECT_COLUMNS: dict[str, Any] = {"effect": pl.String, "throat": pl.Float64, "path": pl.List(pl.Float64)}
"""A path is the (z, y, x) of each of its places in turn."""


def effect_table(rows: np.ndarray, placement: Placement) -> pl.DataFrame:
    """Return the `EFFECT_COLUMNS` for rows of `Effect.numbers`, in a scan that lies at this `placement`."""
    paths = placement.position(rows[:, 3:].reshape(-1, PATH_POINTS, 3)).reshape(-1, 3 * PATH_POINTS)
    columns = {
        "effect": np.array([*EFFECTS, None])[rows[:, 0].astype(int)].tolist(),
        "throat": pl.Series(rows[:, 1] * np.cbrt(placement.spacing.prod()), nan_to_null=True),
        "path": [None if np.isnan(path[0]) else path.tolist() for path in paths],
    }
    return pl.DataFrame(columns, EFFECT_COLUMNS)


def chances_of(rows: np.ndarray) -> np.ndarray:
    """Return the probability that each row of `Effect.numbers` is real, going by its leak alone."""
    return expit(2 * (rows[:, 2] - _SURE + 1)).round(3)


def sides_of(flaw: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return the separate pieces of a `mask` that a `flaw` lies between, close by, largest first."""
    labels = label(mask & near(flaw, _SHELL) & ~flaw)[0]
    touching, sizes = np.unique(labels[near(flaw, 1) & (labels > 0)]), np.bincount(labels.ravel())
    return [labels == one for one in touching[np.argsort(-sizes[touching])] if sizes[one] >= _LEAST_PIECE]


def effect_of_void(flaw: np.ndarray, solid: np.ndarray, air: np.ndarray, view: ScanView) -> Effect:
    """Return whether a void cuts the `solid`, or is a leak between two spaces of `air`.

    A cut through a tube is a leak too, and has a throat.

    Args:
        flaw: Its voxels, thickened so that they part what lies on the two sides of a sheet.
        solid: The material around it.
        air: The spaces that the design has there.
        view: The scan around it.
    """
    spaces = sides_of(flaw | dilated(flaw) & ~air, air)
    leak = _leak(flaw, spaces[:2], view) if len(spaces) > 1 else Effect()
    return replace(leak, name=CUT) if len(sides_of(flaw, solid)) > 1 else leak


def _leak(flaw: np.ndarray, spaces: list[np.ndarray], view: ScanView) -> Effect:
    """Return the leak through a wall between two spaces, unless metal stands in its way.

    A hole takes the same share of the metal all the way through the wall, however faint it is, and however
    blurred the wall's faces are. A pore, a blind hole and a dent do not.
    """
    emptiness, blur = 1 - view.shares(), max(view.scan.blur)
    along, site, smooth = _along(*spaces), near(flaw, 1), smoothed(emptiness, _SMOOTHING)
    wall, levels = near(flaw, _SHELL + 1) & ~site, np.arange(*np.round(np.quantile(along[site], [0, 1])))
    rings = [smooth[wall & (np.abs(along - level) <= 0.5)] for level in levels]
    usual = np.array([np.median(ring) if len(ring) >= _LEAST_PIECE else 1 for ring in rings])
    route = _route(smooth, dilated(flaw), spaces)
    seen, places = (ndi.map_coordinates(one, route.T, order=1) for one in (smooth, along))
    sound = np.interp(places, levels, usual) if len(levels) else np.ones(len(places))
    if not (is_wall := sound < max(_WALL, sound.min() + 0.05)).any() or sound.min() > 0.5:
        return Effect(LEAK, path=_thinned(route))  # the wall is too thin or too torn to tell more
    taken, middle = (seen - sound) / (1 - sound).clip(0.1), np.abs(places - levels[usual.argmin()]).argmin()
    # A blind hole can end just short of the middle, so the best of the half voxel around that counts.
    if taken[is_wall].min() < max(
        _EVEN * min(taken[abs(places - places[middle]) <= 0.5].max(), 1), _FAINTEST
    ):
        return Effect()
    areas = []
    for weights in (_section(along, level) for level in levels[usual < usual.min() + _FAINTEST]):
        own = np.average(emptiness[wall], weights=weights[wall] + 1e-9)
        areas.append(float((emptiness - own)[site] @ weights[site]) / (1 - own))
    if (throat := _diameter(min(areas))) < _NARROWEST and taken[middle] < 0.5:
        return Effect()
    # Two dents that face each other leave a thin place, which the blur makes dim too.
    thickness = np.linalg.norm(np.diff(route, axis=0), axis=1)[seen[1:] < (1 + seen[middle]) / 2].sum()
    dimmed = max(2 * ndtr(-thickness / 2 / np.hypot(blur, _SMOOTHING)), sound[middle])
    # What is left of a ring darkens a line along z, as a leak that runs that way does.
    _, row, column = route[middle].round().astype(int)
    ring = ndi.maximum_filter(np.abs(view.rings()), 3)[row, column] * abs(unit(route[-1] - route[0])[0]) ** 3
    spread = max(robust_sd(rings[usual.argmin()]), _FAINTEST / _SURE)
    sigmas = (seen[middle] - dimmed) / np.hypot(spread, DRIFT * ring / view.scan.full_contrast)
    return Effect(LEAK, throat, _thinned(route), float(sigmas))


def is_severed(flaw: np.ndarray, solid: np.ndarray, shares: np.ndarray) -> bool:
    """Return whether a void between two pieces of `solid` parts them, though blur closes its outline.

    The emptiest section of a cut strut is dim, and brightest in its middle. Around a pore it is a ring.
    """
    ends, site, smooth = sides_of(flaw, solid)[:2], near(flaw, 1), smoothed(shares, _SMOOTHING)
    along = _along(*ends)
    first, last = np.quantile(along[flaw], [0.2, 0.8])
    levels = np.linspace(first, last, _SECTIONS)
    sections = [site & (np.abs(along - level) <= 0.5) for level in levels]
    section = min(sections, key=lambda one: smooth[one].max() if one.any() else np.inf)
    if (brightest := smooth[section].max(initial=0)) > _SEVERED * min(smooth[end].max() for end in ends):
        return False
    centre = np.average(places_of(section), 0, smooth[section].clip(1e-3) ** 2)
    return bool(ndi.map_coordinates(smooth, centre[:, None], order=1)[0] > _NO_RING * brightest)


def is_slit(flaw: np.ndarray, air: np.ndarray) -> bool:
    """Return whether a crack runs in from a wall's edge, and so is open to both of the wall's faces.

    Its mouth runs round that edge in one piece. A pore that comes near to both faces has a mouth on each.
    """
    mouths = label(flaw & dilated(air) & ~air)[0]
    mouth = places_of(mouths == np.bincount(mouths.ravel(), minlength=2)[1:].argmax() + 1)
    if len(mouth) < 2 * _LEAST_PIECE or np.linalg.norm(np.ptp(mouth, axis=0)) < _SLIT:
        return False
    normals = unit(np.array(np.gradient(smoothed(air, 1.5)))[:, *mouth.T].T)
    across = normals @ np.linalg.eigh(normals.T @ normals)[1][:, -1]
    return bool(min(np.mean(across > _FACING), np.mean(across < -_FACING)) > 1 / 4)


def effect_of_plug(flaw: np.ndarray, meant: np.ndarray, shares: np.ndarray) -> Effect:
    """Return whether extra material closes a channel, or takes over half of its section.

    Args:
        flaw: Its voxels.
        meant: The share of material that the design has in each voxel.
        shares: The share that the scan shows. Nothing flows through powder, so it should count as solid.
    """
    air = meant < 0.5
    for opening in _OPENINGS:
        if len(ends := sides_of(near(flaw, opening), air)) > 1:
            break
    else:  # with no end left in view, it fills a cavity
        return Effect() if sides_of(near(flaw, _OPENINGS[0]), air) else Effect(BLOCKAGE, 0.0)
    if not _joins((shares < _OPEN) & near(flaw, opening + _SHELL), ends):
        return Effect(BLOCKAGE, 0.0)
    along, site = _along(*ends[:2]), near(flaw, opening + 2) & dilated(air, 2)
    first, last = np.round(np.quantile(along[flaw], [0, 1]))
    rooms = np.array([((1 - shares) * dilated(shares < 0.6))[site], 1 - meant[site]])
    real, drawn = rooms @ np.transpose(
        [_section(along, level)[site] for level in np.linspace(first, last, _SECTIONS)]
    )
    worst = (real / drawn.clip(1)).argmin()
    is_blocked = opening == _OPENINGS[0] or real[worst] < _NARROWED * drawn[worst]  # a thin skin is faint
    return Effect(BLOCKAGE, _diameter(real[worst])) if is_blocked else Effect()


def _along(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each voxel's place on the way from one side to the other, in voxels from halfway."""
    apart = [np.sqrt(squared_distances(one, _FAR), dtype=np.float32) for one in (first, second)]
    return smoothed((apart[0] - apart[1]) / 2, 0.7)


def _section(along: np.ndarray, level: float) -> np.ndarray:
    """Return the weights of a section at some `level` along the way, which is a voxel thick in all."""
    return (1 - np.abs(along - level) / 1.5).clip(0) / 1.5 * steepness(along)


def _diameter(area: float) -> float:
    return float(2 * np.sqrt(np.maximum(area, 0) / np.pi))


def _joins(mask: np.ndarray, sides: list[np.ndarray]) -> bool:
    labels = label(mask, diagonal=False)[0]
    return bool(np.intersect1d(*(labels[one & mask] for one in sides[:2])).size)


def _route(emptiness: np.ndarray, flaw: np.ndarray, spaces: list[np.ndarray]) -> np.ndarray:
    """Return places along the emptiest way through a flaw from one space to the other, in small steps."""
    from skimage.graph import MCP_Geometric

    box = grown(bounds(flaw), _SHELL + 1, flaw.shape)[0]
    costs = (np.exp(-8 * emptiness.clip(0, 1)) + ~near(flaw, 2))[box]
    starts, ends = (np.argwhere((one & (emptiness >= np.median(emptiness[one])))[box]) for one in spaces)
    search = MCP_Geometric(costs)
    totals = search.find_costs(starts)[0]
    route = np.array(search.traceback(ends[totals[*ends.T].argmin()]), float) + corner(box)
    return _thinned(ndi.convolve1d(route, [0.25, 0.5, 0.25], axis=0, mode="nearest"), 4 * len(route))


def _thinned(route: np.ndarray, count: int = PATH_POINTS) -> np.ndarray:
    places = np.linspace(0, len(route) - 1, count)
    return np.transpose([np.interp(places, np.arange(len(route)), one) for one in route.T])
