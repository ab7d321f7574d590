"""A folder of simulated scans with their masks."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from flawlight.io.outputs import OutputFolder
from flawlight.io.scans.tiff import write_tiff
from flawlight.io.tables import write_csv
from flawlight.simulate.phantom import Simulation


def write_dataset(simulations: Iterable[Simulation], folder: Path, force: bool) -> list[str]:
    """Write scans/NAME, masks/NAME (1 in a defect, else 0) and truth.csv.

    A part whose defects fill voxels only in part also gets occupancy/NAME, with the share of each voxel.

    Args:
        simulations: The parts, which are taken one at a time.
        folder: The folder to write.
        force: Whether to replace an earlier simulation there.

    Returns:
        The NAME of each part's files.

    Raises:
        InputError: If the folder cannot be written, or holds files that may not be replaced.
    """
    names, tables = [], []
    output = OutputFolder(folder, "simulation", ("scans", "masks", "truth.csv"), force, ("occupancy",))
    with output.writing() as staging:
        for number, simulation in enumerate(simulations, 1):
            names.append(f"part-{number:03}.tif")
            volumes = {"scans": simulation.scan.data, "masks": simulation.mask.astype(np.uint8)}
            if simulation.occupancy is not None:
                volumes["occupancy"] = simulation.occupancy
            for kind, data in volumes.items():
                (staging / kind).mkdir(exist_ok=True)
                write_tiff(staging / kind / names[-1], data, simulation.scan.spacing or (1, 1, 1))
            tables.append(simulation.defects.select(pl.lit(names[-1]).alias("scan"), pl.all()))
        truth = pl.concat(tables)
        # A small pore's volume is a few millionths of a cubic millimetre.
        write_csv(staging / "truth.csv", truth, float_precision=12 if "volume" in truth.columns else 6)
    return names
