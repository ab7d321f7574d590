"""One inspection, from a prepared scan to its verdict."""

from flawlight.backends.mixing import Mix
from flawlight.volumes.calls.artefacts import without_artefacts
from flawlight.volumes.calls.candidates import find_candidates
from flawlight.volumes.calls.on_backend import on_backend
from flawlight.volumes.fit import adapted, fit
from flawlight.volumes.measures.defects import measure
from flawlight.volumes.measures.findings import with_findings
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.comparison import compare
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.result import Inspection
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.coverage import coverage_of
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.zones import PlacedRules


def inspect(
    scan: Scan,
    model: Model | None,
    recipe: Recipe,
    rules: PlacedRules | None = None,
    mix: Mix | None = None,
    design: Design | None = None,
) -> Inspection:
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
    return Inspection(
        scan, model, defects, coverage, verdict, basis, account, design, comparison, rules, excused
    )
