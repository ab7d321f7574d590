"""Three slices through a defect, as small pictures with its outline."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from PIL import Image
from skimage.segmentation import find_boundaries

from flawlight.arrays.boxes import between
from flawlight.report.pictures import axis_name, image_uri

if TYPE_CHECKING:
    from flawlight.volumes.result import Inspection

MOST_UNCERTAIN = 0.25

_SIDE = 200  # pixels
_OUTLINE, _FAINT_OUTLINE = (230, 159, 0), (86, 180, 233)


def defect_slices(result: "Inspection", defect_id: int) -> list[dict[str, Any]]:
    """For each axis: the grey values, the uncertainty, the slice's place and a scale bar."""
    scan, points = result.scan.volume, result.found.boundaries[defect_id - 1]
    spacing, low, high = result.scan.spacing, points.min(axis=0), points.max(axis=0) + 1
    middle = (low + high - 1) // 2
    if (
        result.found.ids[between(middle, middle + 1)].item() != defect_id
    ):  # a bent one can miss its own middle
        middle = points[np.linalg.norm((points - middle) * spacing, axis=1).argmin()]
    reach = max(0.7 * ((high - low) * spacing).max(), 12 * spacing.min())
    margin = np.maximum(reach / spacing, 2)
    box = between(((low + high) / 2 - margin).clip(0), np.minimum((low + high) / 2 + margin, scan.shape))
    cuts = [(*box[:axis], slice(middle[axis], middle[axis] + 1), *box[axis + 1 :]) for axis in range(3)]
    greys = [result.scan.voxels[cut].squeeze(axis).astype(float) for axis, cut in enumerate(cuts)]
    darkest, brightest = min(map(np.min, greys)), max(map(np.max, greys))
    bar = max(
        step for step in np.array([1, 2, 5]) * 10.0 ** math.floor(math.log10(reach)) if step <= reach * 1.001
    )
    digits = max(-math.floor(math.log10(spacing.min())), 0)
    views, place = [], scan.placement.along_axes(scan.placement.position(middle))
    for axis, (cut, grey) in enumerate(zip(cuts, greys, strict=True)):
        size = np.maximum(np.round(grey.shape * np.delete(spacing, axis) * _SIDE / (2 * reach)), 1).astype(
            int
        )
        edge = find_boundaries(
            _enlarged(result.found.ids[cut].squeeze(axis) == defect_id, size), mode="outer"
        )
        shades = _enlarged((255 * (grey - darkest) / (brightest - darkest or 1)).astype(np.uint8), size)
        doubt = colormaps["magma"](
            result.found.probabilities[cut][1].squeeze(axis) / MOST_UNCERTAIN, bytes=True
        )[..., :3]
        views.append(
            {
                "grey": image_uri(np.where(edge[..., None], _OUTLINE, shades[..., None]), "PNG"),
                "doubt": image_uri(np.where(edge[..., None], _FAINT_OUTLINE, _enlarged(doubt, size)), "PNG"),
                "place": f"{axis_name(scan, axis)} = {place[axis]:.{digits}f}",
                "width": 100 * size[1] / _SIDE,
                "bar": bar,
                "bar_width": 100 * bar / (2 * reach),
            }
        )
    return views


def _enlarged(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(pixels).resize((int(size[1]), int(size[0])), Image.Resampling.NEAREST))
