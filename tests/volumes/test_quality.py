"""A scan's noise and sharpness, against blurs and noises that are known."""

import json

import numpy as np
import pytest
from scipy import ndimage as ndi
from scipy.optimize import brentq

from flawlight import Volume, VolumeDetector
from flawlight.report.blocks import as_data
from flawlight.report.quality import quality_section
from flawlight.simulate.scanner import Scanner
from flawlight.volumes.scan.quality import quality_of

SIDE = 64
BLURS = {
    "sharp": lambda f: np.exp(-2 * (np.pi * 0.6 * f) ** 2),
    "wide": lambda f: np.exp(-2 * (np.pi * 1.8 * f) ** 2),
    "halo": lambda f: 0.7 * np.exp(-2 * (np.pi * 0.5 * f) ** 2) + 0.3 * np.exp(-2 * (np.pi * 1.5 * f) ** 2),
    "sharpened": lambda f: np.exp(-((f / 0.27) ** 4)),
}


def ball(radius=22.0, sides=(1, 1, 1), rough=0.0):
    """The share of each voxel in a ball. Its ramp is a voxel's own width, whose MTF is a sinc."""
    axes = [(np.arange(SIDE) - 31.3) * side for side in sides]
    distance = np.sqrt(sum(one**2 for one in np.meshgrid(*axes, indexing="ij")))
    bumps = ndi.gaussian_filter(np.random.default_rng(1).normal(size=distance.shape), 1.5)
    return np.clip(0.5 + radius - distance + rough * bumps / bumps.std(), 0, 1)


def scanned(shares, mtf=BLURS["sharp"], noise=0.03, sides=(1, 1, 1)):
    axes = np.meshgrid(*(np.fft.fftfreq(SIDE, side) for side in sides), indexing="ij")
    blurred = np.fft.ifftn(np.fft.fftn(shares) * mtf(np.sqrt(sum(one**2 for one in axes)))).real
    return 5000 + 10_000 * (blurred + np.random.default_rng(0).normal(0, noise, shares.shape))


def half_height(mtf):
    return brentq(lambda f: mtf(f) * np.sinc(f) - 0.5, 0, 1)


@pytest.mark.parametrize("rough", [0, 0.3])
@pytest.mark.parametrize("name", BLURS)
def test_the_mtf_is_that_of_a_known_blur(name, rough):
    quality, mtf = quality_of(Volume(scanned(ball(rough=rough), BLURS[name]), (0.02,) * 3)), BLURS[name]
    assert quality["mtf50"] == pytest.approx(half_height(mtf) / 0.02, rel=0.07)
    frequencies = 0.02 * np.array(quality["mtf"]["frequency"])
    assert quality["mtf"]["modulation"] == pytest.approx(mtf(frequencies) * np.sinc(frequencies), abs=0.08)


def test_the_mtf_is_that_of_the_simulated_scanner():
    """The truth is the spectrum of a point that is scanned without noise."""
    point, rng = np.zeros((SIDE,) * 3), np.random.default_rng(0)
    point[32, 36, 27] = 1
    spread = Scanner(photons=1e15, rings=0, scatter=0).scan(point, rng)[26:39, 30:43, 21:34]
    directions = rng.normal(size=(3, 50))
    heights = np.argwhere(np.ones(spread.shape)) @ (directions / np.linalg.norm(directions, axis=0))
    truth = half_height(
        lambda f: np.abs(spread.ravel() @ np.exp(2j * np.pi * f * heights)).mean() / spread.sum()
    )
    assert quality_of(Volume(Scanner().scan(ball(rough=0.3), rng)))["mtf50"] == pytest.approx(truth, rel=0.1)


def test_the_blur_is_a_length_in_voxels_of_unequal_sides():
    sides = (1.5, 1, 1)
    grey = scanned(ball(sides=sides), BLURS["wide"], sides=sides)
    assert quality_of(Volume(grey, (0.03, 0.02, 0.02)))["blur"] == pytest.approx(0.02 * 1.82, rel=0.07)


@pytest.mark.parametrize("noise", [0.01, 0.04, 0.15])
def test_the_noise_and_the_contrast_that_a_detail_needs_are_those_of_white_noise(noise):
    quality = quality_of(Volume(scanned(ball(), noise=noise)))
    assert quality["noise_percent"] == pytest.approx(100 * noise, rel=0.05)
    assert quality["contrast_to_noise"] == pytest.approx(1 / noise, rel=0.05)
    assert quality["mtf50"] == pytest.approx(half_height(BLURS["sharp"]), rel=0.1)
    needed = dict(zip(*quality["contrast_detail"].values(), strict=True))
    assert needed[4] == pytest.approx(300 * noise / 8 / BLURS["sharp"](1 / 8) / np.sinc(1 / 8), rel=0.2)


def test_padding_and_faces_along_the_grid_do_not_mislead():
    block = np.pad(np.ones((32,) * 3), 16)
    grey = np.pad(scanned(block, BLURS["wide"]), [(0, 0), (24, 24), (24, 24)], "reflect")
    grey = np.pad(grey, [(0, 0), (8, 8), (8, 8)])
    assert quality_of(Volume(grey))["blur"] == pytest.approx(1.8, rel=0.1)


@pytest.mark.parametrize(
    "grey",
    [
        np.random.default_rng(0).normal(size=(40, 40, 40)),
        np.full((40, 40, 40), np.nan),
        np.ones((40, 40, 40), bool),
        np.arange(60, dtype=np.uint8).reshape(3, 4, 5),
        np.indices((40, 40, 40))[2].astype(">u2"),
    ],
)
def test_info_gives_no_quality_where_there_is_no_surface(run, grey):
    np.save("scan.npy", grey)
    code, printed, _ = run("info", "scan.npy")
    assert code == 0 and "quality    unknown" in printed


def test_info_the_summary_and_the_report_agree(run, lenient):
    np.save("scan.npy", grey := scanned(ball()))
    shown = json.loads(run("info", "scan.npy", "--json", "--voxel-size", "20um")[1])["scan_quality"]
    assert "% of the contrast" in run("info", "scan.npy")[1]
    result = lenient.inspect(Volume(grey, (0.02,) * 3))
    summary = result.summary
    for key in ("noise_percent", "blur"):
        assert summary["scan_quality"][key] == pytest.approx(shown[key], rel=0.04)
    drawn, plain = (str(as_data(quality_section(summary, is_drawn))) for is_drawn in (True, False))
    assert drawn.count('role="img"') == 2 and "<svg" not in plain and "line pairs per mm" in plain
    assert "line pairs per mm" in result.page(summary)
    del summary["scan_quality"]
    assert not quality_section(summary, True).blocks


def test_a_scan_with_no_air_has_no_quality():
    grey = scanned(np.ones((SIDE,) * 3))[:40, :40, :40]
    assert VolumeDetector(detector="contrast").inspect(grey).summary["scan_quality"] is None
