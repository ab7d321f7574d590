"""An inspector at work in a real browser: the queue, the keys, the limits, and a scan that moves."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from bracket import VOXEL
from playwright.sync_api import expect
from records import cube, reseal
from workbench import RULES, WHO, copied, decide, porous_bracket, serving

from flawlight import Inspection, VolumeDetector, open_volume
from flawlight.report import inspection
from flawlight.report.pdf import fontless
from flawlight.results.verification import verify


@pytest.fixture(scope="module", autouse=True)
def _no_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inspection, "inspection_page", lambda *_: "")
        yield


@pytest.fixture
def folder(tmp_path_factory, tmp_path):
    return copied(porous_bracket(tmp_path_factory.getbasetemp()), tmp_path)


def loaded(tabs, client):
    page = tabs(client)
    expect(page.locator("#details h2")).not_to_be_empty()
    page.evaluate("localStorage.name = 'A. Inspector'")
    return page


def test_each_item_asks_a_question_and_its_answers_end_the_review(folder, tabs):
    result = Inspection.load(folder)
    limit = f"{result.defects['diameter'][0]:.3f} mm"
    result.revise(RULES | {"max_diameter": limit, "forbidden": "crack", "crack_opening": "1 um"})
    with serving(folder) as client:
        page = loaded(tabs, client)
        question, items = page.locator("#question"), page.locator("#queue b")
        expect(page.locator("#outcome")).to_have_text("review")
        expect(question).to_contain_text("It takes a better scan")
        for text, answer, effect in (
            ("Is the part sound here, where the scan cannot show it?", "Yes", "stays review"),
            (f"Is this pore more than {limit} across?", "No, it meets", "is met. The verdict stays review"),
            ("Does the part meet the rule on forbidden kinds?", "Yes", "The verdict becomes accept"),
        ):
            expect(items.first).to_have_text(text)
            expect(question.locator("h2")).to_contain_text(text)
            expect(button := question.get_by_role("button", name=answer)).to_contain_text(effect)
            button.click()
            expect(page.locator("#decision [name=reason]")).to_be_focused()
            page.keyboard.type("Seen\n")
            expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("#queue")).to_contain_text("No question is open. The verdict is accept")
        page.close()


def test_the_selection_goes_on_and_the_keys_do_what_a_typist_expects(folder, tabs):
    result = Inspection.load(folder)
    result.decide("add", **WHO, kind="pore", place=(3.4, 3.4, 3.4), size=0.25).revise(
        RULES | {"max_count": 9}
    )
    with serving(folder) as client:
        page = loaded(tabs, client)
        chosen, dialog = page.locator("#details h2"), page.locator("dialog[open]")
        page.keyboard.press("j")
        expect(chosen).to_have_text("2. Pore")
        decide(page, "c", "Seen in the slices")
        expect(chosen).to_have_text("Gap 1: no data")  # and not the first, which was skipped
        page.keyboard.press("x")
        expect(page.locator("#decision [name=reason]")).to_have_value("")
        page.keyboard.press("Escape")

        page.get_by_role("tab", name="Defects").click()
        expect(page.locator("#show")).to_have_value("defect")  # the table has come
        page.locator("#show").press_sequentially("dec")
        expect(page.locator("#show")).to_have_value("decided")
        expect(page.locator("#defects tbody td").first).to_have_text("2")  # and so has that choice
        expect(dialog).to_have_count(0)
        page.fill("#width", "9000")
        page.keyboard.type("\nk")
        expect(page.locator("#width")).to_have_value("9000")
        expect(chosen).to_have_text("2. Pore, confirmed")

        page.keyboard.press("r")
        page.fill("#decision [name=reason]", "Flat")
        page.locator("#decision select").press_sequentially("cr\n")
        expect(chosen).to_have_text("2. Crack, reclassified")
        expect(dialog).to_have_count(0)

        for key in ["m", *["Shift+ArrowRight"] * 6, "m", "PageUp", "a"]:  # measure, and go to another slice
            page.keyboard.press(key)
        looked_at = [VOXEL * int(page.locator(f"#view-{axis} input").input_value()) for axis in "xyz"]
        page.fill("#decision [name=size]", "0.3 mm")
        page.fill("#decision [name=reason]", "Missed")
        page.keyboard.press("Enter")
        expect(dialog.locator(".problem")).to_contain_text("“0.3 mm” is not a number")
        page.fill("#decision [name=size]", "0,3")
        page.keyboard.press("Enter")
        expect(dialog).to_have_count(0)
        page.close()
    np.testing.assert_allclose(Inspection.load(folder).record[-1].place, looked_at, atol=1e-6)


def test_enter_tries_a_limit_and_an_earlier_revision_gives_its_limits_back(folder, tabs):
    with serving(folder) as client:
        page = loaded(tabs, client)
        verdict, reason = page.locator("#outcome"), page.locator("#rules [name=reason]")
        decide(page, "d", "A ring")
        page.keyboard.press("l")
        page.locator("#limits summary").first.click()
        page.get_by_label("limit on √area").fill("3")
        page.keyboard.press("Enter")
        expect(page.locator("#rules .problem")).to_contain_text("The limit on √area")
        assert "_" not in page.inner_text("#rules")
        page.get_by_label("limit on √area").fill("")
        page.get_by_label("limit on diameter").fill("0.9 mm")
        page.keyboard.press("Enter")
        expect(page.locator("#trial")).to_contain_text("These rules would give review")
        assert client.json("status")["revision"] == 2
        reason.press_sequentially("Issue B\n")
        expect(verdict).to_have_text("review")
        expect(page.locator("dialog[open]")).to_have_count(0)
        page.keyboard.press("l")
        expect(reason).to_have_value("")
        page.keyboard.press("Escape")

        page.get_by_role("tab", name="Record").click()
        page.get_by_role("link", name="Open revision 1").click()
        expect(page.locator("#earlier")).to_contain_text("This is revision 1")
        expect(verdict).to_have_text("reject")
        expect(page.locator("#details h2")).to_have_text("1. Pore")  # which has since been dismissed
        page.keyboard.press("c")
        expect(page.locator("#toast")).to_have_text("Only the latest revision can be changed.")
        page.get_by_role("button", name="Take these limits again").click()
        expect(page.locator("#trial")).to_contain_text("These rules would give reject")
        reason.press_sequentially("Back to issue A\n")
        expect(page.locator("#record li")).to_have_count(3)
        expect(page.locator("#earlier")).to_be_hidden()
        page.close()
    result = Inspection.load(folder)
    assert (result.rules.as_given(), len(result.decisions)) == (result.at(1).rules.as_given(), 1)


def test_a_scan_that_moves_is_asked_for_and_then_remembered(tmp_path, tabs):
    tifffile.imwrite(tmp_path / "scan.tif", cube("flawed"))
    scan = open_volume(tmp_path / "scan.tif", 0.02)
    folder = (
        VolumeDetector(detector="contrast").inspect(scan, rules={"max_count": 0}).save(tmp_path / "a").parent
    )
    with serving(folder) as client:
        page = loaded(tabs, client)
        expect(page.locator("#progress")).to_be_hidden()
        moved = (tmp_path / "scan.tif").rename(tmp_path / "elsewhere.tif")
        page.keyboard.press("ArrowUp")
        expect(page.locator("#lost")).to_contain_text("has been replaced or moved; say where it is now")
        assert "damaged" not in page.inner_text("body")
        page.get_by_text("Find the scan").click()
        page.keyboard.type(f"{moved}\n")
        expect(page.locator("#lost")).to_be_hidden()
        page.close()
    with serving(folder) as client:
        assert client.settled()["problem"] == ""
        assert "coarse" not in client.plane(0, 0, row_end=32, column_end=32)
    assert Inspection.load(folder).with_scan().has_scan
    assert not verify(folder).problems


def test_a_scan_that_is_written_over_is_not_shown_under_the_earlier_result(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", cube("flawed"))
    VolumeDetector(detector="contrast").inspect(open_volume(tmp_path / "scan.tif", 0.02)).save(tmp_path / "a")
    with serving(tmp_path / "a") as client:
        assert client.settled()["problem"] == ""
        tifffile.imwrite(tmp_path / "scan.tif", 0 * cube("flawed"))
        assert client.plane(0, 16, row_end=32, column_end=32)["grey"].any()
        assert "has been replaced" in client.json("status")["problem"]


def test_a_letter_with_no_font_is_warned_of_before_anything_is_signed(folder, tabs):
    if not fontless(name := "Inspector \U00010fb0"):
        pytest.skip("this computer has a font for Chorasmian")
    with serving(folder) as client:
        page = loaded(tabs, client)
        page.keyboard.press("s")
        page.fill("#signing [name=name]", name)
        page.keyboard.press("Enter")
        expect(page.locator("#signing .problem")).to_contain_text("No font on this computer")
        assert client.json("status")["revision"] == 1
        with pytest.warns(UserWarning, match="No font"), page.expect_download():
            page.keyboard.press("Enter")
        expect(page.locator("#outcome")).to_contain_text(f"signed by {name}")
        page.close()


def test_a_batch_marks_only_the_odd_part_keeps_its_order_and_follows_each_result(folder, tabs):
    batch = folder.parent / "batch"
    for number, porosity in enumerate([None, 0, 0, 0, 0, 0, 0.1, 4], 1):
        part = shutil.copytree(folder, batch / f"part {number}")
        summary = json.loads((part / "summary.json").read_text())
        if porosity is not None:
            (part / "summary.json").write_text(json.dumps(summary | {"porosity_percent": porosity}))
            reseal(part)
    with serving(batch) as client:
        page = tabs(client)
        names = page.locator("tbody a")
        expect(page.locator("tr:has(.outlier) a")).to_have_text(["part 8"])
        page.get_by_role("button", name="Porosity").click()
        expect(names.first).to_have_text("part 8")
        order = names.all_inner_texts()
        page.get_by_role("link", name="part 1").first.click()
        expect(page.locator("#details h2")).not_to_be_empty()
        page.go_back()
        expect(names).to_have_text(order)
        Inspection.load(batch / "part 1").revise({"max_diameter": "9 mm"})
        expect(page.locator("tr:has-text('part 1') td").nth(1)).to_have_text("review")
        page.close()
