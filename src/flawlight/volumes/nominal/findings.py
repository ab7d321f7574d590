"""Find the places where a part has too little or too much material, and say what each one is."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

from flawlight.arrays.boxes import Box, corner, sides
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import dilated, eroded, label, near
from flawlight.arrays.surfaces import surface_net
from flawlight.io.meshes.mesh import unit
from flawlight.io.placement import Placement
from flawlight.stats.calling import CALL, FAINTEST
from flawlight.tiles.regions import Painter, Regions, as_runs, join_regions
from flawlight.tiles.store import Arrays, Store
from flawlight.tiles.visiting import Visit, visit_with_points
from flawlight.tiles.windows import absolute
from flawlight.tiles.work import TILE
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.nominal.deviation import LEAST_BLUR, POWDER
from flawlight.volumes.nominal.scatter import DEEPEST_DENT, Scatter, facing_of
from flawlight.volumes.nominal.skin import Skin
from flawlight.volumes.nominal.surface import Points, material_shares
from flawlight.volumes.scan.scan import Scan

MISSING, EXTRA = "missing material", "extra material"

_OUTLINE = 3.0  # standard deviations, out to which a finding is outlined
_TELLING = 8  # voxels must stray as far as a finding is said to: in a sharp corner, one or two always do
_THROUGH = 1.6  # times its score, if a finding cuts or blocks something: only a rough face's dents ever do
_FAINT = 4.8  # the score of a dimmed place, which makes it a finding only if it cuts or blocks something
_LARGEST_NECK = 500  # voxels that roughness might take from one joint
_SHELL = 3  # voxels around a finding, in which its surroundings are read
_LEAST_PIECE = 6  # voxels of those surroundings that count as a side
_WALLED = 0.4  # of powder's surroundings are the part: a plug as long as it is wide has 0.6
_PROBES = 4000  # points of a finding at which its depth is tried


@dataclass(frozen=True)
class Findings:
    """The missing or the extra material."""

    regions: Regions
    table: pl.DataFrame
    """Each one's `row` among the regions, `kind`, `probability`, `part` and signed greatest `deviation`. It
    goes `through` if it cuts, holes or blocks something, or lies loose."""

    @property
    def called(self) -> np.ndarray:
        """The rows of those that are likelier real than not."""
        return self.table.filter(pl.col("probability") >= CALL)["row"].to_numpy()

    @property
    def mask(self) -> Painter:
        """The voxels of those."""
        return self.regions.painted(np.isin(np.arange(len(self.regions)), self.called))


def stored_mask(store: Store, name: str, box: Box) -> np.ndarray:
    """Return the mask `name` that `Deviations` packed into the `store` for the tile at `box`."""
    return _unpacked(store[store.overlapping(box)[0]], name, box)


def _unpacked(tile: Arrays, name: str, box: Box) -> np.ndarray:
    packed = tile.get(name, np.zeros(1, np.uint8))
    return np.unpackbits(packed, count=sides(box).prod()).reshape(sides(box)).view(bool)


def find_findings(
    scan: Scan, design: Design, store: Store, scatter: Scatter, skin: Skin, shape: Voxelised, sign: int
) -> Findings:
    """Return the missing material, or the extra material and the trapped powder.

    Args:
        scan: The scan.
        design: The nominal shape, and where it lies.
        store: What `Deviations` gave for each tile.
        scatter: The surface's own scatter, which a finding must stand out from.
        skin: The real surface, with its deviation.
        shape: The nominal shape on the scan's voxels.
        sign: -1 for what is missing, and 1 for what is extra.
    """
    work, name = scan.work, "extra" if sign > 0 else "missing"
    outlined = work.by_tile(name, partial(_outlined, store, scatter, name, sign), scan.shape, TILE)
    regions = join_regions(work, outlined)
    pieces = np.concatenate([outlined[index]["highest"] for index in range(len(outlined))])
    owners = np.repeat(regions.labels.values - 1, _TELLING)
    scores = _highest(owners, pieces.ravel(), len(regions))[:, -1]
    rows = np.flatnonzero(scatter.probability(_THROUGH * scores) >= FAINTEST)
    figures, points, starts = visit_with_points(
        work, f"{name}-kinds", regions, rows, _SHELL + 4, scan, partial(_describe, shape, scatter, sign), 5
    )
    is_kept, is_powder, is_through, is_telling, parts = figures.T
    probability = scatter.probability(scores[rows] * np.where(is_telling, _THROUGH, 1)).round(3)
    places = np.split(scan.volume.placement.position(points), starts[1:-1])
    depths = [
        _greatest(one, int(part), design, skin, scan.spacing.max())
        for one, part in zip(places, parts, strict=False)
    ]
    table = pl.DataFrame(
        {
            "row": rows,
            "kind": pl.Series(
                np.where(is_powder, "trapped powder", EXTRA if sign > 0 else MISSING), dtype=pl.String
            ),
            "probability": probability,
            "part": parts.astype(int),
            "deviation": sign * np.array(depths, float),
            "through": is_through > 0,
        }
    )
    return Findings(regions, table.filter((is_kept > 0) & (probability >= FAINTEST)))


def _outlined(store: Store, scatter: Scatter, name: str, sign: int, box: Box) -> Arrays:
    """Return a tile's regions, and the highest scores in each."""
    if not (found := store[store.overlapping(box)[0]]):
        return as_runs(None, box) | {"highest": np.zeros((0, _TELLING))}
    scores = _unpacked(found, f"faintly {name}", box) * np.float32(_FAINT)
    scores[_unpacked(found, name, box)] = np.inf
    own = sign * found["deviations"] > 0
    strays = scatter.scores(*(found[key][own] for key in ("deviations", "facings", "least")))
    np.maximum.at(scores, tuple(found["voxels"][own].T), strays)
    mask = scores > _OUTLINE
    labels, boxes = label(mask)
    return as_runs(mask, box) | {"highest": _highest(labels[mask] - 1, scores[mask], len(boxes))}


def _highest(owners: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the `_TELLING` highest scores of each of `count` owners, with 0 for those that it lacks."""
    order, highest = np.lexsort((-scores, owners)), np.zeros((count, _TELLING))
    ranks = np.arange(len(order)) - owners[order].searchsorted(owners[order])
    kept = order[ranks < _TELLING]
    highest[owners[kept], ranks[ranks < _TELLING]] = scores[kept]
    return highest


def _describe(
    shape: Voxelised, scatter: Scatter, sign: int, finding: Visit
) -> tuple[list[float], np.ndarray]:
    """Return a region's figures and its outer voxels.

    The figures say whether it is a finding, is powder, goes through and does so clear of rough faces,
    and give its part.
    """
    mask, around, scan = finding.mask, finding.surroundings, finding.surroundings.scan
    if not mask.any():  # it is so large and thin that it fell between the voxels that were read
        return [1, 0, 1, 1, 1], corner(finding.box)[None]
    nominal = shape[absolute(finding.box, scan.roi)]
    is_meant, is_solid = nominal > 0.5, around.part & ~around.voids
    whole = dilated(mask, 2, within=mask | (is_meant != is_solid))
    # A sheet must be thickened to part what lies on its two sides, since voxels meet across their corners.
    thick = near(whole, 1.5)
    solids = _count_pieces(is_meant & is_solid, thick if sign < 0 else whole)
    airs = _count_pieces(~is_meant & ~is_solid, whole if sign < 0 else thick)
    parts_in_two = airs > 1 or (sign < 0 and solids > 1)
    core = eroded(mask)
    is_dim = sign > 0 and core.any() and np.median(material_shares(around)[core]) < POWDER[1]
    is_powder = is_dim and is_meant[dilated(mask, 2) & ~mask].mean() > _WALLED
    # Something light that is not walled in, and that was not taken for the part, is foam or tape.
    is_own = is_powder or around.part[mask].mean() > 0.5
    part = (
        np.bincount(scan.numbers[finding.box][near(mask, _SHELL)], minlength=2)[1:].argmax() + 1
        if scan.numbers
        else 1
    )
    edge = np.argwhere(mask & ~core)
    edge = edge[:: len(edge) // _PROBES + 1] * finding.step + corner(finding.box)
    is_lump = sign > 0 and is_own and core.any() and (solids, airs) != (1, 1)  # loose, bridging or filling
    is_through = parts_in_two or is_lump
    is_telling = is_through and _is_clear_of_rough_faces(mask, nominal, scatter, scan.volume.placement)
    figures = [sign < 0 or is_own or parts_in_two, is_powder, is_through, is_telling, part]
    return np.array(figures).tolist(), edge


def _is_clear_of_rough_faces(
    mask: np.ndarray, nominal: np.ndarray, scatter: Scatter, grid: Placement
) -> bool:
    """Return whether enough of a finding lies beyond the dents of the rougher faces around it.

    Where a strut meets down-skin, those dents alone can all but part the two.
    """
    if mask.sum() > _LARGEST_NECK:
        return True
    surface = Points.of(surface_net(smoothed(nominal, LEAST_BLUR) - 0.5), grid)
    reach = DEEPEST_DENT * (scatter.spreads[facing_of(surface.normals)] - scatter.spreads.min())
    is_beyond = (cdist(grid.position(np.argwhere(mask)), surface.places) > reach).all(axis=1)
    return bool(is_beyond.sum() >= _TELLING)


def _count_pieces(mask: np.ndarray, finding: np.ndarray) -> int:
    """Return in how many fair-sized pieces a mask touches a finding, going by what lies near that."""
    labels = label(mask & near(finding, _SHELL) & ~finding)[0]
    touching = np.unique(labels[near(finding, 1) & (labels > 0)])
    return int((np.bincount(labels.ravel())[touching] >= _LEAST_PIECE).sum())


def _greatest(places: np.ndarray, part: int, design: Design, skin: Skin, voxel: float) -> float:
    """Return the greatest distance from either surface to the other, around a finding's outermost voxels."""
    if not len(skin.mesh.faces):
        return float(np.linalg.norm(places - design.nearest(places, part)[0], axis=1).max())
    real = skin.mesh.vertices[skin.tree.query(places)[1]]
    # The blur rounds a sharp corner, which only a place beyond the finding has for its nearest.
    meant = design.nearest(np.r_[places, places + _SHELL * voxel * unit(places - real)], part)[0]
    to_real = np.linalg.norm(meant - skin.mesh.nearest(meant)[0], axis=1)
    return float(max(to_real.max(), np.linalg.norm(real - design.nearest(real, part)[0], axis=1).max()))
