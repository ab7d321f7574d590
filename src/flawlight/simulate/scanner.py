"""A CT scanner with a parallel or a cone beam, a broad X-ray spectrum, and filtered back-projection."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import fft
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.simulate import cone_beam

# Five energy bins: share of the photons, and attenuation relative to the middle bin.
_SHARE = np.array([0.15, 0.25, 0.28, 0.2, 0.12], np.float32)
_ATTENUATION = np.array([2.4, 1.45, 1.0, 0.76, 0.62], np.float32)
_OPTICAL_DEPTH = 2.0  # of solid metal as wide as the volume, in the middle bin
_WIDEST_CONE = 15  # degrees: about the widest in use, and the source is still well outside the volume


@dataclass(frozen=True)
class Scanner:
    """The settings of a simulated CT scanner, which decide its noise, blur and artefacts.

    Examples:
        >>> scan = Scanner(rings=0).scan(np.ones((8, 32, 32)), np.random.default_rng(0))
        >>> scan.shape
        (8, 32, 32)
    """

    photons: float = 100_000
    """Counts in an open detector pixel, for each view of a 96-voxel scan. Noise falls as its root."""
    blur: float = 0.8
    """Standard deviation of the focal spot and detector blur, in pixels."""
    hardening: float = 1.5
    """0 is a beam of one energy, with no cupping."""
    scatter: float = 0.06
    """Scattered photons as a share of all."""
    rings: float = 0.012
    """Standard deviation of the detector columns' gain errors."""
    views: float = 1.6
    """Views for each voxel of the volume's width. Under about 1.3, edges throw streaks."""
    cone: float = 0
    """Degrees between the middle ray and one that meets the axis half the volume's width above it."""
    axis: tuple[float, float] = (0, 0)
    """The rotation axis's (y, x) offset from the centre of a slice, in voxels. Rings circle it."""

    @classmethod
    def laboratory(cls, seed: int = 0) -> "Scanner":
        """Return a cone-beam scanner with few views. The seed picks its cone and its off-centre axis."""
        rng = np.random.default_rng(seed)
        y, x = (rng.uniform(3, 10, 2) * rng.choice([-1, 1], 2)).tolist()
        return cls(views=1.1, cone=rng.uniform(4, 9), axis=(y, x))

    def scan(self, density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Project a volume, add the scanner's faults, and reconstruct it.

        Args:
            density: A (z, n, n) volume of density relative to the metal.
            rng: Decides the noise, the rings and the first view's angle.

        Returns:
            The reconstruction, of the same shape. Metal comes out near 1, and air near 0.

        Raises:
            InputError: If there is no view, the cone is too wide, or the axis lies outside the volume.
        """
        slices, _, size = density.shape
        views = int(self.views * size)
        if views < 1 or not 0 <= self.cone <= _WIDEST_CONE or np.hypot(*self.axis) > size / 2:
            raise InputError(
                f"a scanner needs at least one view, a cone of 0 to {_WIDEST_CONE} degrees, "
                f"and an axis within {size / 2:g} voxels of the centre"
            )
        start = rng.uniform(0, np.pi)
        pixels = int(size * np.sqrt(2)) + 6 + 2 * int(np.ceil(np.hypot(*self.axis)))
        lines = np.ascontiguousarray(density.transpose(1, 2, 0), np.float32)
        if self.cone or any(self.axis):
            # A whole turn, in an odd number of views so that no view repeats the opposite one.
            angles = np.linspace(0, 2 * np.pi, views | 1, endpoint=False) + start
            spread = np.tan(np.radians(self.cone)) / (size / 2)
            axis = np.add(self.axis, (size - 1) / 2)
            rows = slices + 2 * int(np.ceil(slices / 2 / (1 - spread * pixels / 2) - slices / 2))
            measured = self._measure(cone_beam.project(lines, angles, pixels, rows, spread, axis), size, rng)
            volume = cone_beam.back_project(_ramp_filtered(measured), angles, size, slices, spread, axis)
        else:
            angles = np.linspace(0, np.pi, views, endpoint=False) + start
            measured = self._measure(_project(lines, angles, pixels), size, rng)
            volume = _back_project(_ramp_filtered(measured), angles, size)
        return volume.transpose(2, 0, 1) * np.float32(np.pi / len(angles) * size / _OPTICAL_DEPTH)

    def _measure(self, paths: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the attenuation that the detector reports for each ray's path through the metal."""
        pixels = paths.shape[1]
        depth = paths * np.float32(_OPTICAL_DEPTH / size)  # (views, pixels, z)
        counts = np.zeros_like(depth)
        for share, attenuation in zip(_SHARE, _ATTENUATION**self.hardening, strict=True):
            counts += share * np.exp(-attenuation * depth)
        counts = ndi.gaussian_filter(counts, (0, self.blur, self.blur))
        counts += self.scatter * (ndi.uniform_filter(counts, (1, pixels, size // 3)) - counts)
        counts *= 1 + self.rings * _gain_errors(counts.shape[1:], rng) * (96 / size)
        photons = self.photons * size / 96  # keeps the noise in each voxel the same at every size
        return -np.log(np.maximum(rng.poisson(counts * photons), 1) / photons).astype(np.float32)


def _gain_errors(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Mostly small, a few large, and drifting slowly up each detector column."""
    drift = ndi.gaussian_filter1d(rng.standard_normal(shape), 12, axis=1)
    return (rng.laplace(0, 0.5, (shape[0], 1)) * (1 + 0.3 * drift / drift.std())).astype(np.float32)


def _ramp_filtered(sinogram: np.ndarray) -> np.ndarray:
    """Ram-Lak, built in space so that it has no offset at zero frequency."""
    pixels = sinogram.shape[1]
    length = 2 * fft.next_fast_len(pixels)
    offset = np.minimum(np.arange(length), length - np.arange(length))
    kernel = np.where(offset % 2, -1 / (np.pi * np.maximum(offset, 1)) ** 2, 0.25 * (offset == 0))
    response = fft.rfft(kernel).real.astype(np.float32)[:, None]
    return np.ascontiguousarray(fft.irfft(fft.rfft(sinogram, length, axis=1) * response, axis=1)[:, :pixels])


@njit(nogil=True, cache=True, fastmath=True)
def _project(volume: np.ndarray, angles: np.ndarray, pixels: int) -> np.ndarray:
    """Joseph's method on a (y, x, z) volume: each ray is interpolated once in each row that it crosses."""
    size, _, slices = volume.shape
    centre = (size - 1) / 2
    result = np.zeros((len(angles), pixels, slices), np.float32)
    for view, angle in enumerate(angles):
        steep = abs(np.cos(angle)) >= abs(np.sin(angle))
        major, minor = (np.cos(angle), np.sin(angle)) if steep else (np.sin(angle), np.cos(angle))
        for pixel in range(pixels):
            ray = result[view, pixel]
            for row in range(size):
                crossing = (pixel - (pixels - 1) / 2 - (row - centre) * minor) / major + centre
                left = int(np.floor(crossing))
                for column in range(max(left, 0), min(left + 2, size)):
                    weight = np.float32((1 - abs(crossing - column)) / abs(major))
                    line = volume[row, column] if steep else volume[column, row]
                    for z in range(slices):
                        ray[z] += weight * line[z]
    return result


@njit(nogil=True, cache=True, fastmath=True)
def _back_project(sinogram: np.ndarray, angles: np.ndarray, size: int) -> np.ndarray:
    _, pixels, slices = sinogram.shape
    centre, cos, sin = (size - 1) / 2, np.cos(angles), np.sin(angles)
    result = np.zeros((size, size, slices), np.float32)
    for y in range(size):
        for view in range(len(angles)):
            for x in range(size):
                position = (x - centre) * cos[view] + (y - centre) * sin[view] + (pixels - 1) / 2
                left = int(position)
                share = np.float32(position - left)
                line, a, b = result[y, x], sinogram[view, left], sinogram[view, left + 1]
                for z in range(slices):
                    line[z] += a[z] + share * (b[z] - a[z])
    return result
