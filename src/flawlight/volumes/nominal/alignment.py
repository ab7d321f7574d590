"""Lay one part's surface on its nominal shape, and say whether that pose can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import Mesh, unit
from flawlight.io.placement import Placement
from flawlight.volumes.nominal.poses import apart, fitting_step, moved, pose_of
from flawlight.volumes.nominal.search import Target, dot, rough_poses
from flawlight.volumes.nominal.surface import Points

MATCHING = 0.6
"""A part is taken for its nominal shape if it has this share of that surface. A flaw takes far less."""

FACING = 0.5
"""The least cosine between the normals of two points that match."""

_BEYOND_DOUBT = 0.93  # a part that has less of the surface is tried as a mirror image too
_MOST_SHRINKAGE = 0.12  # a part that is further from its size is another part
_QUICK, _COMPARED, _FINAL = 1000, 8000, 20_000  # points
_DECISIVE = 4.0  # standard errors by which one pose must fit better than another
_ELSEWHERE = 6  # tolerances: a nearer rival is the same pose, turned about an axis that little holds
# This much of an offset must be unlike shrinkage, or the faces' own errors grow over threefold in both.
_DISTINCT = 1 / 3
_MOSTLY = 0.9  # of the supports that the best pose puts into their zone: a part on its side leaves half
_MIRROR = np.diag([1.0, 1, -1, 1])


@dataclass(frozen=True)
class Alignment:
    """Where a part lies in the frame of its nominal shape. Places are (z, y, x), in the table's unit."""

    fitted: np.ndarray
    """The 4x4 matrix from the table's places to the shape's. It takes out the part's even shrinkage too."""
    middle: np.ndarray
    """The middle of the part's surface, in the table's coordinates."""
    scatter: float
    """The standard deviation of the surface about the shape, where the two match."""
    offset: float
    """By how much the whole surface stands out."""
    share: float = 1.0
    """How much of the shape's surface in the scan's view the part has."""
    is_mirrored: bool = False
    is_ambiguous: bool = False
    """Whether it fits as well in a pose that puts some feature elsewhere."""
    is_symmetric: bool = False
    """Whether other poses give the very same shape, so that this one is as good as any."""
    on_datums: list[list[float]] | None = None
    """The `matrix`, if the part was laid on datums."""

    @property
    def scale(self) -> float:
        """The part's size over the shape's."""
        return 1 / float(np.cbrt(abs(np.linalg.det(self.fitted))))

    @property
    def matrix(self) -> np.ndarray:
        """The rigid motion from the table's places to the shape's: by the datums, or else the `best` one."""
        return self.best if self.on_datums is None else np.reshape(self.on_datums, (4, 4))

    @property
    def best(self) -> np.ndarray:
        """The rigid motion by which the whole surface fits best."""
        turn = self.fitted[:3, :3]
        return pose_of(turn * self.scale, self.middle, turn @ self.middle + self.fitted[:3, 3])

    def on_nominal(self, grid: Placement) -> Placement:
        """Return the map from a scan's voxels to the nominal shape's places, given the one to the table's."""
        return grid.seen_from(self.motion.inverse)

    @property
    def motion(self) -> Placement:
        """The `matrix` as a map, whose `position` takes the table's places to the shape's."""
        return as_placement(self.matrix)

    @property
    def matches(self) -> bool:
        """Whether the part has enough of the surface to be this shape, and is not its mirror image."""
        return self.share >= MATCHING and not self.is_mirrored


def as_placement(matrix: np.ndarray) -> Placement:
    """Return the map that a 4x4 matrix makes."""
    return Placement(matrix[:3, :3].T, matrix[:3, 3])


def align(
    target: Target,
    size: float,
    scanned: Points,
    grid: Placement,
    shape: tuple[int, ...],
    start: np.ndarray | None,
    spare: Sequence[np.ndarray] = (),
) -> Alignment:
    """Find where a scanned surface lies on a shape.

    Args:
        target: The shape.
        size: The length of the shape's unit, in the table's unit.
        scanned: Points of the part's surface in the table's coordinates, in random order.
        grid: Where the scan's voxels lie.
        shape: The scan's sides, in voxels.
        start: A rough pose. Of the poses that fit equally well, the nearest to it is taken.
        spare: Boxes in the shape's frame, as their two corners in the table's unit. Of the poses that fit
            equally well, those are preferred which put what is not the part into these.
    """
    shrink, grow = np.diag([1 / size] * 3 + [1]), np.diag([size] * 3 + [1])
    points, view = Points(scanned.places / size, scanned.normals), grid.seen_from(as_placement(grow))
    found = _align(
        target,
        points,
        view,
        shape,
        None if start is None else shrink @ start @ grow,
        [box / size for box in spare],
    )
    if found.share < _BEYOND_DOUBT:
        mirrored = _align(target, moved(_MIRROR, points), view.seen_from(as_placement(_MIRROR)), shape, None)
        found = replace(found, is_mirrored=mirrored.share > max(MATCHING, (1 + found.share) / 2))
    lengths = {name: size * getattr(found, name) for name in ("middle", "scatter", "offset")}
    return replace(found, fitted=grow @ found.fitted @ shrink, **lengths)


def _align(
    target: Target,
    scanned: Points,
    view: Placement,
    shape: tuple[int, ...],
    start: np.ndarray | None,
    spare: Sequence[np.ndarray] = (),
) -> Alignment:
    mesh, voxel, marks = target.mesh, float(view.spacing.max()), scanned.places[:64]
    reach = 3 * max(voxel, target.cell)
    poses = rough_poses(target, scanned, voxel, start)
    fits = [_fitted(mesh, scanned[:_QUICK], pose, reach, voxel, 5) for pose in poses]
    tolerance = max(3 * float(np.median([fit.scatter for fit in fits])), voxel)
    closeness = np.array([_closeness(mesh, scanned[:_COMPARED], fit, tolerance) for fit in fits])
    order = np.argsort(-closeness.sum(axis=1))
    leads = closeness[order[0]] - closeness[order]
    # One pose beats another only by whole points, and not by the last digits of a fit.
    is_beaten = leads.sum(axis=1) > _DECISIVE * np.sqrt(np.square(leads).sum(axis=1) + 1)
    order = order[~is_beaten]
    if len(spare):
        held = np.array([_held(scanned[:_COMPARED][closeness[k] == 0], fits[k], spare) for k in order])
        order = order[held >= _MOSTLY * held.max() - _COMPARED / 100]
    best, *rivals = (fits[index] for index in order)
    if start is not None:
        best, rivals = min([best, *rivals], key=lambda fit: float(apart(fit.fitted, start, marks))), []
    best = _fitted(mesh, scanned[:_FINAL], best.fitted, 2 * tolerance, voxel, 6)
    is_ambiguous = is_symmetric = False
    for rival in rivals:
        if not _is_same_shape(target, best, rival, tolerance):  # it may only be the best pose, roughly fitted
            rival = _fitted(mesh, scanned[:_COMPARED], rival.fitted, reach, voxel, 8)
            if is_ambiguous := not _is_same_shape(target, best, rival, tolerance):
                break
        is_symmetric |= bool(apart(rival.fitted, best.fitted, marks) > _ELSEWHERE * tolerance)
    share = _share_found(target, scanned, best, view, shape)
    return replace(
        best, share=share, is_ambiguous=is_ambiguous, is_symmetric=is_symmetric and not is_ambiguous
    )


def _held(points: Points, fit: Alignment, boxes: Sequence[np.ndarray]) -> int:
    """Return how many of the points a pose puts into any of the boxes."""
    places = moved(fit.fitted, points).places
    return int(np.any([((places > low) & (places < high)).all(axis=1) for low, high in boxes], axis=0).sum())


def gaps_to(mesh: Mesh, scanned: Points, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the points under a pose, the mesh's normals, and their heights. One that faces away has inf."""
    placed = moved(fitted, scanned)
    places, normals = mesh.nearest(placed.places)
    offsets = placed.places - places
    gaps = np.copysign(np.linalg.norm(offsets, axis=1), dot(offsets, normals))
    return placed.places, normals, np.where(dot(unit(placed.normals), normals) > FACING, gaps, np.inf)


def _fitted(
    mesh: Mesh, scanned: Points, pose: np.ndarray, reach: float, voxel: float, rounds: int
) -> Alignment:
    """Fit the pose, the shrinkage and the offset. Points beyond `reach`, which narrows, have no say."""
    fit = Alignment(pose, scanned.places.mean(axis=0), reach / 4, 0.0)
    matched = None
    for _ in range(rounds):
        places = moved(fit.fitted, scanned).places
        if not matched or np.abs(places - matched[0]).max() > voxel / 2:  # or else each keeps its face
            matched = gaps_to(mesh, scanned, fit.fitted)
        normals, gaps = matched[1], matched[2] + dot(places - matched[0], matched[1])
        if (is_near := np.abs(gaps - fit.offset) < reach).sum() < 20:
            break
        places, normals, gaps = places[is_near], normals[is_near], gaps[is_near]
        middle = places.mean(axis=0)
        radius = np.sqrt(places.var(axis=0).sum())
        swelling, ones = dot(places - middle, normals)[:, None] / radius, np.ones((len(gaps), 1))
        # On a ball or a block, an offset is all but the same as shrinkage, which then takes it all.
        alike = np.c_[swelling, normals]
        has_offset = np.mean((alike @ np.linalg.lstsq(alike, ones)[0] - 1) ** 2) > _DISTINCT**2
        offset = fit.offset * has_offset
        gaps, others = gaps - offset, (swelling, -ones * has_offset)
        step, (growth, rise) = fitting_step(places, normals, gaps, (1 - (gaps / reach) ** 2) ** 2, *others)
        scale = np.clip(fit.scale / (1 + growth / radius), 1 - _MOST_SHRINKAGE, 1 + _MOST_SHRINKAGE)
        fitted = step @ pose_of(np.eye(3) * fit.scale / scale, middle, middle) @ fit.fitted
        fit = Alignment(fitted, scanned.places[is_near].mean(axis=0), robust_sd(gaps), offset + rise)
        reach = max(min(5 * fit.scatter, reach), reach / 2, voxel / 2)
    return fit


def _closeness(mesh: Mesh, scanned: Points, fit: Alignment, tolerance: float) -> np.ndarray:
    """Return for each point 1 if it lies well within the tolerance of the mesh, and 0 if well beyond it."""
    return (1.5 - np.abs(gaps_to(mesh, scanned, fit.fitted)[2] - fit.offset) / tolerance).clip(0, 1)


def _is_same_shape(target: Target, one: Alignment, other: Alignment, tolerance: float) -> bool:
    """Return whether the motion between two poses lays the shape on itself."""
    places = moved(other.fitted @ np.linalg.inv(one.fitted), target.points[:_COMPARED]).places
    return bool(np.linalg.norm(places - target.mesh.nearest(places)[0], axis=1).max() < 1.5 * tolerance)


def _share_found(
    target: Target, scanned: Points, fit: Alignment, view: Placement, shape: tuple[int, ...]
) -> float:
    """Return the share of the shape's surface in the scan's view that has the part's surface beside it."""
    wanted = moved(np.linalg.inv(fit.fitted), target.points[:_COMPARED])
    indices = view.index(wanted.places)
    wanted = wanted[np.all((indices > 1) & (indices < np.subtract(shape, 2)), axis=1)]
    if not len(wanted):
        return 0.0
    tree = KDTree(scanned.places, balanced_tree=False)
    sparseness = 3 * np.median(tree.query(scanned.places[:200], 2)[0][:, 1])
    tolerance = 2 * view.spacing.max() + min(abs(fit.offset) + 3 * fit.scatter, target.mesh.size / 200)
    return float(
        np.isfinite(tree.query(wanted.places, distance_upper_bound=np.hypot(tolerance, sparseness))[0]).mean()
    )
