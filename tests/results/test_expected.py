"""The expected scan is what the scanner would have shown of the same part without its faults."""

import bracket
import numpy as np
import pytest
from phantoms import BAR, PORE, projected, sized
from scipy import ndimage as ndi

from flawlight import Inspection, VolumeDetector
from flawlight.arrays.boxes import whole
from flawlight.results.expected import expected_grey

CONTRAST = VolumeDetector(detector="contrast")


def misses(result, sound, folder):
    """Return how far a saved result's expected scan lies from a sound part's, in shares of its contrast."""
    loaded = Inspection.load(result.save(folder / "result").parent)
    expected, contrast = expected_grey(loaded, whole(sound.shape))
    return (expected - sound) / contrast


def test_without_a_drawing_it_fills_the_voids_and_keeps_the_cupping(tmp_path):
    sound = np.mean([projected(BAR, seed) for seed in (1, 2)], axis=0)
    flawed = projected(BAR * (1 - PORE))
    off, core = (
        misses(CONTRAST.inspect(sized(flawed)), sound, tmp_path),
        ndi.binary_erosion(BAR > 0.5, None, 4),
    )
    assert abs(off[PORE > 0.5].mean()) < 0.05
    contrast = np.median(sound[core]) - np.median(sound[BAR == 0])
    assert off[core].std() < 0.85 * sound[core].std() / contrast  # it is nearer than any even grey
    assert np.abs(off).mean() < 0.07


def test_with_a_drawing_it_has_the_drawn_shape(tmp_path):
    bracket.drawing().export(tmp_path / "bracket.stl")
    lumpy = bracket.added(lambda places: bracket.ball(places, (-2, 12, 8), 4))
    result = CONTRAST.inspect(bracket.scan(lumpy), cad=tmp_path / "bracket.stl")
    off = misses(result, bracket.scan(roughness=0).data, tmp_path)
    lump = bracket.density(lumpy, roughness=0) - bracket.density(roughness=0) > 0.9
    assert lump.sum() > 50
    assert off[lump].mean() == pytest.approx(0, abs=0.08)
    assert np.quantile(np.abs(off), 0.999) < 0.25
