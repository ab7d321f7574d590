"""The grey values that a sound part would have shown, to set beside the real ones."""

from dataclasses import replace

import numpy as np

from flawlight.arrays.boxes import Box, grown
from flawlight.arrays.filters import cell_mean
from flawlight.tiles.store import Arrays
from flawlight.volumes.expected.band import Band, own_shares
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.scan.scan import Scan

_SAMPLES = 64  # of the shading along the longest side, which keep it to about half a megabyte
_MARGIN = 5  # voxels, over which the blur and the smoothing of the part's own surface reach


def expected_grey(result: Inspected, box: Box) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the expected grey values in a `box` of the uncropped scan, and those of a void's contrast.

    They are the nominal shape, or else the part with its voids filled in, under the scan's blur and shading.
    A scan that shows no air has none.
    """
    if not (scan := result.scan.uncropped).contrast:
        return None
    is_fine = (box[0].step or 1) == 1  # a coarser view does not show the blur
    outer, inner = grown(box, _MARGIN, scan.shape) if is_fine else (box, ())
    shares = result.comparison.shape[outer] if result.comparison else scan.part[outer]
    if is_fine:
        shares = Band(scan).blurred(shares if result.comparison else own_shares(shares))[inner]
    view = scan[box]
    contrast = view.gain * np.float32(scan.full_contrast * scan.noise)
    return view.background() - (1 - shares) * contrast, contrast


def shading_of(scan: Scan) -> Arrays:
    """Return what a result keeps of an uncropped `scan`'s blur and shading."""
    if not (scan.contrast and scan.background):
        return {}
    fields = {"metal": (scan.background.array - scan.air_level) / scan.contrast}
    fields |= {"gain": scan.gain.array} if scan.gain else {}
    step = scan.field_step
    while max(fields["metal"].shape) > _SAMPLES:
        fields, step = {name: cell_mean(one) for name, one in fields.items()}, 2 * step
    figures = np.array([step, scan.full_contrast, *scan.blur])
    return {name: one.astype(np.float16) for name, one in fields.items()} | {"figures": figures}


def with_shading(scan: Scan, kept: Arrays) -> Scan:
    """Return a loaded `scan` with the shading that was `kept`. One of format 3 gets an even grey."""
    if not (contrast := scan.contrast):
        return scan
    metal = kept.get("metal", np.ones((1, 1, 1))).astype(np.float32)
    step, void, *blur = kept.get("figures", (scan.field_step, contrast / scan.noise, *scan.blur))
    return replace(
        scan,
        background=scan.work.shared("metal", lambda: scan.air_level + contrast * metal),
        gain=scan.work.shared("gain", lambda: kept["gain"].astype(np.float32)) if "gain" in kept else None,
        field_step=int(step),
        void=float(void),
        blur=tuple(blur),
    )
