"""What the network is shown while it learns, and its second look at a coarser copy of the scan."""

from dataclasses import replace

import numpy as np
import pytest
from phantoms import ball, rough_cylinder, scanned
from polars.testing import assert_frame_equal
from scipy import ndimage as ndi

from flawlight import VolumeDetector
from flawlight.volumes.recipe import NetworkDesign
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import INSIDE, Crop


def test_a_crop_that_is_mirrored_or_shown_again_keeps_its_targets_on_its_implants():
    rng = np.random.default_rng(0)
    shape = (32, 32, 32)
    even = Crop(np.zeros(shape), np.full(shape, INSIDE), np.zeros(shape, bool), None, 0.0)
    batches = Batches([even], 4, NetworkDesign(), rng)
    for batch in (batches(rng) for _ in range(20)):  # crops come again from the sixteenth on
        assert (batch.inputs[batch.target > 0] != 0).all()
        assert (batch.untouched[batch.target > 0] == 0).all()


def with_coarse_look(detector):
    recipe = detector.model.recipe.model_copy(update={"network": NetworkDesign(coarse=True)})
    looking = VolumeDetector()
    looking.model = replace(detector.model, recipe=recipe, _scorers={})
    return looking


SHAPE, CENTRE = (72, 96, 96), (36, 50, 54)
BAR = rough_cylinder(SHAPE, radius=44, channel=-9)
CLOUD = ndi.gaussian_filter(ball(SHAPE, CENTRE, 14).astype(float), 4)


def test_a_wide_cloud_with_no_edge_is_found_only_by_the_coarse_look_whatever_the_tiles(detector):
    scan = scanned(BAR * (1 - 0.08 * CLOUD))
    assert not detector.inspect(scan).labels[CENTRE]
    result = with_coarse_look(detector).inspect(scan)
    assert len(result.defects) == 1
    assert result.labels[CENTRE]
    tiled = with_coarse_look(detector).inspect(scan, tile=48)
    assert_frame_equal(result.defects, tiled.defects, rel_tol=1e-3)


def test_the_coarse_look_calls_no_cupping_and_leaves_a_pores_size_alone(detector):
    cupping = 0.75 + 0.25 * (np.hypot(*np.ogrid[-48:48, -48:48]) / 44) ** 2
    scan = scanned(BAR * cupping * ~ball(SHAPE, CENTRE, 5))
    sizes = [
        one.inspect(scan).defects["diameter"].to_list() for one in (detector, with_coarse_look(detector))
    ]
    assert sizes[1] == pytest.approx(sizes[0], abs=0.05)
    assert len(sizes[0]) == 1
