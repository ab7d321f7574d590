import numpy as np
import pytest
from phantoms import from_axis
from scipy import ndimage as ndi

from flawlight import InputError
from flawlight.simulate import Scanner, simulate_scan

IDEAL = {"photons": 1e11, "blur": 0, "hardening": 0, "scatter": 0, "rings": 0}
RADIUS = from_axis((8, 64, 64))
DISC = np.clip(26.5 - RADIUS, 0, 1)


def scan(density=DISC, **changes):
    return Scanner(**IDEAL | changes).scan(density, np.random.default_rng(0))


def test_an_ideal_scanner_gives_back_the_part_where_it_was():
    density = ndi.gaussian_filter(DISC * (from_axis(DISC.shape, y=20, x=38) > 5), 1.5)
    assert np.abs(scan(density) - density).max() < 0.04


def test_each_effect_leaves_its_mark():
    def cupping(volume):
        return volume[(RADIUS > 20) & (RADIUS < 23)].mean() / volume[RADIUS < 6].mean() - 1

    assert abs(cupping(scan())) < 0.01 < 0.04 < cupping(scan(hardening=1))
    assert cupping(scan(scatter=0.2)) > cupping(scan()) + 0.005
    weak, strong = ((scan(photons=photons) - scan())[RADIUS < 20].std() for photons in (40_000, 10_000))
    assert strong / weak == pytest.approx(2, rel=0.1)
    rings = scan(rings=0.01) - scan()
    assert np.corrcoef(rings[0].ravel(), rings[1].ravel())[0, 1] > 0.9
    assert np.abs(np.diff(scan(blur=1.5))).max() < 0.6 * np.abs(np.diff(scan())).max()


@pytest.mark.parametrize("part", ["block", "cylinder", "channels", "fins", "cavity"])
def test_the_truth_is_exact(part):
    simulation = simulate_scan(part, size=64, defects=10, seed=3)
    assert ndi.label(simulation.mask, np.ones((3, 3, 3)))[1] == len(simulation.defects) == 10
    assert simulation.part[ndi.maximum_filter(simulation.mask, 3)].all()
    metal = np.median(simulation.scan.data[simulation.part])
    for defect in simulation.defects.to_dicts():
        voxels = simulation.labels == defect["id"]
        assert voxels.sum() == defect["voxels"] >= 2
        np.testing.assert_allclose(np.argwhere(voxels).mean(axis=0) * 0.02, [defect[axis] for axis in "zyx"])
        assert (simulation.scan.data[voxels].mean() > metal) == (defect["kind"] == "inclusion")


def test_the_seed_decides_the_scan():
    first, again, other = (
        simulate_scan("block", size=32, defects=1, seed=seed).scan.data for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_too_many_defects_are_refused():
    with pytest.raises(InputError, match="defects fit"):
        simulate_scan(size=32, defects=1000)
