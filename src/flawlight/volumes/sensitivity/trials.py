"""Find how far a flaw must leave the expected band to be called, by implants in the user's own material."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

import numpy as np
from scipy import ndimage as ndi
from scipy.special import ndtri

from flawlight.arrays.boxes import between, grown, whole
from flawlight.arrays.filters import smoothed
from flawlight.arrays.kernels.solids import ellipsoid, plate
from flawlight.arrays.morphology import dilated
from flawlight.tiles.work import temporary_work
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.expected.blur import VOXEL_BLUR
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.scan.scan import ASSUMED_CONTRAST
from flawlight.volumes.sensitivity.limits import FLAWS, WIDTHS, excess_of
from flawlight.volumes.training.crops import Tile
from flawlight.volumes.training.implanting import material_share, placed
from flawlight.volumes.training.implants import along_wall

_ROUNDS, _AT_ONCE = 4, 25  # tiles, and implants of each kind in one
_RADIUS = 8  # voxels of a trial crack
_SIDE = 2 * _RADIUS + 7
_FEWEST = 20  # trials, under which only the band itself is relied on
_TRIED = ((3.0, 9.0), (0.0, 8.0))  # the excess of the pores in thick metal, and of the cracks across walls


def called_from(
    scorer: Scorer, tiles: Sequence[Tile], least_score: float, by_band: float, seed: int
) -> tuple[float, ...]:
    """Return the excess from which 9 in 10 implants are called: pores in thick metal, and cracks in walls.

    Args:
        scorer: The trained detector.
        tiles: The material to implant in.
        least_score: The score that a call needs.
        by_band: The excess from which 9 in 10 are called with no help from the detector.
        seed: Decides the implants.
    """
    ranked, generators = (
        sorted(tiles, key=lambda tile: -tile.crop.part.sum()),
        np.random.default_rng([seed, 3]).spawn(_ROUNDS),
    )
    rounds = temporary_work().map(partial(_tried, scorer, least_score), list(zip(cycle(ranked), generators)))
    trials = ([row for rows in rounds for name, *row in rows if name == flaw] for flaw in FLAWS)
    return tuple(_threshold(*np.transpose(some)) if len(some) >= _FEWEST else by_band for some in trials)


def _tried(scorer: Scorer, least_score: float, trial: tuple[Tile, np.random.Generator]) -> list[tuple]:
    """Return the kind and the foreseen excess of new implants in a tile, and whether each is called."""
    residual, made = _implanted(*trial)
    scan = trial[0].as_scan(residual)  # its folder lasts only as long as it does
    found = find_candidates(scan, scorer)
    called = dilated(found.painted(found.scores >= least_score)[whole(residual.shape)], 2)
    return [(flaw, sigmas, called[site]) for flaw, sigmas, site in made]


def _threshold(sigmas: np.ndarray, hits: np.ndarray) -> float:
    """Return the excess that best parts hits from misses, plus what noise takes off one flaw in ten."""
    order = sigmas.argsort()
    costs = np.r_[0, np.cumsum(np.where(hits[order], 1, -1))]
    return float(np.r_[sigmas[order], sigmas.max()][costs <= costs.min() + 1].mean() + ndtri(0.9))


def _implanted(tile: Tile, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[str, float, tuple]]]:
    """Return a tile's residual with implants, and the kind, the foreseen excess and the place of each."""
    crop, made = tile.crop, []
    contrast, residual, low = (
        crop.contrast or ASSUMED_CONTRAST,
        crop.residual.astype(np.float32),
        crop.expected.low,
    )
    fullest = ndi.maximum_filter(low.astype(np.float32), 9)
    material, free = (
        material_share(residual, crop.part, crop.contrast),
        crop.part & ~dilated(tile.cavities, 4),
    )
    spreads, blur = tuple(one / contrast for one in crop.expected.spreads), np.array(tile.blur)
    for flaw, tried, is_site in zip(
        FLAWS, _TRIED, (low == 1, (fullest < 1) & (low > 0.8 * fullest)), strict=True
    ):
        sites = np.argwhere(is_site & free)
        for site in sites[rng.integers(len(sites), size=_AT_ONCE)] if len(sites) else ():
            foreseen = excess_of(flaw, WIDTHS, 1 - fullest[*site], blur.max(), spreads)
            chosen = min(np.searchsorted(foreseen, rng.uniform(*tried)), np.searchsorted(WIDTHS, 4))
            if not free[*site]:
                continue
            middle, width = _SIDE // 2 + rng.uniform(-0.5, 0.5, 3), WIDTHS[chosen]
            if flaw == "pore":
                shares = ellipsoid((_SIDE,) * 3, middle, np.eye(3) * 4 / max(width, 1) ** 2)
                shares *= np.pi / 6 * width**3 / shares.sum()
            else:
                shares = plate((_SIDE,) * 3, middle, np.ones(3), along_wall(crop.part, site), _RADIUS, width)
            box, profile = placed(
                smoothed(shares, np.sqrt((blur**2 - VOXEL_BLUR**2).clip(0))), site, residual.shape
            )
            residual[box] -= contrast * profile * material[box]
            free[grown(between(site, site + 1), _RADIUS + 2 * (flaw == "crack"), free.shape)[0]] = False
            made.append((flaw, float(foreseen[chosen]), tuple(site)))
    return residual, made
