"""The places where a part has too little or too much material, and what each one is."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from skimage.measure import euler_number

from flawlight.arrays.boxes import Box, corner, grown
from flawlight.arrays.morphology import dilated, eroded, near
from flawlight.io.meshes.mesh import unit
from flawlight.io.placement import Placement
from flawlight.tiles.regions import Marked, Regions, find_regions
from flawlight.tiles.visiting import Visit, visit_with_points
from flawlight.tiles.windows import absolute
from flawlight.volumes.expected.effects import (
    LAYER_SHIFT,
    MARGIN,
    WIDTH,
    Effect,
    effect_of_plug,
    effect_of_void,
    effect_table,
    sides_of,
)
from flawlight.volumes.expected.skin import Skin
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.nominal.surface import material_shares
from flawlight.volumes.scan.scan import Scan

MISSING, EXTRA = "missing material", "extra material"
SOLID = 0.8
"""The share of metal from which extra material is solid. Powder has 0.4 to 0.65."""
# So many voxels clearly beyond the band make a finding likely. A sharp corner has one or two.
_TELLING = 6
_SHELL = 3  # voxels around a flaw, in which its surroundings are read
_WALLED = 0.4  # of powder's surroundings are the part: a plug as long as it is wide has 0.6
_PROBES = 4000  # points of a finding at which its depth is tried


@dataclass(frozen=True)
class Findings:
    """The missing or the extra material."""

    regions: Regions
    table: pl.DataFrame
    """Each one's `row` among the regions, `shape_kind`, `probability`, signed greatest `deviation`, and any
    `excuse`. It goes `through` if it has an `effect`, or holes or bridges something, or lies loose."""


def find_findings(
    scan: Scan, design: Design, outlined: Any, clear: Any, skin: Skin, shape: Voxelised, kind: str
) -> Findings:
    """Return the missing material, or the extra material and the trapped powder.

    Args:
        scan: The scan.
        design: The nominal shape, and where it lies.
        outlined: Gives the voxels that are of this kind.
        clear: Gives those that are clearly beyond the expected band.
        skin: The real surface, with its deviation.
        shape: The nominal shape on the scan's voxels.
        kind: `MISSING` or `EXTRA`.
    """
    regions = find_regions(scan.work, kind, partial(_marked, outlined, clear), scan.shape)
    rows, sign = np.flatnonzero(regions.sizes >= 2 * _TELLING), 1 if kind == EXTRA else -1
    figures, points, starts = visit_with_points(
        scan.work,
        f"{kind}-kinds",
        regions,
        rows,
        MARGIN if sign > 0 else _SHELL + 4,
        scan,
        partial(_describe, shape, sign),
        4 + WIDTH,
    )
    is_foreign, is_powder, is_through, parts = figures[:, :4].T
    places = np.split(scan.volume.placement.position(points), starts[1:-1])
    depths = [
        _greatest(one, int(part), design, skin, scan.spacing.max())
        for one, part in zip(places, parts, strict=False)
    ]
    # A cut through a rough strut is faint, and so is a skin across a channel, but roughness does neither.
    chances = -np.expm1(-((regions.marked[rows] / _TELLING) ** 2))
    table = {
        "row": rows,
        "shape_kind": pl.Series(np.where(is_powder, "trapped powder", kind), dtype=pl.String),
        "probability": np.maximum(chances, is_through * ((chances > 0) | (sign < 0)) / 2).round(3),
        "deviation": sign * np.array(depths, float),
        "through": is_through > 0,
        "excuse": pl.Series(["mount" if one else None for one in is_foreign], dtype=pl.String),
    }
    return Findings(regions, pl.DataFrame(table).hstack(effect_table(figures[:, 4:], scan.volume.placement)))


def shifted_layers(scan: Scan, design: Design) -> list[Findings]:
    """Return a finding for each part's layer shift. Its outline is the part's skin at that height."""
    found = []
    for part, height, move in design.shifts:
        to_drawing = scan.volume.placement.seen_from(design.frames()[part - 1])
        regions = find_regions(
            scan.work, f"shift-{part}", partial(_ledge, scan, to_drawing, height), scan.shape
        )
        if len(regions):
            row = {"row": regions.sizes.argmax(), "shape_kind": EXTRA, "probability": 1.0, "deviation": move}
            table = pl.DataFrame([row | {"through": True, "effect": LAYER_SHIFT}])
            found.append(Findings(regions, table.with_columns(excuse=pl.lit(None, pl.String))))
    return found


def _ledge(scan: Scan, to_drawing: Placement, height: float, box: Box) -> Marked:
    outer, inner = grown(box, 1, scan.shape)
    slopes, part = to_drawing.steps[:, 0], scan.part[outer]
    heights = (
        sum(slope * index for slope, index in zip(slopes, np.ogrid[box], strict=True)) + to_drawing.origin[0]
    )
    return (part & ~eroded(part))[inner] & (np.abs(heights - height) <= np.linalg.norm(slopes))


def _marked(outlined: Any, clear: Any, box: Box) -> Marked:
    return outlined[box], clear[box]


def _describe(shape: Voxelised, sign: int, finding: Visit) -> tuple[list[float], np.ndarray]:
    """Return whether a region is foreign, is powder and goes through; its part and effect; and its edge."""
    mask, around, scan = finding.mask, finding.surroundings, finding.surroundings.scan
    if not mask.any():  # it is so large and thin that it fell between the voxels that were read
        return [0, 0, 1, 1, *Effect().numbers(np.zeros(3), 1)], corner(finding.box)[None]
    meant, is_solid = shape[absolute(finding.box, scan.roi)], around.part & ~around.voids
    # A sheet must be thickened to part what lies on its two sides, since voxels meet across their corners.
    thick, is_meant, core = near(mask, 1.5), meant > 0.5, eroded(mask)
    solid, air = is_meant & is_solid, ~is_meant & ~is_solid
    if sign < 0:
        effect, is_powder, is_own = effect_of_void(thick, solid, air, around), False, True
        # Near a wall's edge, the air on the two sides of a hole is one, but the hole is still a tunnel.
        is_through = effect.name or euler_number(around.part | (thick & is_meant)) > euler_number(around.part)
    else:
        shares = material_shares(around)
        is_dim = np.median(shares[core]) < SOLID if core.any() else False
        effect = effect_of_plug(mask, meant, np.maximum(shares, mask & is_dim))
        is_powder = bool(is_dim and is_meant[dilated(mask, 2) & ~mask].mean() > _WALLED)
        is_own = is_powder or around.part[mask].mean() > 1 / 4  # the rest of a thin spike is its blur
        is_through = effect.name or (
            is_own and core.any() and len(sides_of(thick, solid)) != 1
        )  # or is loose
    numbers = scan.numbers[finding.box][near(mask, _SHELL)] if scan.numbers else [1]
    part = np.bincount(numbers, minlength=2)[1:].argmax() + 1
    figures = [not (is_own or is_through), is_powder, bool(is_through), part]
    figures += effect.numbers(corner(finding.box), finding.step)
    edge = np.argwhere(mask & ~core)
    return np.array(figures).tolist(), edge[:: len(edge) // _PROBES + 1] * finding.step + corner(finding.box)


def _greatest(places: np.ndarray, part: int, design: Design, skin: Skin, voxel: float) -> float:
    """Return the greatest distance from either surface to the other, around a finding's outermost voxels."""
    if not len(skin.mesh.faces):
        return float(np.linalg.norm(places - design.nearest(places, part)[0], axis=1).max())
    real = skin.mesh.vertices[skin.tree.query(places)[1]]
    # The blur rounds a sharp corner, which only a place beyond the finding has for its nearest.
    meant = design.nearest(np.r_[places, places + _SHELL * voxel * unit(places - real)], part)[0]
    to_real = np.linalg.norm(meant - skin.mesh.nearest(meant)[0], axis=1)
    return float(max(to_real.max(), np.linalg.norm(real - design.nearest(real, part)[0], axis=1).max()))
