"""Put artificial defects into a crop of a scan."""

from dataclasses import dataclass

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.volumes.training.crops import INSIDE, OUTSIDE, SKIN, Crop
from flawlight.volumes.training.implants import OUTLINE, Implant

# The faintest implant meets all three.
_LEAST_SIGNAL = 11.0  # signal-to-noise ratio under a matched filter
_LEAST_AMPLITUDE = 1.3  # in units of the noise
_LEAST_SHARE = 0.04  # of the contrast between air and material

_ASSUMED_CONTRAST = 60.0  # in units of the noise, where no air shows the real one
_BRIGHT = 0.35  # the share of compact implants that are inclusions
_MOST_IMPLANTS = 255  # labels are 8-bit
_FRINGE = 0.3  # from this level of the profile up to the outline's, a voxel could be called either way


@dataclass(frozen=True)
class Implanted:
    residual: np.ndarray
    labels: np.ndarray
    """0, or the implant's number, counted from 1."""
    fringe: np.ndarray
    """Voxels just beyond an outline, which could as well be called either way."""
    cores: np.ndarray
    """The voxels that the implants fill before the blur, as an exact mask would mark them."""


def implant(
    crop: Crop, bank: list[Implant], attempts: int, rng: np.random.Generator, skew: float = 1.0
) -> Implanted:
    """Try `attempts` random implants at random places. Those that do not fit are left out.

    Amplitudes are log-uniform from the noise floor to full contrast. A `skew` above 1 makes them fainter.
    """
    residual = crop.residual.astype(np.float32)
    change = np.zeros(residual.shape, np.float32)
    labels = np.zeros(residual.shape, np.uint8)
    fringe, cores = np.zeros(residual.shape, bool), np.zeros(residual.shape, bool)
    sites = np.flatnonzero(crop.zones == INSIDE)
    count = 0
    for site in rng.choice(sites, min(attempts, _MOST_IMPLANTS)) if sites.size else ():
        shape = bank[rng.integers(len(bank))]
        centre = np.array(np.unravel_index(site, residual.shape))
        # Near a face, push the centre up to it or past it, for the defects that a face cuts.
        centre += rng.integers(4) * ((centre >= np.array(residual.shape) - 3).astype(int) - (centre < 3))
        box, profile = _placed(shape.profile, centre, residual.shape, rng)
        zones = crop.zones[box]
        outline = profile > OUTLINE
        buried, shallow = (zones[outline] >= INSIDE).sum(), (zones[outline] == SKIN).sum()
        # One that breaks the skin would be a dent, and dents are not defects.
        if not buried or shallow > (0.1 * buried if shape.extended else 0) or labels[box][outline].any():
            continue
        outline &= zones != OUTSIDE
        amplitudes = profile * _amplitude(shape, profile * (zones != OUTSIDE), crop.contrast, skew, rng)
        if crop.contrast:  # material can be changed only where there is some
            amplitudes *= np.where(zones >= INSIDE, 1, np.clip(1 + residual[box] / crop.contrast, 0, 1))
        count += 1
        change[box] += amplitudes
        labels[box][outline] = count
        fringe[box] |= profile > _FRINGE
        cores[box] |= profile >= shape.core
    if crop.grey_step:  # or a network would learn to spot grey values that the scanner cannot make
        change = np.round(change / crop.grey_step + rng.uniform(-0.3, 0.3)) * crop.grey_step
    return Implanted(residual + change, labels, fringe & (labels == 0), cores)


def _placed(
    profile: np.ndarray, centre: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[Box, np.ndarray]:
    """Turn and mirror the profile at random. Return its box in the crop, and the piece that falls there."""
    profile = np.flip(profile.transpose(rng.permutation(3)), tuple(np.flatnonzero(rng.random(3) < 0.5)))
    start = centre - np.array(profile.shape) // 2
    low, high = np.clip(start, 0, shape), np.clip(start + profile.shape, 0, shape)
    return tuple(map(slice, low, high)), profile[tuple(map(slice, low - start, high - start))]


def _amplitude(
    shape: Implant, profile: np.ndarray, contrast: float | None, skew: float, rng: np.random.Generator
) -> float:
    """Draw an implant's peak in units of the noise: negative for a void, positive for an inclusion."""
    faintest = max(_LEAST_SIGNAL / np.linalg.norm(profile), _LEAST_AMPLITUDE, _LEAST_SHARE * (contrast or 0))
    if shape.extended:  # faint sheets and clouds are what rings, streaks and cupping look like
        faintest *= 2
    bright = not shape.extended and rng.random() < _BRIGHT
    full_contrast = (contrast or _ASSUMED_CONTRAST) * (3 if bright else 1.2)
    strongest = max(full_contrast * np.sqrt(shape.peak), 2 * faintest)
    return float((1 if bright else -1) * faintest * (strongest / faintest) ** (rng.random() ** skew))
