"""Leave out of an inspection what will not be on the finished part: supports, plate and stock."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from flawlight.arrays.boxes import Box, between, corner, grown, sides
from flawlight.arrays.morphology import dilated
from flawlight.errors import InputError
from flawlight.io.meshes.mesh import Mesh
from flawlight.tiles.regions import Marked, store_mask
from flawlight.tiles.windows import Union
from flawlight.volumes.expected.roughness import ROUGHEST
from flawlight.volumes.nominal.design import Design, Voxelised
from flawlight.volumes.scan.bodies import number_parts, part_numbers
from flawlight.volumes.scan.gaps import Gap
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.zones import Placed, PlacedRules, zone_unit

_OF_A_FIXTURE = ("not in the part", "second material", "masked out")
_SOME = 0.01  # of the drawing's volume: a zone that only touches a face takes less


def with_spared(scan: Scan, design: Design | None, rules: PlacedRules | None) -> Scan:
    """Return a whole scan without the material in its ignored zones, and with its stock marked.

    Raises:
        InputError: If the finished shape does not lie within the drawing.
    """
    if not (rules and rules.left_out):
        return scan
    work = scan.work.about(rules.left_out, design and design.fingerprint).titled(
        "Leaving out supports and stock"
    )
    design = design if design and design.matches else None
    zones = [zone.for_part(number, scan, design) for zone in rules.ignored for number in part_numbers(scan)]
    if zones := [zone for zone in zones if np.isfinite(zone.box).any()]:  # the others could not be placed
        ignored = store_mask(work, "ignored", partial(_in_any, zones), scan.shape)
        gaps = [gap for gap in scan.gaps if gap.reason != "second body"]
        has_bodies, scan = len(gaps) < len(scan.gaps), replace(scan.without(ignored), spared=Union(ignored))
        scan = replace(scan, gaps=(*gaps, *_unplaced(scan, design, zones)))
        scan = number_parts(scan) if has_bodies else scan
    if design and rules.machined and rules.machined.mesh:
        (mesh, unit), nominal = rules.machined.mesh, design.nominal
        scale = (unit or zone_unit(mesh, design, scan.spacing.min()) or design.size) / design.size
        finished = replace(design, nominal=replace(nominal, mesh=Mesh.of(scale * mesh.vertices, mesh.faces)))
        _check_within(finished, design, scan.spacing.max())
        shapes = design.voxelised(scan), finished.voxelised(scan)
        stock = store_mask(work, "stock", partial(_stock, *shapes, scan.shape), scan.shape)
        spared = Union(stock, *(scan.spared.masks if scan.spared else ()))
        scan = replace(scan, work=work.under("with-stock"), stock=stock, spared=spared)
        if any(one.is_symmetric for one in design.alignments):
            scan = replace(scan, gaps=(*scan.gaps, _no_place(scan, "the stock")))
    return scan


def _check_within(finished: Design, design: Design, voxel: float) -> None:
    """Refuse a finished shape in another frame, by which the part itself would be left out as stock.

    It may stand out by a `voxel`, since two meshes cut one curved face into other triangles.
    """
    beyond = design.size * ((finished.nominal.mesh.ends - design.nominal.mesh.ends) * [[-1], [1]]).max(axis=0)
    if beyond.max() > voxel:
        raise InputError(
            f"in the rules, the machined shape stands {beyond.max():.3g} mm out of the drawing along "
            f"{'zyx'[beyond.argmax()]}; export both in one frame, and give the one with stock as --cad"
        )


def is_spared(gap: Gap, scan: Scan) -> bool:
    """Return whether a gap in a whole scan is about a fixture that lies in what was left out."""
    if not (scan.spared and gap.box and gap.reason in _OF_A_FIXTURE):
        return False
    middle = np.minimum(corner(gap.box) + sides(gap.box) // 2, np.subtract(scan.shape, 1))
    return bool(scan.spared[between(middle, middle + 1)].item())


def _in_any(zones: Sequence[Placed], box: Box) -> Marked:
    return np.logical_or.reduce([zone.bounded(box) for zone in zones])


def _stock(drawn: Voxelised, finished: Voxelised, shape: tuple[int, ...], box: Box) -> Marked:
    """Return what machining takes off, with the rough skin on it. A face that it leaves alone has none."""
    outer, inner = grown(box, int(ROUGHEST), shape)
    kept = finished[outer]
    return (dilated(drawn[outer] - kept > 0.5, int(ROUGHEST)) & (kept < 0.5))[inner]


def _unplaced(scan: Scan, design: Design | None, zones: Sequence[Placed]) -> list[Gap]:
    """Return a gap for each zone that leaves out some of a part which could lie in another pose."""
    gaps = []
    for zone in zones if design else ():
        assert design
        if zone.doubt:
            indices = (
                design.frames()[(zone.part or 1) - 1]
                .seen_from(scan.volume.placement)
                .position(design.filling)
            )
            places = zone.placement.position(indices)
            if ((places > zone.box[0]) & (places < zone.box[1])).all(axis=1).mean() > _SOME:
                gaps.append(_no_place(scan, f"the zone “{zone.name}”"))
    return gaps


def _no_place(scan: Scan, what: str) -> Gap:
    return Gap("ambiguous pose", scan.extent.voxels, detail=f"the place of {what} is not known")
