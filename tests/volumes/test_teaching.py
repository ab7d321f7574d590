"""What the network is shown while it learns, and what is looked for beyond its reach."""

from dataclasses import replace

import numpy as np
import pytest
from phantoms import ball, from_axis, rough_cylinder, scanned
from polars.testing import assert_frame_equal
from scipy import ndimage as ndi

from flawlight import VolumeDetector
from flawlight.volumes.detectors.network import design_for
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import INSIDE, OUTSIDE, Crop


def test_a_crop_that_is_mirrored_or_shown_again_keeps_its_targets_on_its_implants():
    rng = np.random.default_rng(0)
    shape = (32, 32, 32)
    even = Crop(np.zeros(shape), np.full(shape, INSIDE), np.zeros(shape, bool), None, 0.0)
    batches = Batches([even], 4, NetworkDesign(), rng)
    for batch in (batches(rng) for _ in range(20)):  # crops come again from the sixteenth on
        assert (batch.inputs[batch.target > 0] != 0).all()
        assert (batch.untouched[batch.target > 0] == 0).all()


def with_design(detector, **design):
    recipe = detector.model.recipe.model_copy(update={"network": NetworkDesign(**design)})
    looking = VolumeDetector()
    looking.model = replace(detector.model, recipe=recipe, _scorers={})
    return looking


SHAPE, CENTRE = (72, 96, 96), (36, 50, 54)
BAR = rough_cylinder(SHAPE, radius=44, channel=-9)
CLOUD = ndi.gaussian_filter(ball(SHAPE, CENTRE, 14).astype(float), 4)


def test_a_wide_cloud_with_no_edge_is_found_only_by_the_coarse_look_whatever_the_tiles(detector):
    scan = scanned(BAR * (1 - 0.08 * CLOUD))
    assert not detector.inspect(scan).labels[CENTRE]
    result = with_design(detector, coarse=True).inspect(scan)
    assert len(result.defects) == 1
    assert result.labels[CENTRE]
    tiled = with_design(detector, coarse=True).inspect(scan, tile=48)
    assert_frame_equal(result.defects, tiled.defects, rel_tol=1e-3)


def test_the_coarse_look_calls_no_cupping_and_leaves_a_pores_size_alone(detector):
    cupping = 0.75 + 0.25 * (np.hypot(*np.ogrid[-48:48, -48:48]) / 44) ** 2
    scan = scanned(BAR * cupping * ~ball(SHAPE, CENTRE, 5))
    sizes = [
        one.inspect(scan).defects["diameter"].to_list()
        for one in (detector, with_design(detector, coarse=True))
    ]
    assert sizes[1] == pytest.approx(sizes[0], abs=0.05)
    assert len(sizes[0]) == 1


def test_an_inclusion_that_fills_a_strut_is_called_by_its_brightness(detector):
    shape = (48, 48, 48)
    part = (from_axis(shape) < 2.6) | (np.indices(shape)[0] < 14)
    scan = scanned(part * (1 + 0.8 * ball(shape, (32, 24, 24), 5)), noise=0.02)
    without, result = (with_design(detector, skin=0, glare=glare).inspect(scan) for glare in (None, 0.5))
    assert not without.labels[32, 24, 24]
    assert result.defects.filter(id=result.labels[32, 24, 24])["kind"].to_list() == ["inclusion"]


@pytest.mark.parametrize("pin", [0, 0.2, 2])
def test_the_brightness_that_makes_an_inclusion_is_beyond_any_designed_pin(pin):
    radius = from_axis((32, 32, 32))
    crop = Crop(40.0 * pin * (radius < 2), np.where(radius < 14, INSIDE, OUTSIDE), radius < 0, 40.0, 0.0)
    assert pin < design_for([crop]).glare < max(2 * pin, 0.8)  # a metal 1.8 times as dense adds 0.8
