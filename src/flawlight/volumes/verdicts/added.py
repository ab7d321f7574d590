"""A defect that an inspector has added: an ellipsoid of the size that they gave."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from flawlight.arrays.boxes import Box, between, corner, grown, sides
from flawlight.arrays.morphology import eroded
from flawlight.errors import InputError
from flawlight.tiles.regions import Painter
from flawlight.tiles.windows import absolute, overlap
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.decisions import Decision

_MOST_VOXELS = 1 << 24  # in the box around one, which is held in memory
_BESIDE = 3  # voxels: missing material lies outside the part, but no further from it than this
_FINEST = 0.1  # voxels: no ruler on the slices measures less
_SAMPLES = 32  # within a defect's depth, so that a deep one's is known to 3 %


@dataclass(frozen=True, eq=False)
class Added:
    """An added defect on the voxels of the inspected box."""

    centre: np.ndarray
    radii: np.ndarray
    """Along the array's axes, in voxels, as `centre` is."""
    box: Box
    points: np.ndarray
    """Its boundary voxels."""
    row: dict[str, Any]
    """Its measures, by the table's columns."""

    @staticmethod
    def of(decision: Decision, scan: Scan, load_axis: int, design: Design | None = None) -> "Added":
        """Lay a decision's defect on a scan. With a drawing, the load is along its axis of the same name.

        Raises:
            InputError: If it does not lie on an inspected part, or is too large.
        """
        assert decision.place and decision.size
        placement, place = scan.volume.placement, dict(zip("xyz", decision.place, strict=True))
        extents = dict(zip("xyz", np.broadcast_to(decision.size, 3).tolist(), strict=True))
        lengths = np.array([extents[name] for name in placement.names])
        centre, radii = placement.index(decision.place[::-1]), lengths / scan.spacing / 2
        where = "x {x:.4g}, y {y:.4g}, z {z:.4g}".format(**place)
        if not ((centre > -0.5) & (centre < np.array(scan.shape) - 0.5)).all():
            raise InputError(f"{where} lies outside what was inspected, so no defect can be added there")
        if (2 * radii + 1).prod() > _MOST_VOXELS:
            raise InputError(f"a size of {decision.size} {scan.volume.units} is too large for this scan")
        box = between(np.floor(centre - radii).clip(0), np.minimum(np.ceil(centre + radii) + 1, scan.shape))
        mask, around = _ellipsoid(centre, radii, box), grown(box, _BESIDE, scan.shape)[0]
        parts = (scan.numbers or scan.part)[around].astype(int)
        if not parts.any():
            raise InputError(f"{where} is not on the part, so no defect can be added there")
        points = (np.argwhere(mask & ~eroded(np.pad(mask, 1))[1:-1, 1:-1, 1:-1]) + corner(box)).astype(
            np.int32
        )
        depth = _depth(scan.uncropped, absolute(box, scan.roi), points + corner(scan.roi))
        part, load = int(np.bincount(parts[parts > 0]).argmax()), np.eye(3)[load_axis]
        if design and design.has_frame:
            load = design.direction(placement.names[load_axis], placement, part)
        sizes = {
            "volume": np.pi / 6 * lengths.prod(),
            "diameter": lengths.max(),
            "equivalent_diameter": np.cbrt(lengths.prod()),
            "sqrt_area": np.sqrt(np.pi / 4 * lengths.prod() * np.linalg.norm(load / lengths)),
        }
        row = {
            **place,
            **{name + end: float(size) for name, size in sizes.items() for end in ("", "_low", "_high")},
            **{f"extent_{name}": length for name, length in extents.items()},
            **dict.fromkeys(("tips", "own_doubt", "shared_doubt"), 0.0),
            "voxels": int(mask.sum()),
            "exposure": "open" if depth == 0 else "closed",
            "surface_distance": depth,
            "part": part,
            "source": "inspector",
        }
        return Added(centre, radii, box, points, row)

    def __getitem__(self, box: Box) -> np.ndarray:
        return _ellipsoid(self.centre, self.radii, box)


def check_size(decision: Decision, scan: Scan) -> None:
    """Refuse a `decision` whose size cannot have been measured in this `scan`, as one in the wrong unit.

    Raises:
        InputError: If the size is more than the scan's diagonal, or far less than a voxel.
    """
    if decision.size:
        longest, unit = np.max(decision.size), scan.volume.units
        diagonal, voxel = np.linalg.norm(scan.spacing * scan.shape), scan.spacing.min()
        if not _FINEST * voxel <= longest <= diagonal:
            raise InputError(
                f"a size of {longest:g} {unit} is too {'large' if longest > diagonal else 'small'} for this "
                f"scan, which is {diagonal:.3g} {unit} from corner to corner in steps of {voxel:.3g}"
            )


def flat_volumes(kind: str, length: float, voxel: float) -> dict[str, float]:
    """Return the columns of volume for an added defect of a flat `kind`, and none for any other kind.

    It is a lens that is `length` across. A crack is one `voxel` thick, and a lack of fusion a quarter of its
    length, give or take a factor of two. Since nobody has said how it lies, its area and its outline stay
    those of a ball, which are the worst that they can be.
    """
    if not (thickness := {"crack": voxel, "lack of fusion": length / 4}.get(kind)):
        return {}
    ends = {"_low": thickness / 2, "": thickness, "_high": thickness * 2}
    boxes = {end: length**2 * min(thick, length) for end, thick in ends.items()}
    columns = {f"volume{end}": np.pi / 6 * box for end, box in boxes.items()}
    return columns | {f"equivalent_diameter{end}": float(np.cbrt(box)) for end, box in boxes.items()}


def _ellipsoid(centre: np.ndarray, radii: np.ndarray, box: Box) -> np.ndarray:
    """Return the voxels of a box that are in an ellipsoid. However thin that is, it has one layer of them."""
    offsets = (np.abs(index - middle.round()) for index, middle in zip(np.ogrid[box], centre, strict=True))
    z, y, x = (offset / max(radius, 0.5) for offset, radius in zip(offsets, radii, strict=True))
    return z**2 + y**2 + x**2 <= 1


def _depth(scan: Scan, box: Box, points: np.ndarray) -> float | None:
    """Return the depth of some voxels in a box, by looking ever further for air. None if there is none."""
    tree, voxel = KDTree(points * scan.spacing), scan.spacing.min()
    for step in 2 ** np.arange(max(scan.shape).bit_length()):
        reach = _SAMPLES * int(step)
        around = tuple(slice(span.start, span.stop, step) for span in grown(box, reach, scan.shape)[0])
        part = scan.part[around]
        air = np.argwhere(~part & ~eroded(~part)) * step + corner(around)
        apart = tree.query(air * scan.spacing)[0].min(initial=np.inf)
        if apart <= reach * voxel:
            return float(max(apart - step * voxel, 0))
    return None


@dataclass(frozen=True)
class WithAdded(Painter):
    """Paints the added defects over the detector's. Where two overlap, the greater value stands."""

    added: tuple[tuple[Added, Any], ...]
    """Each one whose value is not zero, with that value."""

    def __getitem__(self, box: Box) -> np.ndarray:
        out, step = super().__getitem__(box), box[0].step or 1
        for defect, value in self.added:
            low = (-((corner(box) - corner(defect.box)) // step)).clip(0)
            high = np.minimum(-((corner(box) - corner(defect.box) - sides(defect.box)) // step), out.shape)
            if (low < high).all():
                within = out[between(low, high)]
                within[defect[absolute(between(low, high), box)] & (within < value)] = value
        return out

    def may_hold(self, box: Box) -> bool:
        """Return whether a detected or an added defect may lie in the `box`."""
        return super().may_hold(box) or any(overlap(box, defect.box) for defect, _ in self.added)
