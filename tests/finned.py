"""A saved result that has a defect, a designed space, thick metal and a thin wall."""

import numpy as np
import trimesh
from phantoms import ball, scanned

from flawlight import Inspection, Volume, VolumeDetector


def finned_block(folder):
    """Inspect a block with a pore, a cavity that its drawing has too, and a fin 3 voxels thick on top."""
    density, boxes = np.zeros((52, 48, 48)), []
    for box, value in (
        (np.s_[6:30, 6:42, 8:40], 1),
        (np.s_[30:46, 23:26, 12:36], 1),
        (np.s_[14:21, 12:19, 14:21], 0),
    ):
        density[box] = value
        ends = np.array([(span.start, span.stop) for span in box]).T[:, ::-1]
        boxes.append(trimesh.creation.box(bounds=0.1 * (ends - 0.5)))
    trimesh.boolean.difference([trimesh.boolean.union(boxes[:2]), boxes[2]]).export(folder / "block.stl")
    density[ball(density.shape, (18, 33, 30), 2.5)] = 0
    scan = Volume(scanned(density, 0.01), (0.1,) * 3)
    result = VolumeDetector(detector="contrast").inspect(scan, cad=folder / "block.stl")
    return Inspection.load(result.save(folder / "finned").parent)
