"""The half-height frequency that is measured on a rough part, beside the simulated scanner's true one.

The truth is the spectrum of a point that is scanned without noise, averaged over directions.
"""

import time
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi
from scipy.optimize import brentq

from flawlight import Volume
from flawlight.simulate import Scanner
from flawlight.volumes.scan.quality import quality_of

SIDE, REACH = 96, 8
SCANNERS = {
    "default": Scanner(),
    "sharp": Scanner(blur=0.4),
    "blurred": Scanner(blur=1.6),
    "noisy": Scanner(photons=8000),
    "no cupping": Scanner(hardening=0, scatter=0),
    "cone beam": Scanner.laboratory(),
}


def true_half_height(scanner: Scanner, rng: np.random.Generator) -> float:
    """Return it in line pairs a voxel. The sinc is the voxel's own width, which a part's edge has too."""
    point, place = np.zeros((SIDE,) * 3), (55, 62, 37)
    point[place] = 1
    clean = replace(scanner, photons=1e15, rings=0, scatter=0)
    spread = clean.scan(point, rng)[tuple(slice(at - REACH, at + REACH + 1) for at in place)]
    directions = rng.normal(size=(3, 200))
    heights = np.argwhere(np.ones(spread.shape)) @ (directions / np.linalg.norm(directions, axis=0))

    def modulation(frequency: float) -> float:
        waves = np.exp(2j * np.pi * frequency * heights)
        return np.abs(spread.ravel() @ waves).mean() / spread.sum() * np.sinc(frequency)

    return brentq(lambda frequency: modulation(frequency) - 0.5, 0, 0.6)


def main() -> None:
    """Print a row for each scanner."""
    rng = np.random.default_rng(0)
    bumps = ndi.gaussian_filter(rng.normal(size=(SIDE,) * 3), 1.5)
    radius = np.linalg.norm(np.indices(bumps.shape) - (SIDE - 1) / 2, axis=0)
    ball = np.clip(36.5 - radius + 0.4 * bumps / bumps.std(), 0, 1)
    for name, scanner in SCANNERS.items():
        volume, start = Volume(scanner.scan(ball, rng)), time.perf_counter()
        quality, seconds = quality_of(volume), time.perf_counter() - start
        assert quality
        found, truth = quality["mtf50"], true_half_height(scanner, rng)
        print(
            f"{name:<11} noise {quality['noise_percent']:4.1f} %  true {truth:.3f}  measured {found:.3f}",
            f"({found / truth - 1:+.1%}) in {seconds:.2f} s",
        )


if __name__ == "__main__":
    main()
