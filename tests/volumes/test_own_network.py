"""The scan detector as an estimator, and with the user's own network."""

import inspect

import numpy as np
import pytest
from sklearn.base import clone
from torch import nn

from flawlight import InputError, VolumeDetector
from flawlight.nn import OrthoConv3d
from flawlight.volumes.recipe import Recipe


def test_the_options_are_in_the_signature_and_survive_cloning():
    assert inspect.signature(VolumeDetector).parameters.keys() == Recipe.model_fields.keys() - {
        "module",
        "own_network",
    }
    assert VolumeDetector().recipe == Recipe()
    assert (
        repr(clone(VolumeDetector(steps=5).set_params(method="point")))
        == "VolumeDetector(method='point', steps=5)"
    )


def small_network():
    return nn.Sequential(OrthoConv3d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv3d(4, 1, 1))


def test_an_own_network_is_taught_and_stored_without_code(tmp_path):
    scan, path, network = (
        np.random.default_rng(0).normal(100, 2, (40, 40, 40)),
        tmp_path / "model",
        small_network(),
    )
    nn.init.constant_(network[2].bias, -4)
    detector = VolumeDetector(network=network, steps=40, draws=2).fit(scan)
    (state,) = detector.model.posterior.draws(1)
    assert not state["network.0.angles"].allclose(network[0].angles, atol=0.02)
    scan[19:22, 9:12, 29:32] -= 50
    result = detector.inspect(scan)
    assert result.labels[20, 10, 30] > 0
    detector.save(path)
    again = VolumeDetector.load(path, network=small_network()).inspect(scan, tile=32)
    np.testing.assert_allclose(again.probability, result.probability, atol=1e-3)
    for module, message in ((None, "network=module"), (nn.Conv3d(1, 1, 1), "do not fit")):
        with pytest.raises(InputError, match=message):
            VolumeDetector.load(path, network=module)
    with pytest.raises(InputError, match="a logit for each voxel"):
        VolumeDetector(network=nn.Conv3d(1, 2, 1), steps=1).fit(scan)
