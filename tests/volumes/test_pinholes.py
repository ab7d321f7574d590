from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

from flawlight.volumes.propose.pinholes import pinholes

SHAPE, CONTRAST = (32, 32, 32), 20


def sought(seed, taken):
    """Return the marked places in a tilted wall 4.5 voxels thick: across it, and from the flaw's axis."""
    rng = np.random.default_rng(seed)
    grid = np.indices(SHAPE) - (15.5 + rng.uniform(-0.5, 0.5, 3))[:, None, None, None]
    across, a, b = np.einsum("ij,jzyx->izyx", Rotation.random(rng=rng).as_matrix(), grid)
    wall, radius = np.clip(2.75 - np.abs(across), 0, 1), np.hypot(a, b)
    hole = np.clip(1.25 - radius, 0, 1) * taken(across)
    shares, sound = (ndi.gaussian_filter(one, 0.8, mode="nearest") for one in (wall * (1 - hole), wall))
    view = SimpleNamespace(
        shape=SHAPE, low=0.85 * sound, part=sound > 0.5, scan=SimpleNamespace(full_contrast=CONTRAST)
    )
    lines = pinholes(view, (CONTRAST * (shares - 1) + rng.normal(0, 0.5, SHAPE)).astype(np.float32))
    return across[lines], radius[lines]


@pytest.mark.parametrize("seed", range(8))
def test_a_pinhole_gets_a_line_through_the_wall_in_any_pose(seed):
    across, radius = sought(seed, np.ones_like)
    assert across.min() < -1 and across.max() > 1
    assert radius.max() < 2.5


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("taken", [np.zeros_like, lambda across: across > 1], ids=["sound", "dent"])
def test_a_sound_wall_and_a_dent_get_none(seed, taken):
    assert not len(sought(seed, taken)[0])
