"""Photographs that gate a line: strays, true sizes, rules, review and signing."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pypdf
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy import ndimage as ndi
from workbench import serving

from flawlight import ImageDetector, InputError, Lot, Rules
from flawlight.images.conditions import Conditions
from flawlight.io.photos.reading import Photo
from flawlight.stats.conformal import Conformal

SIDE = 400


def plate(seed, *spots, shape=(SIDE, SIDE)):
    """A fine grain, with dark round spots that are each given as x, y and diameter."""
    grain = ndi.gaussian_filter(np.random.default_rng(seed).standard_normal(shape, "f4"), 0.8)
    image, (y, x) = 150 + 25 * grain, np.ogrid[: shape[0], : shape[1]]
    for across, down, diameter in spots:
        image[np.hypot(x + 0.5 - across, y + 0.5 - down) < diameter / 2] -= 100
    return image.clip(0, 255).astype(np.uint8)


def saved(folder, **images):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, image in images.items():
        Image.fromarray(image).save(Path(folder, f"{name}.png"))
    return folder


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model from 19 sound plates and two flawed ones, and a folder to score."""
    home = tmp_path_factory.mktemp("plates")
    strays = {"stray-a": plate(30, (100, 300, 30)), "stray-b": plate(31, (250, 80, 24))}
    sound = saved(home / "sound", **{f"{seed}": plate(seed) for seed in range(19)}, **strays)
    with pytest.warns(UserWarning, match="looks flawed"):
        detector = ImageDetector(size=168).fit(sound)
    detector.save(home / "model")
    blurred = ndi.gaussian_filter(plate(44), 3)
    new = {"large": plate(47, (300, 100, 40)), "small": plate(41, (90, 200, 16)), "sound": plate(3)}
    saved(home / "new", **new, blurred=blurred, dark=plate(45) // 3)
    return detector, home


@pytest.fixture(scope="module")
def scored(fitted):
    detector, home = fitted
    return detector.score(home / "new", rules={"max_diameter": "28 px"}).save(home / "result").parent


@pytest.fixture
def lot(scored, tmp_path):
    return Lot.load(shutil.copytree(scored, tmp_path / "result"))


def ignoring_from(x):
    return {"max_count": 0, "zones": {"date code": {"box": {"x": [x, "400 px"]}, "ignore": True}}}


def verdicts(result):
    return {Path(path).stem: verdict for path, verdict in result.table.select("path", "verdict").rows()}


def test_flawed_images_among_the_sound_ones_are_named_and_blind_nothing(fitted):
    detector, _ = fitted
    places = {Path(one.name).stem: one.place for one in detector.strays}
    assert places == {
        "stray-a": pytest.approx((100, 300), abs=35),
        "stray-b": pytest.approx((250, 80), abs=35),
    }
    flawed = [plate(50 + at, (60 + 80 * at, 200, 24)) for at in range(4)]
    assert detector.predict(flawed).tolist() == [-1] * 4
    assert "implanted spots" in detector.score(flawed[0]).summary["sensitivity"].lower()


def test_the_review_band_holds_the_true_threshold_and_narrows_with_more_images():
    rng = np.random.default_rng(0)
    few, many = ([Conformal(rng.normal(size=count), 0.05).band for _ in range(300)] for count in (30, 600))
    assert np.mean([low < 1.645 for low, _ in few]) > 0.96
    assert np.ptp(many, axis=1).mean() < np.ptp(few, axis=1).mean() / 3


def test_bad_focus_and_light_ask_for_review_and_sizes_decide(lot):
    assert verdicts(lot) == {
        "blurred": "review",
        "dark": "review",
        "large": "reject",
        "small": "accept",
        "sound": "accept",
    }
    assert "out of focus" in lot.table["reason"][0]
    assert "badly lit" in lot.table["reason"][1]
    regions = pl.read_csv(lot.folder / "regions.csv").filter(pl.col("image") > 1)
    assert np.array(regions.select("x", "y", "length")) == pytest.approx(
        np.array([[300, 100, 40], [90, 200, 16]]), abs=2
    )


def test_a_spot_in_twelve_megapixels_has_its_own_size_and_a_crop_at_full_size(tmp_path):
    shape = (3000, 4000)
    detector = ImageDetector(size=224).fit([plate(seed, shape=shape) for seed in range(2, 6)])
    result = detector.score(plate(1, (2500, 900, 40), shape=shape))
    assert result.regions.select("x", "y", "length").row(0) == pytest.approx((2500, 900, 40), abs=4)
    lot = Lot.load(result.save(tmp_path / "out").parent)
    left, top, right, bottom = lot.evidence.shots[0].spots[0].crop
    (tmp_path / "crop.jpg").write_bytes(lot.pictures.read("0-1.jpg"))
    assert Image.open(tmp_path / "crop.jpg").size == (right - left, bottom - top)


@pytest.mark.parametrize(
    ("rules", "large", "small"),
    [
        ({"max_count": 0}, "reject", "reject"),
        ({"max_count": 1}, "accept", "accept"),
        ({"max_count": 0, "ignore_below": "25 px"}, "reject", "accept"),
        ({"max_diameter": "42 px"}, "review", "accept"),
        (ignoring_from("200 px"), "accept", "reject"),
        (ignoring_from("305 px"), "reject", "reject"),
        ({"zones": {"far": {"box": {"x": ["900 px", "990 px"]}, "max_count": 0}}}, "review", "review"),
        ({"zones": {"seal": {"mask": "left.png", "max_count": 0}}}, "accept", "reject"),
    ],
)
def test_rules_take_sizes_counts_and_zones(lot, monkeypatch, tmp_path, rules, large, small):
    monkeypatch.chdir(tmp_path)
    saved(".", left=np.tile(np.uint8([255, 0]).repeat(50), (100, 1)))
    lot.revise(rules, "A. Engineer")
    Path("left.png").unlink()
    found = verdicts(Lot.load(lot.folder))
    assert (found["large"], found["small"]) == (large, small)


def test_a_frame_that_does_not_fit_a_mask_asks_for_review_and_stops_nothing(fitted, tmp_path):
    saved(tmp_path, mask=np.full((50, 50), 255, np.uint8))
    rules = {"zones": {"all": {"mask": str(tmp_path / "mask.png"), "max_count": 0}}}
    table = fitted[0].score([plate(3), plate(3)[:300]], rules=rules).table
    assert table["verdict"].to_list() == ["accept", "review"]
    assert "other proportions" in table["reason"][1]


def test_a_place_that_was_not_measured_passes_no_count(lot):
    shot = lot.evidence.shots[2]
    spot = shot.spots[0].model_copy(update={"measured": False, "longest": np.inf})
    shots = lot.evidence.shots | {2: shot.model_copy(update={"spots": [spot]})}
    vague = Lot(lot.evidence.model_copy(update={"shots": shots}), Rules(max_count=2), lot.placing)
    assert (verdicts(vague)["large"], verdicts(vague)["small"]) == ("review", "accept")


def test_defocus_of_a_smooth_part_shows_through_the_sensor_s_noise():
    def shot(seed, blur):
        disc = ndi.gaussian_filter(0.2 + 0.5 * (np.hypot(*np.ogrid[-150:150, -150:150]) < 90), blur)
        return Photo(np.random.default_rng(seed).normal(disc, 0.01)[..., None].astype("f4"), True)

    sound = Conditions.joined([Conditions.of(shot(seed, 0.7)) for seed in range(5)])
    assert (sound.doubt(shot(9, 0.9)), "focus" in sound.doubt(shot(9, 3))) == ("", True)


def test_a_limit_that_is_finer_than_the_model_sees_accepts_nothing(lot):
    blind = Lot(lot.evidence.model_copy(update={"missed": 30.0}), lot.rules, lot.placing)
    assert (verdicts(blind)["sound"], verdicts(blind)["large"]) == ("review", "reject")


@pytest.mark.parametrize(
    ("rules", "message"),
    [({"max_diameter": "1 mm"}, "size of a pixel"), ({"max_porosity": "1 %"}, "is for scans")],
)
def test_rules_that_cannot_be_used_are_refused_before_scoring(fitted, rules, message):
    with pytest.raises(InputError, match=message):
        fitted[0].score("nowhere", rules=rules)


def test_with_rules_the_exit_code_is_the_verdict(fitted, run):
    home = fitted[1]
    Path("rules.toml").write_text('max_diameter = "2.8 mm"')
    for name, code in (("large", 3), ("blurred", 4), ("small", 0)):
        command = ("images", "score", home / "new" / f"{name}.png", "--model", home / "model", "--out", name)
        assert run(*command, "--rules", "rules.toml", "--pixel-size", "100um")[0] == code
    assert run(*command, "--force", "--false-alarms", "20%")[0] == 0
    summary = json.loads(Path("small/summary.json").read_text())
    assert (summary["false_alarm_rate"], summary["verdict"]) == (0.2, "reject")
    Path("loose.toml").write_text("max_count = 3")
    assert run("judge", "large", "--rules", "loose.toml")[0] == 0
    assert "holds" in run("inspect", home / "new", "--out", "large")[2]


def test_the_page_and_the_table_count_alike(fitted, tmp_path):
    mask = np.zeros((SIDE, SIDE), np.uint8)
    mask[85:115, 285:315] = mask[350:360, 20:30] = 255
    saved(tmp_path / "set/test/good", a=plate(3))
    saved(tmp_path / "set/test/spot", b=plate(47, (300, 100, 40)))
    saved(tmp_path / "set/ground_truth/spot", b_mask=mask)
    (tmp_path / "set/test/spot/c.png").write_bytes(b"torn")
    page = fitted[0].score(tmp_path / "set").save(tmp_path / "out").read_text()
    assert "1 of 2 flaws in the masks are outlined" in page
    assert "Of 3 images: 1 accepted, 1 rejected, 1 for review." in page
    assert pl.read_csv(tmp_path / "out/scores.csv")["verdict"].to_list() == ["accept", "reject", "review"]


def test_the_thick_section_of_a_radiograph_can_be_seen(tmp_path):
    def radiograph(seed):
        levels = np.where(np.arange(200) < 100, 600, 50_000) * np.ones((200, 1))
        return np.random.default_rng(seed).poisson(levels).astype(np.uint16)

    detector = ImageDetector(detector="edges").fit([radiograph(seed) for seed in range(5)])
    lot = Lot.load(detector.score(radiograph(9)).save(tmp_path / "out").parent)
    (tmp_path / "shown.jpg").write_bytes(lot.pictures.read("0-0.jpg"))
    assert np.median(np.array(Image.open(tmp_path / "shown.jpg"))[:, :90]) > 12


def test_decisions_are_recorded_undone_and_guarded(lot, run):
    cleared = lot.decide("clear", "A. Inspector", "Gauged", images=[1, 2, 3])
    assert Lot.load(lot.folder).verdict == "accept"
    with pytest.raises(InputError, match="has changed since revision 1"):
        lot.decide("sign", "B. Inspector")
    assert cleared.revise({"max_count": 0}, "A. Engineer").table["verdict"][2] == "reject"
    undone = Lot.load(lot.folder).decide("undo", "A. Inspector", "Wrong lot", undoes=2)
    assert (undone.revision, undone.answers) == (4, {})
    assert run("verify", lot.folder)[0] == 0
    assert "decisions" in run("images", "score", ".", "--model", "none", "--out", lot.folder, "--force")[2]
    (lot.folder / "scores.csv").write_text("path")
    code, _, errors = run("verify", lot.folder)
    assert (code, "scores.csv: has been changed" in errors) == (2, True)


def test_an_inspector_s_decisions_teach_the_next_fit(fitted, tmp_path):
    detector, home = fitted
    marked = [plate(60 + at, (160, 200, 30)) for at in range(2)]
    result = detector.score(saved(tmp_path / "marked", a=marked[0]))
    lot = Lot.load(result.save(tmp_path / "out").parent)
    lot.decide("dismiss", "A. Inspector", "A paint mark", images=[1])
    taught = ImageDetector(size=168).fit([*sorted((home / "sound").glob("[0-9]*")), lot.folder])
    assert taught.model.images == 20
    assert taught.score(marked[0]).verdict == "accept"
    assert taught.score(marked[1]).scores[0] < detector.score(marked[1]).scores[0] / 2
    assert taught.score(plate(70, (300, 90, 60))).verdict == "reject"


def test_a_lot_is_reviewed_and_signed_in_a_browser(lot, tabs, run):
    with serving(lot.folder) as client:
        page = tabs(client)
        expect(page.locator("#undecided")).to_have_text("2 to review")
        for key, left in (("c", "1 to review"), ("a", "")):
            page.keyboard.press(key)
            page.fill("#decision [name=name]", "A. <Inspector>")
            page.fill("#decision [name=reason]", "Seen")
            page.keyboard.press("Enter")
            expect(page.locator("#undecided")).to_have_text(left)
            expect(page.locator("#decision")).to_be_hidden()
        page.locator("#queue button", has_text="large.png").click()
        expect(page.locator("#photos")).to_contain_text("A flaw at x 300, y 100")
        page.locator("#width").fill("0.25")
        expect(page.locator("feFuncR")).to_have_attribute("slope", "4")
        page.keyboard.press("s")
        page.fill("#signing [name=serial]", "Lot 7")
        page.click("#signing [value=sign]")
        expect(page.locator("#toast")).to_contain_text("Signed")
    text = " ".join(one.extract_text() for one in pypdf.PdfReader(lot.folder / "signed-revision-4.pdf").pages)
    assert all(words in text for words in ("2 rejected", "A. <Inspector>", "Lot 7", "large.png"))
    assert run("verify", lot.folder)[0] == 0
    assert run("report", lot.folder, "--pdf", "again.pdf")[0] == 0
    with pytest.warns(UserWarning, match="ends the signature"):
        Lot.load(lot.folder).decide("dismiss", "B. Inspector", "Dust", images=[3])
    assert "no longer holds" in run("verify", lot.folder, "--pdf", "again.pdf")[2]
