"""How far a part's own surface strays from its nominal shape by roughness alone."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import unit

DEEPEST_DENT = 5.0
"""Standard deviations, which is about the deepest dent in a sound part."""

_FACINGS = unit(np.array([one for one in itertools.product((-1.0, 0, 1), repeat=3) if any(one)]))
_FEWEST = 150  # points, from which a facing has a scatter of its own
_LEAST = 0.25  # voxels: streaks and beam hardening move a smooth surface by up to five times this
_ROUGHEST = 4.0  # times the whole surface's scatter: a face that strays more is damaged, not rough
_OUTLYING = 5.0  # robust standard deviations, beyond which a point is part of a flaw
_PATCH = 16  # points of the surface that share one dent or bump
_TAILS = 1.35  # roughness varies within a facing, so its extremes are this much wider than a normal curve's
_FLAWS = 0.01  # expected in a part before it is seen, so about one sound part in a hundred gets a finding


def facing_of(normals: np.ndarray) -> np.ndarray:
    """Return which of 26 directions each normal is nearest to."""
    return (normals @ _FACINGS.T).argmax(axis=-1).astype(np.uint8)


@dataclass(frozen=True)
class Scatter:
    """The surface's usual deviation and its standard deviation, for each way that it can face.

    A printed part is several times rougher where it faced down. Going by the facing finds that out, whichever
    way up the part was printed or scanned.
    """

    centres: np.ndarray
    spreads: np.ndarray
    patches: float
    """How many dents and bumps the surface has room for."""

    @staticmethod
    def of(deviations: np.ndarray, facings: np.ndarray, cells: int, voxel: float) -> "Scatter":
        """Estimate a surface's scatter from a sample of its points. Faults of shape do not widen it.

        Args:
            deviations: The deviation at each point.
            facings: The number of the direction that each faces.
            cells: How many points the whole surface has.
            voxel: The voxel size.
        """
        centre, spread = _centre_and_spread(deviations if len(deviations) else np.zeros(1))
        centres, spreads = np.full(len(_FACINGS), centre), np.full(len(_FACINGS), np.nan)
        for facing in np.flatnonzero(np.bincount(facings) >= _FEWEST):
            own, spreads[facing] = _centre_and_spread(deviations[facings == facing])
            centres[facing] += np.clip(own - centre, -spreads[facing], spreads[facing])
        # A rare facing is on edges and in dents, and is taken to be as rough as the roughest next to it.
        beside = np.where(_FACINGS @ _FACINGS.T > 0.5, np.nan_to_num(spreads, nan=spread), 0).max(axis=1)
        spreads = np.minimum(np.where(np.isnan(spreads), beside, spreads), _ROUGHEST * spread)
        return Scatter(centres, np.maximum(spreads, _LEAST * voxel), max(cells / _PATCH, 1))

    def scores(
        self, deviations: np.ndarray, facings: np.ndarray, least: np.ndarray | float = 0
    ) -> np.ndarray:
        """Return by how many standard deviations each point strays.

        Args:
            deviations: Positive where there is too much material.
            facings: Two for each point, of the nominal and of the real surface. The rougher one counts.
            least: The least standard deviation to allow at each point.
        """
        beyond = np.sign(deviations) * (deviations - self.centres[facings[:, 0]])
        return beyond / np.maximum(self.spreads[facings].max(axis=1), least)

    def probability(self, scores: np.ndarray) -> np.ndarray:
        """Return the chance that a place which strays so far is a flaw, and not the roughest of the rest."""
        return _FLAWS / (_FLAWS + 2 * self.patches * ndtr(-scores / _TAILS))


def _centre_and_spread(deviations: np.ndarray) -> tuple[float, float]:
    """Return the median, and the standard deviation of a normal curve that has the same 95 % range."""
    centre = float(np.median(deviations))
    apart = np.abs(deviations - centre)
    return centre, float(np.quantile(apart[apart <= _OUTLYING * robust_sd(deviations)], 0.95)) / 1.96
