"""One inspection, from a prepared scan to its verdict."""

from flawlight.arrays.boxes import Box
from flawlight.backends.mixing import Mix
from flawlight.volumes.expected.expect import expect
from flawlight.volumes.explain.defects import explain
from flawlight.volumes.explain.indications import gathered
from flawlight.volumes.fit import adapted, fit
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.design import Design
from flawlight.volumes.propose.artefacts import with_artefacts_excused
from flawlight.volumes.propose.candidates import find_candidates
from flawlight.volumes.propose.maps import excess_for, score_scan
from flawlight.volumes.propose.on_backend import on_backend
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.quality import quality_in
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.sensitivity.limits import Sensitivity
from flawlight.volumes.verdicts.basis import Basis
from flawlight.volumes.verdicts.dimensions import on_datums
from flawlight.volumes.verdicts.features import faces_of
from flawlight.volumes.verdicts.gathering import coverage_of
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.reviewed import Reviewed
from flawlight.volumes.verdicts.sparing import with_spared
from flawlight.volumes.verdicts.zones import PlacedRules


def inspect(
    scan: Scan,
    model: Model | None,
    recipe: Recipe,
    rules: PlacedRules | None = None,
    mix: Mix | None = None,
    design: Design | None = None,
    roi: Box | None = None,
) -> Inspected:
    """Find, measure and judge the defects in a scan.

    Args:
        scan: From `prepare` and `as_designed`.
        model: What sound material looks like. Without one, it is learnt from this scan by the `recipe`.
        recipe: How to learn, if there is no model.
        rules: The limits for a verdict.
        mix: Which circuits to run on a back end.
        design: The nominal shape as it lies in the scan, if there is one.
        roi: The box to inspect, if not the whole scan.
    """
    basis, account = Basis.of(rules, scan.volume.placement), None
    if rules and design and design.has_frame:  # only now is the unit known of a drawing that states none
        faces_of(rules.rules, design.nominal.mesh, design.size)
    quality = quality_in(scan.voxels, scan.extent.blocks, scan.spacing.tolist()) if scan.air_in_view else None
    scan, comparison = expect(with_spared(scan, design, rules), design, roi, compared=True)
    if rules and comparison:
        comparison = on_datums(rules, comparison, scan)
    model = adapted(model, scan) if model else fit([scan], recipe, scan.work, hold_out=False)
    scorer = model.scorer(scan.work.device)
    calls = model.call(find_candidates(scan, scorer))
    if mix:
        calls, account = on_backend(scan, scorer, calls, model.call, mix)
    artefacts = () if model.differences else model.artefacts  # they would not look the same in such a scan
    calls, excused = with_artefacts_excused(scan, design, calls, artefacts)
    found = Reviewed.of(
        explain(scan, gathered(scan, calls, comparison), basis.directions(scan, design), comparison)
    )
    sensitivity = Sensitivity.of(scan, score_scan(scan, scorer), model.sigmas, excess_for(calls.least_score))
    scan = scan.without(scan.stock) if scan.stock else scan
    coverage = coverage_of(scan, model, found, sensitivity, comparison)
    verdict = judge(found, coverage, rules, comparison) if rules else None
    design = comparison.design if comparison else design
    return Inspected(
        scan, model, found, coverage, verdict, basis, account, design, comparison, rules, excused, quality
    )
