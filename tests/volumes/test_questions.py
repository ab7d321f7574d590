"""Every review ends in a verdict, and an inspector can rule only on what the scan leaves in doubt."""

import shutil

import bracket
import numpy as np
import pytest
from answering import answer_all, in_review
from phantoms import ball, post, scanned, sized, sphere
from skimage.transform import iradon, radon
from workbench import WHO, porous_bracket

from flawlight import InputError, Inspection, VolumeDetector
from flawlight.report import inspection
from flawlight.simulate import simulate_scan

CONTRAST = VolumeDetector(detector="contrast")
FLAT = {"features": {"side": {"at": ["1.6 mm", "0 mm", "0 mm"], "flatness": "9 mm"}}}


@pytest.fixture(scope="module", autouse=True)
def _no_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inspection, "inspection_page", lambda *_: "")
        yield


def two_blocks():
    density = np.zeros((36, 36, 90))
    density[4:32, 4:32, 4:32] = density[4:32, 4:32, 58:86] = 1
    for centre, radius in (((18, 18, 18), 4), ((12, 14, 70), 3), ((22, 22, 76), 1.2)):
        density[ball(density.shape, centre, radius)] = 0
    return CONTRAST.inspect(sized(scanned(density, 0.02)), parts=2)


def slipped():
    part, angles = (post(39.5, 39.5, 20, (10, 70)) - sphere(40, 34, 44, 4))[20:60], np.arange(90) * 2.0
    views = (np.c_[radon(one, angles[:45]), radon(np.roll(one, 3, 0), angles[45:])] for one in part)
    return CONTRAST.inspect(sized(scanned([iradon(one, angles) for one in views], blur=0.5)))


@pytest.fixture(scope="module")
def folders(tmp_path_factory, lenient):
    home = tmp_path_factory.mktemp("parts")
    bracket.drawing().export(home / "bracket.stl")
    lump = bracket.added(lambda places: bracket.ball(places, (-2, 12, 8), 4))
    results = {
        "simulated": lenient.inspect(simulate_scan("block", size=48, defects=10).scan),
        "two parts": two_blocks(),
        "slipped": slipped(),
        "lump": CONTRAST.inspect(bracket.scan(lump), cad=home / "bracket.stl"),
    }
    saved = {name: result.save(home / name).parent for name, result in results.items()}
    return saved | {"gap": porous_bracket(tmp_path_factory.getbasetemp()).folder}


@pytest.fixture
def loaded(folders, tmp_path):
    return lambda name, copy="copy": Inspection.load(shutil.copytree(folders[name], tmp_path / copy))


def test_twenty_parts_that_need_review_each_end_in_a_verdict(folders, loaded):
    verdicts, asked, actions = [], set(), set()
    for seed, name in enumerate([*folders] * 4):
        rng, result, more = np.random.default_rng(seed), loaded(name, str(seed)), {}
        if name == "simulated" and seed % 2:
            more = {"forbidden": "crack"}  # two of its voids are of a guessed kind
        if seed == 4:
            flatness = result.judge(FLAT).checks[0].value
            more = {"features": {"side": FLAT["features"]["side"] | {"flatness": f"{flatness:.6f} mm"}}}
        result, given = answer_all(in_review(result, rng, more), rng)
        assert given, (name, result.rules)
        assert (result.questions, result.verdict) in (([], "accept"), ([], "reject")), (name, result.rules)
        verdicts.append(result.verdict)
        asked |= {one for question, _ in given for one in (question.about, question.check.rule)}
        actions |= {answer.decision["action"] for _, answer in given}
    assert min(map(verdicts.count, ("accept", "reject"))) >= 3
    assert actions == {"confirm", "dismiss", "reclassify", "clear", "pass", "fail"}
    assert asked >= {"defect", "gap", "rule", "forbidden", "max_diameter", "max_count", "max_porosity"}
    assert asked >= {"shape", "flatness", "min_wall"}


@pytest.fixture
def near(loaded):
    """A part whose largest pore is just at its limit, and the answer that passes that pore."""
    result = loaded("two parts")
    result = result.revise({"max_diameter": f"{result.defects['diameter_high'][0] - 1e-4:.5f} mm"})
    (question,) = result.questions
    assert (result.verdict, question.number) == ("review", 1)
    assert f"Is this pore more than {question.check.limit} across?" == question.text
    return result, question.answers[1].decision


def test_no_ruling_passes_a_certain_breach(loaded):
    result = loaded("two parts").revise(
        {"max_diameter": "0.1 mm", "max_porosity": "0.1 %", "forbidden": "pore"}
    )
    assert {check.outcome for check in result.judgement.checks} == {"reject"}
    for at, check in enumerate(result.judgement.checks, 1):
        for defects in ([], check.numbers[:1]):
            with pytest.raises(InputError, match="be passed"):
                result.decide("pass", **WHO, check=at, defects=defects)
    assert result.latest().revision == 2


def test_a_pass_is_undone_and_lapses_with_its_limit(near):
    result, passing = near
    passed = result.decide(**passing, **WHO)
    assert (passed.verdict, passed.summary["rules"][0]["ruled"]) == ("accept", "met")
    assert Inspection.load(result.folder).verdict == "accept"
    tighter = passed.judge({"max_diameter": f"{result.defects['diameter_high'][0] - 2e-4:.5f} mm"})
    assert (tighter.outcome, tighter.checks[0].ruled) == ("review", None)
    undone = passed.decide("undo", **WHO, undoes=passed.revision)
    assert (undone.verdict, undone.questions) == ("review", result.questions)


def test_a_passed_defect_rejects_once_it_is_measured_over_the_limit(near):
    result, passing = near
    assert result.decide(**passing, **WHO).decide("confirm", **WHO, defects=[1], size=0.3).verdict == "reject"


def test_a_pass_of_a_whole_rule_lapses_when_its_figure_worsens(loaded):
    result = loaded("simulated")
    result = result.revise({"max_porosity": f"{1.01 * result.summary['porosity_percent']:.5f} %"})
    passed = result.decide("pass", **WHO, check=1)
    assert (result.verdict, passed.verdict) == ("review", "accept")
    worse = passed.decide("add", **WHO, kind="pore", place=(0.48, 0.48, 0.48), size=0.02)
    assert (worse.verdict, bool(worse.questions)) == ("review", True)
    assert worse.decide("undo", **WHO, undoes=worse.revision).verdict == "accept"


def test_a_failure_ends_with_the_defect_that_it_was_for(near):
    result, passing = near
    failed = result.decide(**passing | {"action": "fail"}, **WHO)
    assert (failed.verdict, "ruled that it is not met" in failed.summary["reasons"][0]) == ("reject", True)
    assert failed.decide("dismiss", **WHO, defects=[1]).verdict == "accept"


def test_a_failed_gap_is_asked_about_again_once_its_rule_has_changed(loaded):
    result = loaded("gap").revise({"forbidden": "inclusion"})
    (question,) = result.questions
    failed = result.decide(**question.answers[1].decision, **WHO)
    assert (failed.verdict, failed.questions) == ("reject", [])
    revised = failed.revise({"forbidden": "inclusion", "ignore_below": "0.1 mm"})
    assert (revised.verdict, [one.key for one in revised.questions]) == ("review", [question.key])


def test_an_earlier_revision_is_as_it_was(near):
    result, passing = near
    latest = result.decide(**passing, **WHO).revise({"max_count": 0}).decide("dismiss", **WHO, defects=[2])
    reloaded = Inspection.load(result.folder)
    assert reloaded.at(2).summary == result.summary != latest.summary
    assert [reloaded.at(number).verdict for number in (1, 3, 4)] == [None, "accept", "reject"]
    for number in (0, 6):
        with pytest.raises(InputError, match=f"no revision {number}"):
            reloaded.at(number)
