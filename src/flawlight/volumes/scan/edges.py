"""The modulation transfer function (MTF), from the grey values across a part's own surface.

A printed surface is rough and curved, so a patch of it is fitted at each place. Each voxel near it then
has a height above that patch, and the voxels of all places together trace the edge spread finely.
"""

import numpy as np
from scipy.special import ndtr

_PLACES, _FEWEST = 500, 24  # that are tried, and that must be plain edges
_RADIUS = 2.0  # voxels of surface around a place: roughness is a smooth bump at this scale
_REACH, _MOST_REACH = 5, 11  # voxels to either side of the surface: at first, and what fits in a brick
_TAILS = 4.0  # standard deviations of the blur, beyond which an edge is level
_LEVEL = 2.0  # standard deviations, beyond which an edge rises less than cupping falls
_BIN = 0.25  # voxels of height
_STEP = (0.5, 1.6)  # of the contrast: any other step is a thin wall, a crevice or another material
_ROUNDS = 4  # of Gauss-Newton, which starts within a voxel


def modulation(
    bricks: np.ndarray, places: np.ndarray, contrast: float, sides: np.ndarray, frequencies: np.ndarray
) -> np.ndarray | None:
    """Return the MTF at some frequencies, or None if too few places are plain edges.

    Args:
        bricks: Boxes of grey values, as (brick, z, y, x).
        places: The brick and the voxel of places on the surface, in random order.
        contrast: The grey value of material less that of air.
        sides: A voxel's sides, over the shortest.
        frequencies: In line pairs for each shortest side.
    """
    reach, blur = _REACH, 1.0
    for _ in range(3):  # a wide blur needs a longer reach, which then shows it to be wider still
        inner = places[
            ((places[:, 1:] >= reach) & (places[:, 1:] < np.subtract(bricks.shape[1:], reach))).all(1)
        ]
        if len(inner) < _FEWEST:
            return None
        points, greys, normals = _columns(bricks, inner[:_PLACES], reach)
        heights, shares, blurs, is_plain = _fitted(points, greys / contrast, blur)
        if is_plain.sum() < _FEWEST:
            return None
        blur, tried = float(np.median(blurs[is_plain])), reach
        if (reach := min(round(_TAILS * blur), _MOST_REACH)) <= tried:
            break
    stretch = 1 / np.linalg.norm(normals / sides, axis=1, keepdims=True)
    used = is_plain[:, None] & (np.abs(heights) < tried - 0.5)
    return _transformed((heights * stretch)[used], _uncupped(heights[used] / blur, shares[used]), frequencies)


def _uncupped(heights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Take out the fall behind the bright rim that beam hardening gives a part, which a pore does not have.

    A blur's own tails slope alike on both sides, so only the difference goes. The `heights` are in blurs.
    """
    tails = heights > _LEVEL, heights < -_LEVEL
    if min(one.sum() for one in tails) < _FEWEST**2:
        return shares
    inside, outside = (np.polyfit(heights[one], shares[one], 1)[0] for one in tails)
    blurred_ramp = heights * ndtr(heights) + np.exp(-(heights**2) / 2) / np.sqrt(2 * np.pi)
    return shares - (inside - outside) * blurred_ramp


def _columns(bricks: np.ndarray, places: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the voxels along each place's inward normal, in its own frame, their greys, and the normals."""
    offsets = np.argwhere(np.ones((2 * reach + 1,) * 3)) - reach
    offsets = offsets[(offsets**2).sum(axis=1) <= reach**2 + _RADIUS**2]
    strides = np.cumprod((1, *bricks.shape[:0:-1]))[::-1]
    greys = bricks.ravel()[(places @ strides)[:, None] + offsets @ strides[1:]]
    offsets, squares = offsets.astype(np.float32), (offsets**2).sum(axis=1).astype(np.float32)
    normals = greys @ (offsets * np.exp(-squares / (2 * (0.3 * reach) ** 2))[:, None]) + np.float32(1e-12)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    across = np.cross(normals, np.eye(3, dtype=np.float32)[np.abs(normals).argmin(axis=1)])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    count = int(np.pi * _RADIUS**2 * 2 * reach)
    nearest = np.argpartition(squares - (normals @ offsets.T) ** 2, count, axis=1)[:, :count]
    frames = np.stack([normals, across, np.cross(normals, across)], axis=2)
    return offsets[nearest] @ frames, np.take_along_axis(greys, nearest, axis=1), normals


def _fitted(points: np.ndarray, greys: np.ndarray, blur: float) -> tuple[np.ndarray, ...]:
    """Return each voxel's height and share of material, each place's blur, and whether it is a plain edge.

    A Gaussian edge serves only to find the surface and the two levels. It does not shape the edge spread.
    """
    along, u, v = np.moveaxis(points, 2, 0)
    patch = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=1)
    greys = greys - greys.mean(axis=1, keepdims=True)
    fit = np.tile(np.array([-0.5, 1, np.log(blur), *[0] * 6], np.float32), (len(greys), 1))
    for remaining in range(_ROUNDS, -1, -1):
        air, step, blurs = fit[:, :1], fit[:, 1:2].clip(0.1), np.exp(fit[:, 2:3])
        heights = along - (fit[:, None, 3:] @ patch)[:, 0]
        edge = ndtr(scaled := heights / blurs)
        left = greys - air - step * edge
        if remaining:
            slope = step * np.exp(-(scaled**2) / 2) / np.float32(np.sqrt(2 * np.pi))
            own = np.stack([patch[:, 0], edge, -slope * scaled], axis=1)
            terms = np.concatenate([own, -(slope / blurs)[:, None] * patch], axis=1)
            damped = terms @ terms.swapaxes(1, 2) + np.float32(0.01) * np.eye(9, dtype=np.float32)
            fit += np.linalg.solve(damped, terms @ left[..., None])[..., 0].clip(-0.7, 0.7)
    misfit = left.std(axis=1) / step[:, 0]
    is_plain = (_STEP[0] < step[:, 0]) & (step[:, 0] < _STEP[1]) & (np.abs(fit[:, 3]) < 1.5 * blur)
    if is_plain.any():  # corners, thin walls and the roughest faces fit worst
        is_plain &= misfit <= np.median(misfit[is_plain])
    return heights, (greys - air) / step, blurs[:, 0], is_plain


def _transformed(heights: np.ndarray, shares: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the spectrum of the slope of the edge spread, without the blur that its bins add."""
    bins = ((heights - heights.min()) / _BIN).astype(int)
    counts = np.bincount(bins)
    is_full = counts > counts.mean() / 5  # a face that lies along the grid leaves bins nearly empty
    height, spread = (np.bincount(bins, one)[is_full] / counts[is_full] for one in (heights, shares))
    waves = np.exp(-2j * np.pi * np.outer(frequencies, (height[1:] + height[:-1]) / 2))
    waves /= np.sinc(np.outer(frequencies, np.diff(height).clip(max=1)))
    return np.abs(waves @ np.diff(spread)) / np.sinc(_BIN * frequencies) / (spread[-1] - spread[0])
