import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from documents import drawn_on
from phantoms import scanned

from flawlight import InputError, Volume
from flawlight.io.scans.tiff import write_tiff
from flawlight.simulate import simulate_scan
from flawlight.volumes.verdicts.judging import judge
from flawlight.volumes.verdicts.rules import as_rules, read_rules
from flawlight.volumes.verdicts.zones import place_rules


@pytest.fixture(scope="module")
def block(detector):
    """A slab from x = 0.75 mm on.

    Cubes: 1 of side 0.8 mm at depth 0.5; 2 and 3 of side 0.4, 0.5 apart and deep. 4 is a plate.
    """
    density = np.ones((48, 48, 64))
    density[..., :8] = density[8:16, 8:16, 13:21] = density[30:34, 10:14, 40:44] = density[
        30:34, 10:14, 49:53
    ] = 0
    density[12, 30:37, 40:48] = 0
    result = detector.inspect(Volume(scanned(density, 0.01, 0), (0.1,) * 3))
    gaps = tuple(gap for gap in result.coverage.gaps if gap.reason != "unlike the references")
    return replace(result, coverage=replace(result.coverage, gaps=gaps))


def judged(result, rules):
    return judge(
        result.found, result.coverage, place_rules(result.scan.work, as_rules(rules), result.scan.volume)
    )


DEEP = {"box": {"x": ["3 mm", "6 mm"], "Z": ["2 mm", "4 mm"]}}


@pytest.mark.parametrize(
    ("rules", "outcome", "defects"),
    [
        ({"max_diameter": "1.2 mm"}, "reject", {1}),
        ({"max_diameter": "1380um"}, "review", {1}),
        ({"max_diameter": "16 voxels"}, "accept", set()),
        ({"max_equivalent_diameter": "0,9 mm"}, "reject", {1}),
        ({"max_sqrt_area": "0.6 mm"}, "reject", {1, 4}),
        ({"max_porosity": "0.4 %"}, "reject", {1, 2, 3, 4}),
        ({"max_porosity": "0.7%"}, "accept", set()),
        ({"max_porosity": "0.55 %", "ignore_below": "1.15 mm"}, "accept", set()),
        ({"max_local_porosity": "35 %", "window": "1 mm"}, "reject", {1}),
        ({"max_local_porosity": "65 %", "window": "1 mm"}, "accept", set()),
        ({"max_count": 1, "count_above": "0.9 mm"}, "reject", {1, 4}),
        ({"max_count": 2, "count_above": "0.9 mm"}, "accept", set()),
        ({"min_surface_distance": "0.8 mm"}, "reject", {1}),
        ({"min_surface_distance": "0.3 mm"}, "accept", set()),
        ({"forbidden": ["Inclusions", "lack_of_fusion"]}, "accept", set()),
        ({"forbidden": "pore"}, "reject", {1, 2, 3}),
        ({"zones": {"deep": DEEP | {"max_diameter": "1 mm"}}}, "accept", set()),
        ({"merge_within": "0.7 mm", "zones": {"deep": DEEP | {"max_diameter": "1 mm"}}}, "reject", {2, 3}),
        ({"merge_within": "0.3 mm", "zones": {"deep": DEEP | {"max_diameter": "1 mm"}}}, "accept", set()),
        ({"zones": {"skin": {"depth": "1 mm", "max_count": 0}}}, "reject", {1}),
        ({"zones": {"skin": {"depth": "0.4 mm", "max_count": 0}}}, "accept", set()),
        ({"zones": {"skin": {"depth": "1.6 mm", "max_porosity": "1.1 %"}}}, "reject", {1}),
        ({"zones": {"skin": {"depth": "1.6 mm", "max_porosity": "1.7 %"}}}, "accept", set()),
    ],
    ids=str,
)
def test_each_rule(block, rules, outcome, defects):
    verdict = judged(block, rules)
    assert (verdict.outcome, set(verdict.checks[0].defects)) == (outcome, defects)
    assert all(f"{min(defects)}" in reason.split("(defect")[1] for reason in verdict.reasons)


def test_a_mask_zone(block, tmp_path):
    np.save(tmp_path / "zone.npy", np.indices(block.scan.shape)[1] > 24)
    (tmp_path / "rules.toml").write_bytes(
        '[zones."=bore"]\r\nmask = "zone.npy"\r\nmax_diameter = "500 µm"'.encode("utf-8-sig")
    )
    verdict = judged(block, tmp_path / "rules.toml")
    assert (verdict.checks[0].defects, verdict.zones) == ([4], ["", "", "", "=bore"])


@pytest.mark.parametrize(
    ("zone", "cause"),
    [
        ({"box": {"y": ["2 mm", "2.6 mm"]}, "max_diameter": "0.05 mm"}, "below what this scan can show"),
        ({"box": {"y": ["4 mm", "9 mm"]}, "max_diameter": "1 mm"}, "beyond the scan"),
        ({"box": {"x": ["0 mm", "0.5 mm"]}, "max_diameter": "1 mm"}, "none of the zone's material"),
        ({"depth": "0.2 mm", "max_diameter": "1 mm"}, "within 2 voxels"),
    ],
)
def test_a_zone_that_the_scan_cannot_vouch_for_needs_review(block, zone, cause):
    verdict = judged(block, {"zones": {"it": zone}})
    assert (verdict.outcome, cause in verdict.reasons[0]) == ("review", True)


def with_candidates(result, rows, **columns):
    """The result with these rows of its table as its only candidates."""
    found = result.found
    table = found.table[rows].with_columns(**columns)
    return replace(
        result, found=replace(found, table=table, boundaries=found.boundaries.chosen(np.array(rows)))
    )


@pytest.mark.parametrize(
    "rules",
    [{"max_diameter": "0.5 mm"}, {"forbidden": "pore"}, {"max_count": 0}, {"min_surface_distance": "5 mm"}],
)
@pytest.mark.parametrize(
    ("count", "probability", "outcome"),
    [
        (1, 0.95, "reject"),
        (1, 0.6, "review"),
        (1, 0.45, "review"),
        (1, 0.39, "accept"),
        (10, 0.39, "review"),
        (3, 0.1, "accept"),
    ],
)
def test_doubtful_candidates_count_alone_and_together(block, rules, count, probability, outcome):
    doubtful = with_candidates(block, [1] * count, called=probability > 0.5, probability=probability)
    assert judged(doubtful, rules).outcome == outcome


@pytest.mark.parametrize(
    "rules",
    [
        {"max_diameter": "0.8 mm", "ignore_below": "1 mm"},
        {"max_porosity": "0.5 %", "ignore_below": "50 mm"},
        {"max_porosity": "0.1 %", "ignore_below": "1 mm"},
        {"max_count": 3, "ignore_below": "50 mm"},
        {"max_count": 3, "count_above": "0.5 mm", "ignore_below": "1 mm"},
        {"forbidden": "crack", "ignore_below": "50 mm"},
        {"ignore_below": "50 mm", "zones": {"skin": {"depth": "1 mm", "max_count": 0}}},
    ],
    ids=str,
)
def test_ignoring_what_would_break_a_rule_is_refused(block, rules):
    with pytest.raises(InputError, match="would hide defects"):
        judged(block, rules)


def test_missing_data_and_a_box_need_review(detector):
    scan, rules = simulate_scan(defects=0, seed=200).scan, {"max_diameter": "0.2 mm"}
    assert detector.inspect(scan, rules=rules).verdict == "accept"
    holed = replace(scan, valid=np.indices(scan.shape)[0] != 48)
    assert "no data" in detector.inspect(holed, rules=rules).judgement.reasons[0]
    assert (
        "beyond the inspected box" in detector.inspect(scan, rules=rules, roi=":70,:,:").judgement.doubts[0]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('max_diamter = "1 mm"', "max_diamter: is not a rule; did you mean max_diameter"),
        ('[zones.a]\ndepth = "1 mm"\nMax_Porosty = "1 %"', "did you mean max_porosity"),
        ("max_diameter = 0.3", "needs a number and a unit"),
        ("max_diameter = 0.3 mm", "straight quotes"),
        ('max_diameter = "1,200 um"', "decimals or thousands"),
        ('max_diameter = "1.500 um"', "decimals or thousands"),
        ('max_diameter = "-1 mm"', "negative"),
        ("max_porosity = 0.5", "percent sign"),
        ('max_local_porosity = "1 %"', "go together"),
        ('forbidden = ["holes"]', "lack of fusion"),
        ('[zones.a]\nmax_diameter = "1 mm"', "needs a box"),
        ('ignore_below = "1 mm"', "holds no rule"),
    ],
)
def test_a_bad_rule_is_named(tmp_path, text, cause):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_rules(tmp_path / "rules.toml")


def test_exit_codes_and_an_index_that_one_bad_file_does_not_stop(run, detector):
    detector.save("model")
    Path("rules.toml").write_text(
        'max_diameter = "0.15 mm"\n[zones."=top<b>"]\nbox.z = ["0 mm", "1 mm"]\nmax_count = 99'
    )
    for name, defects in (("=sound<b>", 0), ("flawed", 30)):
        write_tiff(Path(f"{name}.tif"), simulate_scan(defects=defects, seed=200).scan.data, (0.02,) * 3)
    np.save("unsized.npy", np.zeros((9, 9, 9)))
    common = "--model", "model", "--rules", "rules.toml"
    code, output, errors = run(
        "inspect", "unsized.npy", "=sound<b>.tif", "flawed.tif", "--out", "out", *common
    )
    assert (code, "voxel size is unknown" in errors, "Verdict: reject" in output) == (2, True, True)
    index = pl.read_csv("out/index.csv")
    assert (index["verdict"].to_list(), index["scan"][1]) == (
        ["error", "accept", "reject"],
        "./=sound<b>.tif",
    )
    assert set(pl.read_csv("out/flawed/defects.csv")["zones"].fill_null("")) == {"'=top<b>", ""}
    assert all(
        name not in Path("out", page).read_text()
        for page in ("index.html", "flawed/report.html")
        for name in ("sound<b>", "top<b>")
    )
    assert run("inspect", "flawed.tif", "--out", "one", *common)[0] == 3
    assert run("inspect", "=sound<b>.tif", "--out", "two", *common, "--voxel-size", "90um")[0] == 4
    assert json.loads(Path("one/summary.json").read_text())["model"]["sha256"] in Path("model").read_text(
        "latin-1"
    )


def test_the_report_in_a_browser(block, tmp_path, browser):
    report = replace(block, judgement=judged(block, {"max_diameter": "1.2 mm", "part": "</script><i>"})).save(
        tmp_path
    )
    problems, requests = [], []
    with browser.new_page() as page:
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert page.inner_text("h1").startswith("</script><i>")
        assert "Reject" in page.inner_text(".verdict")
        page.get_by_role("button", name="Depth").click()
        assert page.locator(".sortable tbody tr td:nth-child(9)").all_inner_texts() == [
            "0.500",
            "3.200",
            "3.200",
            "4.100",
        ]
        page.get_by_role("button", name="Depth").click()
        assert page.inner_text(".sortable tbody tr td:nth-child(9)") == "4.100"
        page.wait_for_selector("body.drawn")
        view = drawn_on(page.locator("#viewer canvas").first)
        page.locator("#viewer").press("ArrowLeft")
        assert (drawn_on(page.locator("#viewer canvas").first) != view).any()
        page.locator(".sortable a", has_text="4").click()
        assert page.locator(":target h3").inner_text().startswith("4. Crack")
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
