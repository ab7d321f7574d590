"""What a model keeps of its reference scans besides the network."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawlight.arrays.boxes import Box
from flawlight.io.volume import Spacing
from flawlight.tiles.regions import Painter
from flawlight.volumes.nominal.cavities import enclosed_cavities
from flawlight.volumes.nominal.openings import find_openings
from flawlight.volumes.nominal.outline import Outline, pair_up
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.scan.traits import Traits, differences


@dataclass(frozen=True)
class Reference:
    """One reference scan, reduced to what is needed once its voxels are let go. Outlines are in its unit."""

    name: str
    voxels: int
    traits: Traits
    cavities: list[tuple[Box, Outline]]
    openings: list[Outline]

    @staticmethod
    def of(scan: Scan, truth: np.ndarray | Painter | None) -> "Reference":
        """Describe a scan. A cavity that `truth` marks is a defect, whatever the other scans hold."""
        enclosed, cavities = enclosed_cavities(scan, scan.spacing), []
        for row, outline in zip(enclosed.rows, enclosed.outlines, strict=True):
            box = enclosed.regions.box(row)
            if truth is None or not truth[box][enclosed.regions.labels[box] == row + 1].any():
                cavities.append((box, outline))
        openings = [outline for _, outline in find_openings(scan, scan.spacing)]
        return Reference(
            PurePath(scan.volume.name).name, scan.extent.voxels, Traits.of(scan), cavities, openings
        )


class References(BaseModel):
    """The reference scans' traits, and the features that all of them share.

    Features are in millimetres if `spacing` is known, and else in voxels.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    names: tuple[str, ...] = ()
    """Empty if the model learnt from the inspected scan."""
    traits: tuple[Traits, ...] = ()
    spacing: Spacing | None = None
    """The first scan's voxel size, if every scan had one."""
    cavities: tuple[Outline, ...] = ()
    openings: tuple[Outline, ...] = ()

    @staticmethod
    def shared_by(scans: list[Reference]) -> tuple["References", list[list[Box]]]:
        """Return what the scans have in common, and the boxes of the designed cavities in each."""
        traits = tuple(scan.traits for scan in scans)
        spacing = traits[0].spacing if all(one.spacing for one in traits) else None
        comparable = len({one.spacing is None for one in traits}) == 1 and len(set(traits)) > 1
        voxel, boxes = max(spacing or (1,)), []
        cavities = [outline for _, outline in scans[0].cavities] if comparable else []
        openings = scans[0].openings if comparable else []
        for scan in scans[1:]:
            cavities = [cavities[k] for k in pair_up(cavities, [one for _, one in scan.cavities], voxel)]
            openings = [openings[k] for k in pair_up(openings, scan.openings, voxel)]
        for scan in scans:
            boxes.append(
                [scan.cavities[k][0] for k in pair_up([one for _, one in scan.cavities], cavities, voxel)]
            )
        names = tuple(scan.name for scan in scans)
        return References(
            names=names, traits=traits, spacing=spacing, cavities=tuple(cavities), openings=tuple(openings)
        ), boxes

    @property
    def designed_cavities(self) -> tuple[Outline, ...]:
        """Those of two or more different scans. An older model kept a single scan's, which may be defects."""
        return self.cavities if len(set(self.traits)) > 1 else ()

    def spacing_for(self, scan: Scan) -> np.ndarray:
        """Return a scan's voxel size in the unit of the features."""
        return np.array((scan.volume.spacing or self.spacing) if self.spacing else (1, 1, 1), float)

    def differences(self, scan: Scan) -> list[str]:
        """Return a phrase for each way in which a scan is unlike the references."""
        return differences(Traits.of(scan), self.traits) if self.traits else []
