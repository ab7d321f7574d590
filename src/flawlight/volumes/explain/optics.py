"""A scan's blur, and the contrast of an empty void in it."""

import numpy as np

from flawlight.tiles.regions import Regions
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Work
from flawlight.volumes.explain.occupancy import MARGIN, Signal, lowest
from flawlight.volumes.explain.sizing import Optics
from flawlight.volumes.scan.blur import USUAL_BLUR
from flawlight.volumes.scan.scan import Scan

_BLURS = np.array([0.05, 0.4, 0.55, 0.7, 0.85, 1.0, 1.2, 1.5, 1.9, 2.4])
_WITNESSES = 24
_MOST_LOSS, _CUPPING = 0.21, 0.035  # of a void's contrast; and the cupping that takes most of that
_TAILS = 1.02  # a small pore's fitted contrast is too low by 1 to 6 %, by how long the blur's tails are
_EDGE_WEIGHT = 2  # the surface counts as this many defects


def signal_of(defect: Visit) -> Signal:
    """Return the grey values of the defect that is being visited, with its neighbours left out."""
    mask, around = defect.mask, defect.surroundings
    return Signal.of(around.residual() - around.rings(), mask, (defect.labels > 0) & ~mask, around.part)


def find_optics(work: Work, scan: Scan, regions: Regions, rows: np.ndarray, edge: float | None) -> Optics:
    """Measure the scan's blur and a void's contrast, on the surface and on the most compact defects.

    Args:
        work: Where to do it.
        scan: The scan.
        regions: The candidates' outlines.
        rows: Those of them that may be used.
        edge: The blur that the scan's surface shows, as `edge_blur` gives it.
    """
    sides, sizes = regions.high[rows] - regions.low[rows], regions.sizes[rows]
    longest = sides.max(axis=1, initial=0)
    usable = (longest <= 48) & (sizes >= 15)
    compact = (longest <= 1.5 * sides.min(axis=1, initial=1000)) & (
        sizes > 0.3 * sides.prod(axis=1, dtype=float)
    )
    chosen = rows[usable][np.lexsort((-sizes[usable], ~compact[usable]))[:_WITNESSES]]
    fits = visit(work, "witnesses", regions, chosen, MARGIN, scan, _fits, 3 * len(_BLURS))
    fits = fits.reshape(-1, len(_BLURS), 3)

    blur = edge or (_best_blur(fits[:3]) if len(fits) else USUAL_BLUR)
    _, peaks, _ = _at_blur(fits, blur)
    if len(wide := fits[(peaks > 0.93) & (fits[:, :, 2].min(axis=1) < 0.3)]):
        blur = float(np.average([blur, _best_blur(wide)], weights=[_EDGE_WEIGHT * bool(edge), len(wide)]))

    amplitudes, peaks, misfits = _at_blur(fits, blur)
    # A void that a solid body explains badly is thin or ragged, and looks fainter than it is.
    solid = (amplitudes > 0) & (peaks > 0.6) & (misfits < np.where(peaks > 0.93, 0.3, 0.04))
    doubts = 0.02 + 0.15 * (1 - peaks) + misfits
    return Optics(blur, *_void_contrast(scan, np.log(_TAILS * amplitudes[solid]), doubts[solid]))


def _at_blur(fits: np.ndarray, blur: float) -> np.ndarray:
    """Return the fits (witness, blur, figure) at one blur, as (figure, witness)."""
    return np.einsum("b,wbf->fw", [np.interp(blur, _BLURS, one) for one in np.eye(len(_BLURS))], fits)


def _void_contrast(scan: Scan, logs: np.ndarray, doubts: np.ndarray) -> tuple[float | None, float]:
    """Return a weighted mean of the voids' own log contrasts and of what air suggests, and its doubt."""
    expected, doubt = _from_air(scan) if scan.contrast else (None, 0.0)
    if expected is None and not len(logs):
        return None, 0.0
    # One dim void may hold powder, and says nothing of the others.
    usual = np.sort(logs)[len(logs) // 2] if expected is None or len(logs) >= 3 else expected
    logs, doubts = logs[near := np.abs(logs - usual) < 0.3], doubts[near]
    if expected is not None and abs(usual - expected) < 0.3:
        logs, doubts = np.append(logs, expected), np.append(doubts, doubt)
    mean = np.average(logs, weights=doubts**-2)
    weights = 1 / (doubts**2 + np.maximum((logs - mean) ** 2 - 4 * doubts**2, 0))  # outliers count for less
    return float(np.exp(np.average(logs, weights=weights))), float(np.hypot(weights.sum() ** -0.5, 0.02))


def _from_air(scan: Scan) -> tuple[float, float]:
    """Return a void's log contrast, and the doubt in it, going by air's.

    The beam hardening and scatter that cup the material also dim a void in it. The curve that joins the two
    was fitted to simulated scans.
    """
    assert scan.background
    extent = scan.uncropped.extent
    blocks = np.argwhere(extent.blocks)
    blocks = blocks[:: len(blocks) // 20_000 + 1]
    samples = (2 * blocks[:, None] + np.argwhere(np.ones((2, 2, 2)))).clip(
        0, np.array(scan.background.array.shape) - 1
    )
    levels = scan.background.array[tuple(samples.reshape(-1, 3).T)] - scan.air_level
    weights = extent.blocks[tuple(blocks.T)].repeat(8).astype(float)
    low, high = np.quantile(levels, [0.05, 0.95], weights=weights, method="inverted_cdf")
    loss = _MOST_LOSS * -np.expm1(-max((high - low) / high - 0.01, 0) / _CUPPING)
    return float(np.log((1 - loss) * (scan.contrast or 0) / scan.noise)), 0.025 + 0.15 * loss


def _fits(defect: Visit) -> list[float]:
    """Return for each blur the contrast (negative for an inclusion), its surviving share, and the misfit."""
    signal = signal_of(defect)
    fits = np.array([signal.own_amplitude(blur) for blur in _BLURS])
    fits[:, 0] *= (-1 if signal.bright else 1) / defect.surroundings.local_contrast()
    return fits.ravel().tolist()


def _best_blur(fits: np.ndarray) -> float:
    return lowest(_BLURS, fits[:, :, 2].mean(axis=0))
