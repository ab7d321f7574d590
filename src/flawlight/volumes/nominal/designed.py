"""Tell a scan's designed openings from its defects, by the best means that there is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flawlight.volumes.nominal.cavities import without_designed_cavities
from flawlight.volumes.nominal.design import Design, place, with_design
from flawlight.volumes.nominal.references import References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.scan.scan import Scan


def as_designed(
    scan: Scan,
    references: References,
    kept: Nominal | None,
    drawing: Nominal | None = None,
    start: np.ndarray | None = None,
    spare: Sequence[np.ndarray] = (),
) -> tuple[Scan, Design | None]:
    """Return the scan without its designed openings, and where its nominal shape lies in it.

    That shape is the `drawing`, or else the one that a model has `kept`. With neither, a cavity is designed
    if every reference has one of its size and form. `start` and `spare` are as for `place`.
    """
    if not (nominal := drawing or kept):
        return without_designed_cavities(scan, references), None
    unit = float(scan.spacing.max() / references.spacing_for(scan).max())
    design = place(nominal, scan, start, 1.0 if nominal.source == "drawing" else unit, spare)
    if kept and len(kept.seams):
        is_same = kept.checksum == nominal.checksum
        design = design.with_seams(replace(design, nominal=kept) if is_same else place(kept, scan, unit=unit))
    return with_design(scan, design), design
