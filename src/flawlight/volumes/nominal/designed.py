"""Tell a scan's designed openings from its defects, by the best means that there is."""

import numpy as np

from flawlight.volumes.nominal.cavities import without_designed_cavities
from flawlight.volumes.nominal.design import Design, place, with_design
from flawlight.volumes.nominal.references import References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.scan.scan import Scan


def as_designed(
    scan: Scan, references: References, nominal: Nominal | None, start: np.ndarray | None = None
) -> tuple[Scan, Design | None]:
    """Return the scan without its designed openings, and where its nominal shape lies in it.

    Without a nominal shape, a cavity is designed if every reference has one of its size and form.
    """
    if not nominal:
        return without_designed_cavities(scan, references), None
    unit = 1.0
    if nominal.source == "references":
        unit = float(scan.spacing.max() / references.spacing_for(scan).max())
    design = place(nominal, scan, start, unit)
    return with_design(scan, design), design
