"""All that an inspection found, apart from the code that finds it, which needs torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.coverage import Coverage
from flawlight.volumes.verdicts.judging import Verdict
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.zones import PlacedRules


@dataclass(frozen=True, repr=False, eq=False)
class Inspected:
    """All that was found in one scan, before it has a folder or a report."""

    scan: Scan
    model: Model
    found: Reviewed
    """The calls and the uncalled candidates, after any decisions. Row k has the number k + 1."""
    coverage: Coverage
    judgement: Verdict | None = None
    """The outcome of each rule, if there were any."""
    basis: Basis = field(default_factory=Basis)
    backend: dict[str, Any] | None = None
    """What ran on a back end, if anything did."""
    design: Design | None = None
    """The nominal shape and where it lies, if there was one."""
    comparison: Comparison | None = None
    """How the part differs from that shape, if it is that part."""
    placed: PlacedRules | None = None
    artefacts: Sequence[dict[str, float]] = ()
    """The place of each call that was left out for being like those that inspectors had dismissed."""
    quality: dict[str, Any] | None = None
    """The scan's noise and sharpness, if it shows a surface. A saved result has them in its summary."""
