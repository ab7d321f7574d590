"""A nominal shape laid into one scan: once for each part, and on the scan's own voxels."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from flawlight.arrays.boxes import Box, between, corner, grown, sides
from flawlight.arrays.kernels.voxelise import voxelise
from flawlight.arrays.morphology import dilated
from flawlight.io.placement import Placement
from flawlight.tiles.regions import Marked, Painter, find_regions, store_mask
from flawlight.tiles.visiting import Visit, visit
from flawlight.tiles.work import Shared
from flawlight.volumes.nominal.alignment import Alignment, align, as_placement
from flawlight.volumes.nominal.layer_shift import find_layer_shift
from flawlight.volumes.nominal.poses import moved, pose_of
from flawlight.volumes.nominal.shape import UNITS, Nominal
from flawlight.volumes.nominal.surface import Points, Sample, sample_surface
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan

_FEWEST_POINTS = 200  # of a part's surface
# A part's radius over its drawing's. A fixture can add to it, and a scan of some of a part takes from it.
_WHOLE_SIZES, _CUT_SIZES = (0.5, 3.0), (0.02, 3.0)
_SHRINKAGE = 0.03  # printed and sintered parts are made to within this share of their size
_OFFSET = 0.15  # of the mean wall, on each face: walls that are 30 % off are not merely rough or shrunk
_OPENINGS = ("crack-like opening", "void-like opening")  # the comparison settles what these are
_IN_A_PAD = 0.25  # of what lies around a void is extra material: half is, if a pad only covers it
_FILLING = 1 << 16  # places in the box around a shape, which give a share of its volume to about a percent
_RIM = 2  # voxels of the shape may lie beyond the scan, since a skin so thick is not inspected in any case
_SKIN = 3  # voxels that the air of a designed opening may reach into the nominal shape, as rough skin
_LEAST_BODY = 0.5  # of a scan's smallest further body: a smaller body in the drawing cannot be that one
_TOUCHED = 1e-3  # of a voxel: more than rounding leaves, so that even the thinnest link joins two bodies


@dataclass(frozen=True)
class Voxelised:
    """Gives the share of each voxel in any box that lies inside a mesh."""

    triangles: Shared
    """In the indices of the voxels."""

    def __getitem__(self, box: Box) -> np.ndarray:
        if (step := box[0].step or 1) > 1:
            triangles = (self.triangles.array - corner(box).astype(np.float32)) / np.float32(step)
            return voxelise(triangles, np.zeros(3, int), sides(box))
        return voxelise(self.triangles.array, corner(box), corner(box) + sides(box))


@dataclass(frozen=True)
class Design:
    """A nominal shape, and where it lies in a scan."""

    nominal: Nominal
    size: float
    """The length of the nominal shape's unit, in the table's unit."""
    alignments: tuple[Alignment, ...]
    """One for each part, in the order of their numbers. There is none if no surface could be compared."""
    cells: int
    """How many points the scan's surface has."""
    problems: tuple[Gap, ...] = ()
    seams: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    """The places in the table's coordinates where the references have shown a faint seam."""
    sample: Sample | None = field(default=None, repr=False)
    """The points of the scan's surface that were aligned. A stored result keeps none."""

    @property
    def matches(self) -> bool:
        """Whether every part is the nominal shape, so that the two can be compared."""
        return bool(self.alignments) and all(one.matches for one in self.alignments)

    @property
    def has_frame(self) -> bool:
        """Whether the parts lie on a drawing, whose axes are then those of the build and of the load."""
        return self.nominal.source == "drawing" and self.matches

    def direction(self, axis: str, placement: Placement, part: int = 1) -> np.ndarray:
        """Return the unit vector, along the array's (z, y, x) axes, of the drawing's axis "x", "y" or "z"."""
        return placement.direction @ self.frames()[part - 1].direction["zyx".index(axis)]

    @cached_property
    def filling(self) -> np.ndarray:
        """Places that are spread evenly through the shape's material, in the mesh's own frame."""
        from scipy.stats import qmc  # slow to import, and a saved result does not need it

        low, high = self.nominal.mesh.ends
        places = low + (high - low) * qmc.Sobol(3, scramble=False).random(_FILLING)
        return places[self.nominal.mesh.windings(places) > 0]

    def out_of_view(self, scan: Scan, part: int = 1) -> tuple[np.ndarray, float]:
        """Return places of a part's shape that lie beyond the scan, and the share of its volume that does.

        The places are in the table's coordinates. What a reference scan did not show is left out.
        """
        frame, entire, limits = self.frames()[part - 1], scan.uncropped, self.nominal.limits
        to_scan, half = frame.seen_from(entire.volume.placement), np.divide(entire.shape, 2)

        def beyond(places: np.ndarray) -> np.ndarray:
            """Return by how many voxels each place lies beyond the scan."""
            was_shown = (places @ limits[:, :3].T + limits[:, 3] >= 0).all(axis=1)
            return (np.abs(to_scan.position(places) + 0.5 - half) - half).max(axis=1) * was_shown

        if beyond(self.nominal.mesh.vertices).max() <= _RIM:
            return np.zeros((0, 3)), 0.0
        places = np.r_[self.nominal.mesh.vertices, self.filling]
        return frame.position(places[beyond(places) > 0]), float(np.mean(beyond(self.filling) > 0))

    def nearest(self, places: np.ndarray, part: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest place on a part's nominal shape to each of the table's, and the normal there."""
        frame = self.frames()[part - 1]
        nearest, normals = self.nominal.mesh.nearest(frame.index(places))
        return frame.position(nearest), normals @ frame.direction

    def frames(self, fitted: bool = True) -> list[Placement]:
        """Return for each part the map from the mesh to the table, with or without the part's shrinkage."""
        grow = np.diag([self.size] * 3 + [1])
        matrices = (one.fitted if fitted else one.matrix for one in self.alignments)
        return [as_placement(np.linalg.inv(matrix) @ grow) for matrix in matrices]

    def voxelised(self, scan: Scan) -> Voxelised:
        """Return the shape on an uncropped scan's voxels, shrunk as each part is."""

        def triangles() -> np.ndarray:
            mesh, grid = self.nominal.mesh, scan.volume.placement
            corners = (frame.seen_from(grid).position(mesh.vertices) for frame in self.frames())
            return np.concatenate([one.astype(np.float32)[mesh.faces] for one in corners])

        return Voxelised(scan.work.about(self.fingerprint).shared("triangles", triangles))

    def with_seams(self, other: "Design") -> "Design":
        """Return this design with the seams of an `other` one's nominal shape, which may be the same."""
        if not (other.matches and len(seams := other.nominal.seams)):
            return self
        return replace(self, seams=np.concatenate([frame.position(seams) for frame in other.frames()]))

    @property
    def fingerprint(self) -> tuple[Any, ...]:
        """What tells this shape and pose from any other, for naming the work that depends on them."""
        return self.nominal.checksum, [one.fitted.tolist() for one in self.alignments]


def place(nominal: Nominal, scan: Scan, start: np.ndarray | None = None, unit: float = 1.0) -> Design:
    """Find where each part in a scan lies on a nominal shape.

    Args:
        nominal: The shape.
        scan: The whole scan.
        start: A rough 4x4 pose from the table's (z, y, x) to the shape's, or its 3x3 rotation alone.
        unit: The length of the shape's millimetre in the table's unit, if the table is in voxels.
    """
    sample = sample_surface(scan) if scan.contrast else None
    parts = [sample.points[sample.parts == number] for number in range(1, scan.parts + 1)] if sample else []
    if not sample or min(map(len, parts)) < _FEWEST_POINTS:
        return _unlike(Design(nominal, unit, (), 0), scan, "too little of a surface is in view")
    tried = []
    for size in _likely_sizes(nominal, scan, parts[0], unit):
        alignments: list[Alignment] = []
        for points in parts:
            scan.work.progress("Aligning", len(alignments), len(parts))
            pose = _whole_pose(start, points, size * nominal.target.points.places.mean(axis=0))
            alignments.append(align(nominal.target, size, points, scan.volume.placement, scan.shape, pose))
        scan.work.progress("Aligning", len(parts), len(parts))
        tried.append(Design(nominal, size, tuple(alignments), sample.cells, sample=sample))
        if tried[-1].matches:
            break
    if not tried:
        lengths = " x ".join(
            f"{one:.3g}" for one in np.diff(nominal.mesh.ends.T).ravel()[::-1] * (nominal.unit or 1)
        )
        far = (
            " mm, far from the part's size"
            if nominal.unit
            else ", far from the part's size in any usual unit"
        )
        return _unlike(Design(nominal, unit, (), 0), scan, f"the shape measures {lengths}{far}")
    design = max(tried, key=lambda one: min(part.share for part in one.alignments))
    return replace(design, problems=tuple(_problems(design, scan, parts)))


def _likely_sizes(nominal: Nominal, scan: Scan, points: Points, unit: float) -> list[float]:
    """Return the lengths that the shape's unit could have, likeliest first."""
    ratio = np.sqrt(points.places.var(axis=0).sum() / nominal.target.points.places.var(axis=0).sum())
    sizes = [unit * one for one in ([nominal.unit] if nominal.unit else UNITS.values())]
    if scan.extent.cut_faces.any():
        return [size for size in sizes if _CUT_SIZES[0] < ratio / size < _CUT_SIZES[1]]
    sizes.sort(key=lambda size: abs(np.log(ratio / size)))
    return [size for size in sizes if _WHOLE_SIZES[0] < ratio / size < _WHOLE_SIZES[1]]


def _whole_pose(start: np.ndarray | None, points: Points, middle: np.ndarray) -> np.ndarray | None:
    """Return the starting pose. A rotation alone puts the middle of the part on that of the shape."""
    return start if start is None or len(start) == 4 else pose_of(start, points.places.mean(axis=0), middle)


def _unlike(design: Design, scan: Scan, detail: str) -> Design:
    return replace(design, problems=(Gap("another shape", scan.extent.voxels, detail=detail),))


def _problems(design: Design, scan: Scan, parts: list[Points]) -> list[Gap]:
    gaps, voxels, name = [], scan.extent.voxels / scan.parts, design.nominal.name
    mesh = design.nominal.mesh
    wall = design.size * 2 * mesh.volumes.sum() / mesh.areas.sum()  # the mean thickness
    for number, one in enumerate(design.alignments, 1):
        which = f"part {number}" if scan.parts > 1 else "it"
        if one.is_mirrored:
            gaps.append(Gap("another shape", voxels, detail=f"{which} is a mirror image of {name}"))
        elif not one.matches:
            detail = f"{which} has only {100 * one.share:.0f} % of the surface of {name}"
            gaps.append(Gap("another shape", voxels, detail=detail))
        elif design.has_frame and (shift := _layer_shift(design, scan, number, parts[number - 1])):
            gaps.append(shift)
        elif abs(one.scale - 1) > _SHRINKAGE:
            detail = f"{which} is {100 * one.scale:.1f} % of the size of {name}"
            gaps.append(Gap("another shape", voxels, detail=detail))
        elif abs(one.offset) > _OFFSET * wall:
            detail = f"{which} has walls {2 * one.offset:+.2g} {scan.volume.units} from those of {name}"
            gaps.append(Gap("another shape", voxels, detail=detail))
        elif one.is_ambiguous:
            gaps.append(Gap("ambiguous pose", voxels, detail=which if scan.parts > 1 else ""))
        if design.matches and len((unseen := design.out_of_view(scan, number))[0]):
            volume = mesh.volumes.sum() * (design.size * one.scale) ** 3 / scan.spacing.prod()
            detail = f"about {max(100 * unseen[1], 1):.0f} % of {which} was not seen"
            gaps.append(Gap("out of view", float(unseen[1] * volume), detail=detail, part=number))
    return gaps


def _layer_shift(design: Design, scan: Scan, part: int, points: Points) -> Gap | None:
    """Return the gap for a part's layer shift, if it has one. Its box is that around the shifted layer."""
    one, size, voxel = design.alignments[part - 1], design.size, float(scan.spacing.max())
    places = moved(one.fitted, points).places / size
    laid = Points(places, moved(one.matrix, points).normals)
    if not (found := find_layer_shift(design.nominal.mesh, laid, voxel / size)):
        return None
    height, (_, y, x) = size * found[0], size * found[1]
    layer = scan.volume.placement.index(points.places[np.abs(size * places[:, 0] - height) <= voxel])
    box = between(layer.min(axis=0).clip(0), np.minimum(layer.max(axis=0) + 2, scan.shape))
    detail = (
        f"above z {height:.2f} mm on the drawing it is moved by {np.hypot(x, y):.2g} mm, "
        f"which is {x:+z.2f} along x and {y:+z.2f} along y"
    )
    area = abs(design.nominal.mesh.volumes.sum()) / np.ptp(design.nominal.mesh.ends[:, 0]) * size**2
    return Gap("layer shift", float(area * voxel / scan.spacing.prod()), box, detail)


def with_design(scan: Scan, design: Design) -> Scan:
    """Return the scan without the air that its nominal shape has too, however narrow or enclosed that is.

    A pore on the wall of such an opening stays in the part, to be called.
    """
    if not design.matches:
        return replace(scan, gaps=scan.gaps + design.problems)
    work = scan.work.about(design.fingerprint).titled("Laying the nominal shape on the scan")
    shape = design.voxelised(scan)
    voids = find_regions(work, "opened", partial(_designed_air, scan, shape), scan.shape)
    in_pads = visit(work, "pads", voids, np.arange(len(voids)), 4, scan, partial(_is_in_a_pad, shape), 1)
    opened = voids.painted(in_pads[:, 0] == 0)
    designed = _designed_bodies(replace(scan, work=work), shape)
    return replace(
        scan,
        work=work,
        part=store_mask(work, "part", partial(_less, scan.part, opened, 0, scan.shape), scan.shape),
        cavities=store_mask(
            work, "cavities", partial(_less, scan.cavities, opened, 1, scan.shape), scan.shape
        ),
        gaps=(
            *(gap for gap in scan.gaps if gap not in designed and gap.reason not in _OPENINGS),
            *design.problems,
        ),
    )


def _designed_bodies(scan: Scan, shape: Voxelised) -> list[Gap]:
    """Return the gaps for a scan's further bodies, if the shape has as many bodies that lie apart.

    They are counted on the voxels, since one solid may be drawn as several shells that overlap or touch.
    """
    further = [gap for gap in scan.gaps if gap.reason == "second body"]
    if not further:
        return []
    bodies = find_regions(scan.work, "bodies", partial(_touched, shape), scan.shape)
    is_large = bodies.sizes >= _LEAST_BODY * min(gap.voxels for gap in further)
    return further if scan.parts + len(further) <= is_large.sum() else []


def _touched(shape: Voxelised, box: Box) -> Marked:
    return shape[box] > _TOUCHED


def _designed_air(scan: Scan, shape: Voxelised, box: Box) -> Marked:
    outer, inner = grown(box, _SKIN, scan.shape)
    if not (scan.part.may_hold(outer) and scan.air.may_hold(box) and (voids := scan[outer].voids).any()):
        return None
    return dilated(voids & (shape[outer] < 0.5), _SKIN, within=voids)[inner]


def _less(mask: Painter, opened: Painter, margin: int, shape: tuple[int, ...], box: Box) -> Marked:
    outer, inner = grown(box, margin, shape)
    return mask[box] & ~dilated(opened[outer], margin)[inner] if mask.may_hold(box) else None


def _is_in_a_pad(shape: Voxelised, void: Visit) -> list[bool]:
    """Return whether a void in the nominal shape's air lies in extra material, and so is a defect in that."""
    around, shell = void.surroundings, dilated(void.mask, 4) & ~dilated(void.mask, 2)
    is_extra = around.part & ~around.voids & (shape[void.box] < 0.5)
    return [is_extra[shell].sum() > _IN_A_PAD * shell.sum()]
