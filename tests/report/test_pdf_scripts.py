"""Names of any length and in any script, as the PDF sets them."""

import io

import numpy as np
import pytest
from documents import pages_of
from phantoms import ball, scanned, sized
from PIL import Image
from pypdf import PdfReader

from flawlight import InputError, VolumeDetector
from flawlight.report.pdf import fontless, pdf_bytes

NO_FONT = "\U00010fb0"  # a letter of Chorasmian


@pytest.fixture(scope="module")
def result():
    density = np.ones((32, 32, 32))
    density[ball(density.shape, (16, 16, 16), 3)] = 0
    return VolumeDetector(detector="contrast").inspect(sized(scanned(density)), rules={"max_count": 0})


def placed(pdf):
    """Return the height, the place along the line and the text of each run of letters on the first page."""
    runs = []

    def note(text, frame, own, *_):
        runs.append((round(frame[5] + own[5] * frame[3]), frame[4] + own[4] * frame[0], text))

    PdfReader(io.BytesIO(pdf)).pages[0].extract_text(visitor_text=note)
    return runs


@pytest.mark.parametrize(("first", "last"), [("סגסוגת", "מחוזק"), ("دور", "زرع")], ids=["Hebrew", "Arabic"])
def test_words_that_run_from_right_to_left_keep_their_order_around_a_latin_name(result, first, last):
    runs = placed(pdf_bytes(result, material=f"{first} Ti-6Al-4V {last}"))
    (height, middle, _), *_ = (run for run in runs if "Ti-6Al-4V" in run[2])
    right, left = (
        [at for line, at, text in runs if line == height and set(text) & (set(own) - set(other))]
        for own, other in ((first, last), (last, first))
    )
    assert max(left) < middle < min(right)


def test_a_long_name_is_whole_on_every_page(result):
    name = " ".join(f"Bracket{number}" for number in range(17))[:149] + "Z"
    pdf = pdf_bytes(result, part=name)
    assert all(name in page for page in pages_of(pdf))
    assert min(height for height, _, text in placed(pdf) if text.strip()) > 20  # points from the paper's edge


def test_only_a_letter_with_no_font_is_spelt_out_and_it_is_warned_of(result):
    if not fontless(NO_FONT):
        pytest.skip("this computer has a font for Chorasmian")
    with pytest.warns(UserWarning, match=f"No font on this computer has the letters .*{NO_FONT}"):
        text = pages_of(pdf_bytes(result, operator=f"\U0001d504 {NO_FONT} Ж"))[0]
    assert "\U0001d504 [U+10FB0] Ж" in text  # the first is in Typst's fonts, and not in Flawlight's own


def test_a_logo_that_is_refused_is_named_in_plain_words(result):
    Image.new("RGB", (90, 90), "navy").save(whole := io.BytesIO(), "png")
    for content in (b"<svg/>", whole.getvalue()[:90]):
        with pytest.raises(InputError, match=r"^the logo: [^<]*$"):
            pdf_bytes(result, logo=content)
