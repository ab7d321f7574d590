"""Where a photograph's flaw is: wrong assemblies, heat maps and regions."""

import math

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from scipy import ndimage as ndi
from skimage.draw import polygon2mask

from flawlight import ImageDetector
from flawlight.images.alignment import Template
from flawlight.images.heat import filled, regions_of
from flawlight.images.layout import fit_layout, sketch_of
from flawlight.images.reading import Reading
from flawlight.simulate.boards import FAULTS, simulate_board

SIDE = 112


def sketch(pixels):
    return sketch_of(torch.tensor(np.asarray(pixels) / 255).float().permute(2, 0, 1)[None])


@pytest.fixture(scope="module")
def boards():
    return ImageDetector(size=SIDE).fit([simulate_board(seed, side=SIDE).image for seed in range(19)])


def test_wrong_assemblies_are_flagged_at_their_place(boards, tmp_path):
    wrong = [simulate_board(100 + seed, FAULTS[seed % 3], side=SIDE) for seed in range(6)]
    images = [board.image for board in wrong] + [
        simulate_board(seed, side=SIDE).image for seed in range(50, 56)
    ]
    result = boards.score(images)
    assert result.table["is_anomaly"][:6].all()
    assert result.table["is_anomaly"][6:].sum() <= 1
    for board, regions in zip(wrong, result.regions_by_image, strict=False):
        assert (polygon2mask(board.truth.shape, regions[0].outline[:, ::-1]) & board.truth).any()
    boards.save(tmp_path / "model")
    again = ImageDetector.load(tmp_path / "model").score(images[:2])
    assert again.table.equals(result.table[:2])
    page = again.save(tmp_path / "out").read_text()
    assert f"most similar sound image: {boards.model.album.names[result.readings[0].nearest]}" in page
    saved = pl.read_csv(tmp_path / "out" / "regions.csv")
    assert saved["area"].to_list() == pytest.approx(again.regions["area"].to_list(), abs=0.01)
    assert saved["outline"].str.starts_with("POLYGON ((").all()


def test_the_nearest_sound_image_of_a_sound_image_is_itself(boards):
    (reading,) = boards.score(simulate_board(7, side=SIDE).image).readings
    assert boards.model.album.names[reading.nearest] == "images[7]"


@pytest.mark.parametrize(("degrees", "shift"), [(0, (9, -5)), (10, (0, 0)), (-140, (-4, 6))])
def test_the_pose_of_a_wide_picture_is_found(degrees, shift):
    board = Image.fromarray(np.pad(simulate_board(0, side=SIDE).image, ((8, 8), (36, 36), (0, 0)), "edge"))
    moved = board.rotate(
        degrees, Image.Resampling.BILINEAR, translate=shift, fillcolor=board.getpixel((0, 0))
    )
    pose = Template(sketch(board)).find(sketch(moved))
    assert -math.degrees(pose.turn) == pytest.approx(degrees, abs=1.5)
    assert (pose.matrix[:2, 2].numpy() * board.size / 2).tolist() == pytest.approx(shift, abs=1)


def test_a_swap_that_looks_like_a_half_turn_is_not_excused():
    def pair(left, right):
        picture = np.random.normal(100, 3, (96, 96, 3))
        picture[38:58, 15:35], picture[38:58, 61:81] = left, right
        return sketch(picture)

    np.random.seed(0)
    red, blue = (200, 30, 30), (30, 30, 200)
    layout, sound = fit_layout([pair(red, blue) for _ in range(5)], ~torch.eye(5, dtype=torch.bool))
    assert layout.ratios(layout.compare(pair(blue, red))[1]).max() > 5 * sound.max()


def test_a_random_texture_has_no_layout():
    textures = ndi.gaussian_filter(np.random.default_rng(0).normal(128, 200, (6, 96, 96, 3)), (0, 3, 3, 1))
    assert fit_layout([sketch(one) for one in textures], ~torch.eye(6, dtype=torch.bool)) is None


def test_a_region_has_the_size_and_place_of_its_heat():
    heat = np.full((10, 20), -4.5, np.float32)  # the outline, at -0.5, is then halfway to the region's heat
    heat[2:5, 10:14], heat[8, 2] = 3.5, -0.1
    (region,) = regions_of(Reading(3, 0, heat, shape=(200, 400)), threshold=0)
    assert (region.x, region.y, region.peak) == pytest.approx((240, 70, 3.5))
    assert (region.area, region.length) == pytest.approx((60 * 80, 100), rel=0.12)  # its corners are rounded
    assert regions_of(Reading(-1, 0, heat, shape=(200, 400)), threshold=0) == []


def test_a_rim_with_a_gap_is_filled_and_a_speck_stays_a_speck():
    heat = np.full((32, 32), -5, np.float32)
    heat[3:15, 3:15], heat[4:14, 4:14], heat[3, 8:10], heat[25, 25] = 4, -5, -5, 4
    result = filled(Reading(4, 0, heat), threshold=0)
    assert (result[4:14, 4:14] > 0).all()
    assert (result[18:, 18:] > 0).sum() == 1
