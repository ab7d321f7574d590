"""What a reader sees offline: the report, its wording, the PDF, a build's page and a batch's index."""

import base64
import io
import itertools
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import trimesh
from documents import cut_face, drawn_on, pages_of
from finned import finned_block
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from phantoms import ball, scanned
from PIL import Image
from pypdf import PdfReader

from flawlight import InputError, Inspection, Volume, VolumeDetector, wording
from flawlight.report import cards, tables
from flawlight.report.pdf import pdf_bytes, write_pdf
from flawlight.report.sensitivity import PALETTE
from flawlight.report.views import views_of
from flawlight.volumes.verdicts import words as rule_words
from flawlight.volumes.verdicts.rules import Rules, Zone

SHAPE, VOXEL, ORIGIN = (48, 56, 64), 0.02, -210.0
CONTRAST = VolumeDetector(detector="contrast")
PORES = list(zip(itertools.product((14, 33), (15, 40), (13, 26, 39, 51)), [4.2] * 8 + [1.8] * 8, strict=True))
"""The centre and the radius of each, in voxels. The large ones lie low."""
RULES = {
    "part": "Bracket 114",
    "max_diameter": "0.12 mm",
    "max_porosity": "5 %",
    "ignore_below": "0.11 mm",
    "merge_within": "30 um",
    "zones": {
        "top": {
            "box": {"z": ["-209.5 mm", "-209 mm"]},
            "max_count": 9,
            "count_above": "0.115 mm",
            "max_local_porosity": "60 %",
            "window": "0.4 mm",
        }
    },
}
MARKUP = '#panic("x") *a* _b_ $c$ @d <e> \\ "] // f'


def block(pores=PORES):
    density = np.zeros(SHAPE)
    density[4:44, 5:51, 4:60] = 1
    for centre, radius in pores:
        density[ball(SHAPE, centre, radius)] = 0
    return scanned(density, 0.01)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    scan = Volume(block(), (VOXEL,) * 3, name="bracket.tif", origin=(ORIGIN,) * 3)
    return CONTRAST.inspect(scan, rules=RULES).save(tmp_path_factory.mktemp("bracket")).parent


@pytest.fixture(scope="module")
def result(folder):
    return Inspection.load(folder)


@pytest.fixture(scope="module")
def reviewed(folder, tmp_path_factory):
    result = Inspection.load(shutil.copytree(folder, tmp_path_factory.mktemp("reviewed") / "moved"))
    result = result.decide("dismiss", "Zoë Петрова", MARKUP, defects=[2])
    result = result.decide("dismiss", "Zoë Петрова", "Clicked by mistake", defects=[3])
    result = result.decide("undo", "Zoë Петрова", "It is real", undoes=result.revision)
    place = np.array([20, 28, 24]) * VOXEL + ORIGIN
    result = result.decide("add", "Ngọc", "Seen in the slices", kind="crack", place=place, size=0.1)
    return result.decide("sign", "Ngọc")


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A stepped plate with a boss 4 voxels high that its drawing lacks. Its thinnest wall is 12 voxels."""
    density, boxes = np.zeros((44, 60, 64)), []
    for box in (np.s_[8:36, 8:24, 8:56], np.s_[8:20, 24:52, 8:56], np.s_[20:27, 24:32, 8:22]):
        density[box] = 1
        ends = np.array([(span.start, span.stop) for span in box]).T[:, ::-1]
        boxes.append(trimesh.creation.box(bounds=0.1 * (ends - 0.5)))
    trimesh.boolean.union(boxes).export(drawing := tmp_path_factory.mktemp("plate") / "plate.stl")
    density[36:40, 12:20, 40:48] = 1
    scan = Volume(scanned(density, 0.01), (0.1,) * 3)
    result = CONTRAST.inspect(scan, cad=drawing, rules={"max_deviation": "0.2 mm"})
    return Inspection.load(result.save(drawing.with_name("out")).parent)


@pytest.fixture
def opened(browser):
    """Open a page on a telephone's screen. Afterwards, check that it had no error and fetched nothing."""
    page, problems = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda one: one.is_navigation_request() or problems.append(one.url))

    def opened(path):
        page.goto(Path(path).absolute().as_uri())
        if page.locator("#scene").count():
            page.wait_for_selector("body.drawn")
        return page

    yield opened
    page.close()
    assert not problems


def parsed(folder, name="report.html"):
    return html.fromstring(Path(folder, name).read_text(encoding="utf-8"))


def text_of(element, path="//body"):
    words = (text for one in element.xpath(path) for text in one.xpath(".//text()[not(ancestor::script)]"))
    return " ".join(" ".join(words).split())


def picture_in(figure):
    uri = figure.xpath(".//*[local-name()='image']/@href")[0]
    return np.array(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def test_every_setting_is_shown_and_figures_that_differ_say_why(folder, result):
    text, porosity = text_of(parsed(folder)), result.summary["porosity_percent"]
    assert result.summary["rules"][1]["value"] < 0.95 * porosity
    for sentence in (
        "Defects under 0.11 mm across are left out.",
        "Defects within 30 um of each other are judged as one.",
        "Only those more than 0.115 mm across are counted.",
        "A window is a cube with a side of 0.4 mm.",
        "This is the material from z = -209.5 mm to -209 mm.",
        f"Porosity {porosity:#.3g} %",
        f"Those that are large enough to count fill {result.summary['rules'][1]['value']:#.3g} %",
        "Defects 16",
        "The count of voids and inclusions that are large enough is 0",
    ):
        assert sentence in text


def test_every_key_of_the_rules_has_words(result):
    given = {
        name: "0.3 mm" for name in Zone.model_fields if name not in ("box", "mask", "mesh", "frame", "ignore")
    }
    given |= {
        "max_porosity": "1 %",
        "max_local_porosity": "2 %",
        "max_count": 4,
        "forbidden": ["crack", "pore"],
    }
    given |= {"depth": "0.27 mm", "ignore_below": "0.01 mm", "window": "0.5 mm", "merge_within": "0.02 mm"}
    given |= {"crack_opening": "25 um", "stress_range": "300 MPa"}
    given |= {"min_fatigue_limit": "250 MPa", "max_stress_intensity": "9 MPa √m"}
    verdict = result.judge(Rules(hardness="350 HV", zones={"skin": given}))
    (zone,) = tables.rule_section(result.summary | verdict.summary()).blocks
    text = " ".join([zone.note, *(f"{rule.text} {rule.note}" for _, rule, _ in zone.items)])
    assert len({rule.text for _, rule, _ in zone.items}) == len(Zone(**given).names) == 12
    assert all(one in text for one in ("0.27 mm", "0.01 mm", "0.5 mm", "0.02 mm", "crack or pore", "along z"))
    assert "a crack that is open by 25 um" in text
    assert "_" not in text + " ".join(verdict.reasons)


@pytest.mark.parametrize(
    ("rules", "sentence"),
    [
        (
            {"forbidden": "pore"},
            r"No pore is allowed\. The scan shows 16 such defects \(defects .* and 11 more\)\.",
        ),
        (
            {"max_local_porosity": "9 %", "window": "0.2 mm"},
            r".* of the worst window around x -20\d\.\d\d, y -209\.\d\d, z -209\.\d\d \(defect \d\)\.",
        ),
        (
            {"max_count": 15},
            r".* defects may be at most 15\. The count of voids and inclusions is 16 \(.*",
        ),
        (
            {"max_sqrt_area": "1 mm", "load_axis": "x"},
            r"No defect .*\. That could not be measured: the areas were measured with load_axis = z; .*",
        ),
        (
            {"zones": {"it": {"frame": "part", "depth": "1 mm", "max_count": 0}}},
            r"Zone “it”: .* is 16 \(defects .*\)\. However, the zone is in the part's frame, .*",
        ),
        (
            {"min_wall": "1 mm"},
            r"No wall may be thinner than 1 mm\. That could not be measured: it needs --cad.*",
        ),
        (
            {"zones": {"a: b": {"depth": "1 mm", "min_surface_distance": "0.15 mm"}}},
            r"Zone “a: b”: No defect may lie less than .* The shallowest lies 0\.\d+ mm below it \(.*",
        ),
    ],
)
def test_reasons_are_plain_sentences(result, rules, sentence):
    assert re.fullmatch(sentence, result.judge(rules).reasons[-1])


@pytest.mark.parametrize(
    ("end", "sentence"),
    [
        (
            "high",
            r".* or inclusion is 0\.1\d\d mm across, but 0\.1\d\d mm is possible \(defects? .*\)\.",
        ),
        ("low", r".* mm across \(.*\), but that is uncertain, and the true figure may be 0\.1\d\d mm\."),
    ],
)
def test_a_limit_within_a_sizes_interval_says_what_is_in_doubt(result, end, sentence):
    limit = (result.defects["diameter"].max() + result.defects[f"diameter_{end}"].max()) / 2
    assert re.fullmatch(sentence, result.judge({"max_diameter": f"{limit} mm"}).reasons[-1])


def test_a_cloud_is_put_into_words(result):
    assert rule_words.requirement({"rule": "forbidden", "limit": "crack, cloud"}) == (
        "No crack or cloud of fine pores is allowed."
    )
    row = result.found.table.row(0, named=True) | {"kind": "cloud", "volume": 0.25}
    assert cards.defect_heading(row, 1) == "1. Cloud of fine pores"
    assert ("Void in it", "0.250 mm³") in cards.defect_facts(row, wording.Numbers.of(result.summary))


def test_both_reports_give_the_sensitivity_and_count_what_was_excused(tmp_path):
    result = finned_block(tmp_path)
    page, seen = parsed(result.folder), result.summary["sensitivity"]
    assert result.indications["status"].to_list() == ["defect", "designed"]
    for text in (text_of(page), " ".join(pages_of(pdf_bytes(result)))):
        assert "The detector excused 1 indication (designed 1)" in text
        assert "Defects 1 " in text
        assert (
            f"thick metal, this scan would show a pore {seen['thick']['smallest_pore']:.3f} mm across" in text
        )
        assert f"open by {seen['thin']['tightest_crack']:.3f} mm, but no cloud" in text
        assert re.search(rf"Tightest crack( \S+ mm)* {np.nanmax(result.sensitivity.crack):.3f} mm", text)
    side = picture_in(page.xpath("//*[@id='sensitivity']//figure")[2])
    is_thick = (side == PALETTE[1]).all(axis=2)[side[..., 3].any(axis=1)].any(axis=1)
    assert (is_thick[0], is_thick[-3]) == (False, True)  # the fin is on top, and the block below


def test_all_that_break_a_rule_are_named_or_counted(folder):
    page = parsed(folder)
    assert re.search(
        r"\(defects \d, \d, \d, \d, \d and 3 more\)", text_of(page, "//*[contains(@class, 'verdict')]")
    )
    assert re.search(r"and 3 more\)\. See( \d ,?){4} \d", text_of(page, "//*[@id='rules']"))
    assert sorted(page.xpath("//*[@class='card']/@id")[:8]) == [f"defect-{number}" for number in range(1, 9)]


def test_places_far_from_the_origin_are_given_to_the_voxel(folder, result):
    for row in result.defects.head(12).iter_rows(named=True):
        centre = min(
            (one for one, _ in PORES),
            key=lambda at: np.abs(np.array(at) * VOXEL + ORIGIN - [row[axis] for axis in "zyx"]).sum(),
        )
        captions = parsed(folder).xpath(f"//*[@id='defect-{row['id']}']//figcaption/text()")[:3]
        shown = [float(caption.split()[2]) for caption in sorted(captions, reverse=True)]
        np.testing.assert_allclose(shown, np.array(centre) * VOXEL + ORIGIN, atol=1.01 * VOXEL, rtol=0)
    ticks = parsed(folder).xpath(
        "//*[@id='where']/div[@class='plots'][1]/figure[1]//*[local-name()='g']/*/text()"
    )
    assert {"-209.5", "-209.0"} <= set(ticks)


@given(st.floats(-1e4, 1e4), st.floats(1e-4, 10))
def test_a_written_place_is_within_half_a_voxel(place, voxel):
    assert abs(float(wording.Numbers("mm", voxel).place(place)) - place) <= 0.501 * voxel


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_z_is_up_however_the_array_lies(order, signs):
    direction = np.eye(3)[order] * np.array(signs)[:, None]
    volume = Volume(np.zeros((3, 4, 5)), (1.0, 2.0, 3.0), direction=tuple(map(tuple, direction.tolist())))
    places = dict(zip("zyx", np.tensordot(direction.T * (1, 2, 3), np.indices(volume.shape), 1), strict=True))
    for view, (right, up) in zip(views_of(volume), ("xy", "xz", "yz"), strict=True):
        assert (view.name(view.right), view.name(view.up)) == (right, up)
        assert (np.diff(view.upright(places[right].take(0, view.along)), axis=1) > 0).all()
        assert (np.diff(view.upright(places[up].take(0, view.along)), axis=0) < 0).all()


def test_maps_slices_and_sections_have_z_up_and_name_their_axes(plate):
    page = parsed(plate.folder)
    maps, sections = (page.xpath(f"//*[@id='{name}']/div[@class='plots']") for name in ("where", "shape"))
    for side in (maps[0][2], sections[-1][2]):
        filled = (picture_in(side)[..., 3] > 0).sum(axis=1)
        assert filled[filled > 0][0] < filled[filled > 0][-2] / 2  # the boss is on top, and the base below
        assert {"y (mm)", "z (mm)"} <= set(side.xpath(".//text()"))
    (side,) = page.xpath("//*[@id='defect-1']//figure[starts-with(figcaption, 'x =')]")
    assert side.xpath("figcaption/text()")[0].endswith("y → z ↑")
    assert picture_in(side)[0].mean() + 100 < picture_in(side)[-1].mean()  # air above, and metal below


def test_the_shape_is_shown_in_a_small_page(plate, opened):
    page = opened(plate.folder / "report.html")
    assert (plate.folder / "report.html").stat().st_size < 400_000
    thinnest = re.search(r"The thinnest walls are A, (\S+)\smm", page.inner_text("#shape"))
    assert float(thinnest[1]) == pytest.approx(1.2, abs=0.1)
    assert page.locator("#shape path[stroke-dasharray]").count() == 2  # the boss is above it all
    assert page.locator("#defect-1 path[stroke-dasharray]").count() >= 2

    def surface():
        return drawn_on(page.locator("#viewer canvas").first)

    page.get_by_label("Cut open").uncheck()
    first = surface()
    part, red = (np.nonzero(one)[0] for one in (first[..., 3], first[..., 0] > first[..., 2] + 60))
    assert 0.005 < len(red) / len(part) < 0.1
    assert np.median(red) < np.quantile(part, 0.4)  # the boss
    page.locator("#viewer").press("ArrowLeft")
    turned = surface()
    page.get_by_label("Cut open").check()
    assert (turned != first).any()
    assert cut_face(surface()).sum() > 1000 > cut_face(turned).sum()


def test_any_defect_can_be_found(folder, result, opened):
    page, row = opened(folder / "report.html"), result.defects.row(15, named=True)
    page.locator("#list").get_by_role("link", name="4", exact=True).click()
    assert page.inner_text(":target h3").startswith("4. Pore")
    before = drawn_on(page.locator("#viewer canvas").first)
    page.locator("#list").get_by_role("link", name="16").click()
    marks = page.locator("#where .cursor circle").all()
    shares = {
        axis: ((row[axis] - ORIGIN) / VOXEL + 0.5) / side for axis, side in zip("zyx", SHAPE, strict=True)
    }
    for mark, (right, up) in zip(marks, ("xy", "xz", "yz"), strict=True):
        shown = [float(mark.get_attribute(name)[:-1]) / 100 for name in ("cx", "cy")]
        assert shown == pytest.approx([shares[right], 1 - shares[up]], abs=0.005)
    assert (drawn_on(page.locator("#viewer canvas").first) != before).any()
    page.fill("#find", "17")
    assert page.is_visible("#unknown")


def test_blanks_sort_last_and_kinds_by_name(reviewed, opened):
    with pytest.warns(UserWarning, match="ends the signature"):
        result = reviewed.decide("reclassify", "Ngọc", "It is flat", defects=[5], kind="lack of fusion")
    page = opened(result.write_report())

    def column(name, index):
        page.locator("#list").get_by_role("button", name=name).click()
        return page.locator(f"#list td:nth-child({index})").all_inner_texts()

    for is_reversed in (False, True):
        cells = column("Sphericity", 11)
        known = [cell for cell in cells if cell != "–"]
        assert cells == sorted(known, key=float, reverse=is_reversed) + ["–"] * (len(cells) - len(known))
        assert cells[-1] == "–" != cells[0]
    assert column("Kind", 2)[:3] == ["crack", "lack of fusion", "pore"]


def test_a_telephone_shows_all_of_it_legibly(folder, plate, opened):
    for path in (folder, plate.folder):
        page = opened(path / "report.html")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        heights = page.locator(".plots g text").evaluate_all(
            "all => all.map(one => one.getBoundingClientRect().height)"
        )
        assert min(heights) >= 12
        assert page.locator("#rules td").last.bounding_box()["width"] > 300


def test_printed_pages_have_headings_and_the_signature_names_part_and_verdict(folder, opened):
    page = opened(folder / "report.html")
    page.locator("#list tbody").evaluate("body => body.innerHTML = body.innerHTML.repeat(6)")
    pages = pages_of(page.pdf(page_ranges="2-"))
    of_table = [text for text in pages if " closed " in text]
    assert len(of_table) > 1
    assert all("Sphericity" in text for text in of_table)
    assert all(words in pages[-1] for words in ("Signature", "Bracket 114: bracket.tif", "Reject"))


def test_both_reports_show_each_overruling_without_the_scan(reviewed):
    pdf = " ".join(pages_of(pdf_bytes(reviewed)))
    for text in (text_of(html.fromstring(reviewed.page(reviewed.summary))), pdf):
        for words in ("Dismissed defect 2", "Zoë Петрова", MARKUP, "Seen in the slices", "Signed by Ngọc"):
            assert words in text
        assert "Added defect 17 (crack)" in text
        assert "Clicked by mistake" not in text
    verdict = reviewed.judge({"forbidden": ["crack", "pore"], "ignore_below": "0.11 mm"})
    ((_, rule, found),) = tables.rule_section(reviewed.summary | verdict.summary()).blocks[0].items
    assert "8 such defects" in found.text
    assert re.search("Defects under 0.11 mm across are left out.*an inspector has vouched for", rule.note)


def test_the_pdf(run, folder, result):
    Image.new("RGB", (90, 30), "navy").save("logo.jpg")
    details = {"serial": "0042", "build": "B-17", "material": "Ti-6Al-4V", "operator": "Łukasz"}
    options = [word for name, text in details.items() for word in (f"--{name}", text)]
    assert run("report", folder, "--pdf", "out.pdf", "--logo", "logo.jpg", *options)[:2] == (
        0,
        "PDF: out.pdf\n",
    )
    pages = pages_of(Path("out.pdf").read_bytes())
    assert len(pages) <= 4
    assert PdfReader("out.pdf").pages[0].images[0].image.size == (90, 30)
    assert all(words in pages[0] for words in (*details.values(), *result.summary["reasons"]))
    assert all(f"Reject · Revision 1 · Page {n} of {len(pages)}" in text for n, text in enumerate(pages, 1))
    assert all(f"{number}. Pore" in " ".join(pages) for number in range(1, 9))
    assert result.summary["scan_sha256"] in " ".join(pages)
    assert all(words in pages[-1] for words in ("Signature", "This report is about Bracket 114, 0042"))


def test_the_pdf_shows_the_shape_and_loses_no_letter(plate):
    with warnings.catch_warnings(action="ignore"):  # of a missing font, which depends on the computer
        text = "".join(pages_of(pdf_bytes(plate, operator="张\u202e\ue000", paper="Letter")))
    assert all(words in text for words in ("the drawing plate.stl", "The thinnest walls", "[U+202E][U+E000]"))
    assert "张" in text or "[U+5F20]" in text


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_result_gets_a_pdf_that_says_what_it_lacks(version):
    result = Inspection.load(Path(__file__).parents[1] / "data" / f"inspection-{version}")
    assert result.lacks in " ".join(pages_of(pdf_bytes(result)))


def test_a_result_with_no_sensitivity_gets_both_reports():
    result = Inspection.load(Path(__file__).parents[1] / "data" / "inspection-3")
    for text in (result.page(result.summary), " ".join(pages_of(pdf_bytes(result)))):
        assert "What was not inspected" in text
        assert "What this scan can show" not in text


def test_the_pdf_replaces_nothing_unasked(result, tmp_path):
    (scan := tmp_path / "scan.tif").write_bytes(b"II*\0")
    (old := tmp_path / "old.pdf").write_bytes(b"%PDF-1.7")
    for path, options, cause in (
        (scan, {"force": True}, "is not a PDF"),
        (old, {}, "force=True"),
        (tmp_path, {}, "is a folder"),
        (old, {"force": True, "logo": scan}, "PNG"),
        (old, {"force": True, "serial": "9" * 999}, "serial number has 999 letters"),
        (old, {"force": True, "paper": "a3"}, "a4 or letter"),
    ):
        with pytest.raises(InputError, match=cause):
            write_pdf(result, path, **options)
    assert (scan.read_bytes(), old.read_bytes()) == (b"II*\0", b"%PDF-1.7")


def test_the_index_gives_the_cause_and_follows_each_result(run, opened):
    for name, radius in (("near", 4.2), ("bad", 6)):
        np.save(name, block([((16, 17, 16), radius)])[:32, :32, :32])
    limit = CONTRAST.inspect(Volume(np.load("near.npy"), (VOXEL,) * 3)).summary["largest_diameter"]
    Path("rules.toml").write_text(f'max_diameter = "{limit} mm"')
    options = "--detector", "contrast", "--voxel-size", "20um", "--rules", "rules.toml"
    assert run("inspect", "near.npy", "lost.npy", "bad.npy", "--out", "out", *options)[0] == 2

    def verdicts():
        listed = pl.read_csv("out/index.csv")["verdict"].to_list()
        cells = (row[1].text_content().split()[-1] for row in parsed("out", "index.html").xpath("//tbody/tr"))
        assert list(cells) == [verdict.capitalize() if verdict else "–" for verdict in listed]
        return listed

    assert verdicts() == ["review", "error", "reject"]
    assert re.search(
        rf"more than {limit} mm across\. .*\(defect 1\)", pl.read_csv("out/index.csv")["reason"][0]
    )
    page = opened("out/index.html")
    page.get_by_role("button", name="Verdict").click()
    assert [text[2:] for text in page.locator("td .outcome").all_inner_texts()] == [
        "Error",
        "Reject",
        "Review",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    opened("out/near/report.html").get_by_role("link", name="All the batch's parts").click()
    assert page.url.endswith("/out/index.html")

    assert run("inspect", "bad.npy", "--out", "out/bad", "--force", *options[:2])[0] == 0
    Inspection.load("out/near").decide("confirm", "Ngọc", "Measured", defects=[1], size=0.1)
    assert verdicts() == ["accept", "error", None]
    Path("out/batch.jsonl").write_text("scan;verdict\n")
    with pytest.raises(InputError, match="the batch's list"):
        Inspection.load("out/bad").revise({"max_diameter": "30 voxels"})


def test_each_indication_has_a_close_up_with_its_first_and_last_layer(tmp_path, opened):
    signal = np.random.default_rng(0).normal(1, 0.03, (36, 20, 264)).astype(np.float32)
    spans = {12 + 18 * index: (3 + 2 * index, 3 + 2 * index + index % 3) for index in range(14)}
    for x, (first, last) in spans.items():
        signal[first : last + 1, 7:13, x : x + 6] += 0.5 if x % 4 else -0.5
    result = CONTRAST.inspect(Volume(signal, (0.04, 0.1, 0.1), first_layer=101))
    page = parsed(result.save(tmp_path).parent)
    assert len(result.defects) == len(spans)
    for number, x in result.defects.select("id", "x").iter_rows():
        first, last = (101 + layer for layer in spans[min(spans, key=lambda start: abs(start - 10 * x))])
        (card,) = page.xpath(f"//*[@id='indication-{number}']")
        assert card.findtext("h3").endswith(
            f"layer {first}" if first == last else f"layers {first} to {last}"
        )
        captions = [caption.splitlines()[0] for caption in card.xpath(".//figcaption/text()")[:-1]]
        assert captions == [f"Layer {layer}" for layer in sorted({first, last})]
        assert (picture_in(card).min(axis=2) < 60).mean() > 0.04  # its deep colour is no mere speck
    assert opened(tmp_path / "report.html").evaluate("document.documentElement.scrollWidth") == 390
