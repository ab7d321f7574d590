"""What the network is shown while it learns, and what is looked for beyond its reach."""

import numpy as np
import pytest
import torch
from phantoms import ball, from_axis, rough_cylinder, scanned
from polars.testing import assert_frame_equal
from scipy import ndimage as ndi

from flawlight.volumes.detectors.choosing import train
from flawlight.volumes.recipe import NetworkDesign, Recipe
from flawlight.volumes.scan.scan import Expected
from flawlight.volumes.training.batches import Batches
from flawlight.volumes.training.crops import INSIDE, Crop


def even_crop(side):
    shape = (side,) * 3
    expected = Expected(np.ones(shape), (0.25, 0.1))
    return Crop(np.zeros(shape), np.full(shape, INSIDE), np.zeros(shape, bool), None, 0.0, expected)


def test_a_seed_gives_the_same_network_on_any_number_of_threads():
    learnt, at_first, during = [], torch.get_num_threads(), set()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            _, posterior = train(
                [even_crop(40)], Recipe(steps=3), lambda *_: during.add(torch.get_num_threads())
            )
            learnt.append(posterior.mean)
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(at_first)
    torch.testing.assert_close(*learnt, atol=0, rtol=0)
    assert during == {1}


def test_a_crop_that_is_mirrored_or_shown_again_keeps_its_targets_on_its_implants():
    rng = np.random.default_rng(0)
    batches = Batches([even_crop(32)], 4, NetworkDesign())
    for batch in (batches(rng) for _ in range(20)):  # crops come again from the sixteenth on
        assert (batch.inputs[:, :1][batch.target > 0] != 0).all()
        assert (batch.untouched[batch.target > 0] == 0).all()


SHAPE, CENTRE = (72, 96, 96), (36, 50, 54)
BAR = rough_cylinder(SHAPE, radius=44, channel=-9)
CLOUD = ndi.gaussian_filter(ball(SHAPE, CENTRE, 14).astype(float), 4)


def test_a_wide_cloud_with_no_edge_is_found_whatever_the_tiles(lenient):
    scan = scanned(BAR * (1 - 0.08 * CLOUD))
    result = lenient.inspect(scan)
    assert result.defects["kind"].to_list() == ["cloud"]
    assert result.labels[CENTRE]
    assert_frame_equal(result.defects, lenient.inspect(scan, tile=48).defects, rel_tol=1e-3)


def test_cupping_is_no_cloud_and_leaves_a_pores_size_alone(lenient):
    cupping = 0.75 + 0.25 * (np.hypot(*np.ogrid[-48:48, -48:48]) / 44) ** 2
    plain, cupped = (
        lenient.inspect(scanned(BAR * shading * ~ball(SHAPE, CENTRE, 5))).defects["diameter"].to_list()
        for shading in (1, cupping)
    )
    assert cupped == pytest.approx(plain, abs=0.3)
    assert len(cupped) == 1


def test_an_inclusion_that_fills_a_strut_is_called_by_its_brightness(lenient):
    shape = (48, 48, 48)
    part = (from_axis(shape) < 2.6) | (np.indices(shape)[0] < 14)
    scan = scanned(part * (1 + 0.8 * ball(shape, (32, 24, 24), 5)), noise=0.02)
    result = lenient.inspect(scan)
    assert result.defects.filter(id=result.labels[32, 24, 24])["kind"].to_list() == ["inclusion"]
