"""The report's lists add up, its pictures are complete, and it gives no path of the inspector's computer."""

import itertools
import re

import numpy as np
import pytest
from documents import pages_of
from lxml import html
from phantoms import ball, scanned

from flawlight import Inspection, Volume, VolumeDetector
from flawlight.report import cards
from flawlight.report.pdf import pdf_bytes

CENTRES = list(itertools.product((15, 31), (14, 27, 40), (14, 27, 40)))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """A block with 3 inclusions and 15 pores, of which the smallest are near the size that counts."""
    density = np.pad(np.ones((36, 44, 44)), 5)
    for at, centre in enumerate(CENTRES):
        density[ball(density.shape, centre, 3.2 - at / 10)] = 1.6 * (at % 6 == 0)
    scan = Volume(scanned(density, 0.02), (0.02,) * 3, name="/home/inspector/job 7/block.tif")
    folder = VolumeDetector(detector="contrast").inspect(scan).save(tmp_path_factory.mktemp("block")).parent
    return Inspection.load(folder)


def test_a_count_is_that_of_the_defects_that_are_listed(result):
    near = {"ignore_below": f"{result.defects.filter(kind='inclusion')['diameter'].min() - 1e-5:.5f} mm"}
    for rules in ({"forbidden": "inclusion"}, {"max_count": 1}):
        for (check,) in (result.judge(rules | more).checks for more in ({}, near)):
            number, named, more = re.search(
                r"(\d+)[a-z ]* \(defects ([\d, ]+?)(?: and (\d+) more)?\)", check.finding
            ).groups()
            assert int(number) == len(named.split(", ")) + int(more or 0) == check.value == check.count >= 3
        assert check.low < check.value


def test_every_defect_has_slices_up_to_a_number_that_is_stated(result, browser, monkeypatch):
    with browser.new_page() as page:
        page.goto((result.folder / "report.html").as_uri())
        assert page.locator(".card:has(figure)").count() == len(result.defects) == len(CENTRES)
        assert "Every defect is pictured." in page.inner_text("#defects")
        assert "inspector/" not in page.inner_text("body")
        assert not page.get_by_role("link", name="All the batch's parts").count()
    monkeypatch.setattr(cards, "_ON_A_PAGE", 3)
    page = html.fromstring(result.page(result.summary))
    assert len(page.find_class("card")) == 3
    assert "The 3 that matter most are pictured, and defects.csv also lists 15 others" in page.text_content()


def test_the_pdf_names_the_scan_without_its_folder(result):
    text = " ".join(pages_of(pdf_bytes(result)))
    assert ("block.tif" in text, "job 7" in text) == (True, False)
