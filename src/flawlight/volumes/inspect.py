"""One inspection, from a prepared scan to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from flawlight.backends.mixing import Mix
from flawlight.volumes.explain.defects import measure
from flawlight.volumes.explain.findings import with_findings
from flawlight.volumes.fit import adapted, fit
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.comparison import Comparison, compare
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.propose.artefacts import without_artefacts
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.propose.on_backend import on_backend
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.coverage import Coverage, coverage_of
from flawlight.volumes.verdicts.judging import Verdict, judge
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


def inspect(
    scan: Scan,
    model: Model | None,
    recipe: Recipe,
    rules: PlacedRules | None = None,
    mix: Mix | None = None,
    design: Design | None = None,
) -> Inspected:
    """Find, measure and judge the defects in a scan.

    Args:
        scan: From `prepare` and `as_designed`.
        model: What sound material looks like. Without one, it is learnt from this scan by the `recipe`.
        recipe: How to learn, if there is no model.
        rules: The limits for a verdict.
        mix: Which circuits to run on a back end.
        design: The nominal shape as it lies in the scan, if there is one.
    """
    basis, account = Basis.of(rules.rules if rules else None, scan.volume.placement), None
    model = adapted(model, scan) if model else fit([scan], recipe, scan.work, hold_out=False)
    calls = model.call(find_candidates(scan, model.scorer(scan.work.device)))
    if mix:
        calls, account = on_backend(scan, model.scorer(scan.work.device), calls, model.call, mix)
    comparison = compare(scan, design) if design and design.matches else None
    artefacts = () if model.differences else model.artefacts  # they would not look the same in such a scan
    calls, excused = without_artefacts(scan, design, with_findings(scan, calls, comparison), artefacts)
    defects = Reviewed.of(measure(scan, calls, basis.load_axis, basis.build_axis, comparison))
    coverage = coverage_of(scan, model, defects, comparison)
    verdict = judge(defects, coverage, rules, comparison) if rules else None
    return Inspected(
        scan, model, defects, coverage, verdict, basis, account, design, comparison, rules, excused
    )
