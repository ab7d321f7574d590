"""What the workbench and the reports show of one part, and that their figures are those of its summary."""

import json
import re
import shutil

import numpy as np
import pytest
from bracket import as_scan, ball, box, bracket, density, drawing
from documents import cut_face, drawn_on, pages_of
from playwright.sync_api import expect
from workbench import WHO, decide, serving

from flawlight import Inspection, VolumeDetector
from flawlight.report.pdf import pdf_bytes

RULES = {"max_diameter": "0.3 mm", "max_porosity": "1 %", "max_deviation": "0.15 mm", "max_count": 9}
FIGURES = {
    "Defects": "defects",
    "Largest void or inclusion": "largest_void_or_inclusion",
    "Greatest deviation": "greatest_deviation",
    "Porosity": "porosity_percent",
}


def flawed(p):
    """The bracket with a plug in its channel, a shallow dent around its edge, a lump, and two pores."""
    solid = np.min([bracket(p), box(p, -13, -5, -12, -4, -3, 3), ball(p, (-2, 14, 10), 5)], axis=0)
    dent = np.minimum(box(p, -17, -13.5, 8, 21, 7, 17), box(p, -17, -7, 17.5, 21, 7, 17))
    return np.max([solid, -dent, -ball(p, (-9, 3, -8), 2.8), -ball(p, (-9, 14, -7), 2)], axis=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    home = tmp_path_factory.mktemp("flawed")
    drawing().export(home / "bracket.stl")
    scan = as_scan(density(flawed))
    result = VolumeDetector(detector="contrast").inspect(scan, cad=home / "bracket.stl", rules=RULES)
    return result.save(home / "result").parent


def test_the_slices_pass_through_each_defect_and_the_plug_is_cut_open(saved, tabs):
    result = Inspection.load(saved)
    (plug,) = result.defects.filter(result.defects["cad_y"] < 0, effect="blockage")["id"]
    assert set(result.defects["kind"]) >= {"pore", "missing material", "extra material"}
    with serving(saved) as client:
        page = tabs(client)
        page.get_by_role("tab", name="Defects").click()
        for number in sorted(result.defects["id"], key=lambda one: one == plug):
            page.locator(f"[data-item='defect {number}']").click()
            expect(page.locator("#view-3d")).to_have_attribute("data-selected", str(number))
            at = [int(page.locator(f"#view-{axis} input").input_value()) for axis in "zyx"]
            own = result.labels == number
            assert own[*at]
            for axis, index in enumerate(at):
                areas = own.sum(axis=tuple({0, 1, 2} - {axis}))
                assert areas[index] >= 0.5 * areas.max(), (number, axis)

        expect(page.get_by_label("Cut open")).to_be_checked()
        expect(page.locator(".colour-bar")).to_contain_text("Deviation (mm)")
        for key in "4f++++":  # magnified, the view has the plug in its middle
            page.keyboard.press(key)
        view = page.locator("#view-3d canvas").first
        opened = drawn_on(view)
        page.get_by_label("Cut open").uncheck()
        middles = [one[len(one) // 2, one.shape[1] // 2] for one in (opened, drawn_on(view))]
        assert [red > blue + 30 for red, _, blue, _ in middles] == [True, False]
        assert cut_face(opened).sum() > 1000
        page.close()


def test_the_difference_is_blue_in_a_pore_that_the_expected_scan_lacks(saved, tabs):
    pore = Inspection.load(saved).defects.filter(kind="pore")["id"][0]
    with serving(saved) as client:
        page = tabs(client)
        page.get_by_role("tab", name="Defects").click()
        page.locator(f"[data-item='defect {pore}']").click()
        expect(page.locator("#view-3d")).to_have_attribute("data-selected", str(pore))
        page.keyboard.press("2")
        colours = {}
        for name in ("y", "expected", "difference"):
            level = page.locator("#view-y input").input_value()
            expect(page.locator(f"#view-{name}")).to_have_attribute("data-slice", level)
            picture = drawn_on(page.locator(f"#view-{name} canvas"))
            colours[name] = picture[len(picture) // 2, picture.shape[1] // 2]
        assert colours["expected"][0] > colours["y"][0] + 100
        assert colours["difference"][2] > colours["difference"][0] + 50
        page.close()


def test_the_workbench_the_report_and_the_pdf_give_the_summarys_figures(saved, tmp_path, tabs, browser):
    result = Inspection.load(shutil.copytree(saved, tmp_path / "result"))
    before = result.summary
    worst = result.defects.drop_nulls("deviation").sort(result.defects["deviation"].drop_nulls().abs())["id"][
        -1
    ]
    result = result.decide("dismiss", **WHO, defects=[worst])
    with serving(result.folder) as client:
        page = tabs(client)
        page.get_by_role("tab", name="Defects").click()
        page.locator("#defects tbody tr", has_text="pore").first.click()
        expect(page.locator("#details h2")).to_contain_text("Pore")
        decide(page, "d", *WHO.values())
        texts = [page.inner_text("#figures")]
        page.get_by_role("tab", name="Verdict").click()
        texts[0] += " " + page.inner_text("#verdict")
        page.close()
    with browser.new_page() as page:
        page.goto((result.folder / "report.html").as_uri())
        texts.append(page.inner_text("body"))
    texts.append(" ".join(pages_of(pdf_bytes(result.latest()))))

    summary = json.loads((result.folder / "summary.json").read_text(encoding="utf-8"))
    assert all(summary[key] < before[key] for key in FIGURES.values())
    for text in (" ".join(re.sub("[\u2068\u2069]", "", one).split()) for one in texts):
        for name, key in FIGURES.items():
            shown = re.findall(rf"\b{name}(?: is)? ([\d.]*\d)(?= (?:mm|%|[A-Z]))", text, re.IGNORECASE)
            assert shown, name
            assert [*map(float, shown)] == pytest.approx([summary[key]] * len(shown), abs=5.1e-4), name
        low, high = re.search(r"Porosity \S+ % \((\S+) to (\S+)\)", text).groups()
        assert [float(low), float(high)] == pytest.approx(summary["porosity_interval"], rel=5e-3)
        assert all(check["finding"] in text for check in summary["rules"])
        assert all(reason in text for reason in summary["reasons"])
        assert "leaving out what an inspector has dismissed" in text
