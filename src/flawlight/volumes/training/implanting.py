"""Put artificial defects into a crop of a scan."""

from dataclasses import dataclass

import numpy as np

from flawlight.arrays.boxes import Box
from flawlight.arrays.filters import smoothed
from flawlight.arrays.morphology import closed, dilated, eroded
from flawlight.volumes.scan.scan import ASSUMED_CONTRAST
from flawlight.volumes.training.crops import INSIDE, OUTSIDE, SKIN, Crop
from flawlight.volumes.training.implants import OUTLINE, Bank, Implant, random_crack_across

# The faintest implant meets all three. The texture of real scans makes fainter blobs by itself.
_LEAST_SIGNAL = 11.0  # signal-to-noise ratio under a matched filter
_LEAST_AMPLITUDE = 2.0  # in units of the noise
_LEAST_SHARE = 0.04  # of the contrast between air and material
_LEAST_OPEN_SHARE = 0.125  # the same for one that meets the surface, since rough skin varies by more

_SKEW = 2.4  # towards faint amplitudes, which teach the most and which most real defects have
_DARKEST, _BRIGHTEST = 1.2, 6.0  # of the contrast: air with the overshoot of a filter, and tungsten in steel
_MOST_IMPLANTS = 255  # labels are 8-bit
_FRINGE = 0.3  # from this level of the profile up to the outline's, a voxel could be called either way
_LEAST_CRACK = 20  # voxels within the part: rough skin has smaller notches
_WIDEST_CRACK = 6  # voxels across a blurred outline


@dataclass(frozen=True)
class _Place:
    """A kind of place for implants. Cracks in thin walls would be rare if all voxels were as likely."""

    odds: float
    room: int
    """The voxels from which a crop gives it its full odds."""
    extended: float
    """The share of its implants that are sheets, lines and large voids."""


_ANYWHERE, _SHALLOW, _THIN = _Place(2.5, 8000, 0.05), _Place(3.5, 1500, 0.05), _Place(1.6, 500, 0.25)
_ACROSS = _Place(1.8, 800, 1)  # cracks that are drawn to cut across a wall or strut


@dataclass(frozen=True)
class Implanted:
    """A crop's grey values with implants in them, and where those lie."""

    residual: np.ndarray
    labels: np.ndarray
    """0, or the implant's number, counted from 1."""
    fringe: np.ndarray
    """Voxels just beyond an outline, which could as well be called either way."""
    cores: np.ndarray
    """The voxels that the implants fill before the blur, as an exact mask would mark them."""


def implant(crop: Crop, bank: Bank, attempts: int, rng: np.random.Generator, at_surface: bool) -> Implanted:
    """Try random implants at random places. Those that do not fit are left out.

    Args:
        crop: The sound material.
        bank: The shapes to choose from.
        attempts: How many to try.
        rng: Decides their shapes, places and amplitudes.
        at_surface: Whether they may lie in the skin, break the surface and cut through walls.
    """
    residual, part = crop.residual.astype(np.float32), crop.part
    material, change = material_share(residual, part, crop.contrast), np.zeros(part.shape, np.float32)
    labels, count = np.zeros(part.shape, np.uint8), 0
    fringe, cores = np.zeros(part.shape, bool), np.zeros(part.shape, bool)
    for shape, centre in _choices(crop, material, bank, min(attempts, _MOST_IMPLANTS), rng, at_surface):
        box, profile = placed(shape.profile, centre, part.shape)
        drawn, zones = profile > OUTLINE, crop.zones[box]
        outline, is_open = drawn & part[box], bool((zones[drawn] < INSIDE).any())
        if not outline.any() or labels[box][outline].any():
            continue
        if is_open and not (at_surface and _is_no_dent(shape, drawn, zones)):
            continue
        seen = profile * material[box]
        count += 1
        change[box] += seen * _amplitude(shape, seen, crop.contrast, is_open, rng)
        labels[box][outline] = count
        fringe[box] |= profile > _FRINGE
        cores[box] |= (profile >= shape.core) & part[box]
    if crop.grey_step:  # or a network would learn to spot grey values that the scanner cannot make
        change = np.round(change / crop.grey_step + rng.uniform(-0.3, 0.3)) * crop.grey_step
    return Implanted(residual + change, labels, fringe & (labels == 0), cores)


def material_share(residual: np.ndarray, part: np.ndarray, contrast: float | None) -> np.ndarray:
    """Return how much of each voxel is material, which is all that a defect can change.

    Args:
        residual: The grey values less their background, in units of the noise.
        part: Which voxels are in the part.
        contrast: The contrast between air and material in the same units, if it is known.
    """
    if not contrast or part.all():
        return part.astype(np.float32)
    share = np.clip(1 + smoothed(residual, 0.5) / np.float32(contrast), 0, 1)
    return np.where(eroded(part, 2), np.float32(1), share * dilated(part, 2))


def _choices(
    crop: Crop, material: np.ndarray, bank: Bank, count: int, rng: np.random.Generator, at_surface: bool
) -> list[tuple[Implant, np.ndarray]]:
    """Return shapes and their centres. The extended ones come first, since they need the most room."""
    inside, choices = crop.zones == INSIDE, []
    sites = {_ANYWHERE: np.flatnonzero(inside)}
    if at_surface:
        thin = crop.thin & (inside | (crop.zones == SKIN))
        sites[_SHALLOW] = np.flatnonzero(inside & ~eroded(crop.part, 4))
        sites[_THIN] = np.flatnonzero(thin & (inside | (material > 0.75)))
        sites[_ACROSS] = np.flatnonzero(thin & bool(bank.extended))
    odds = np.array([place.odds * min(len(some) / place.room, 1) for place, some in sites.items()])
    if not odds.any():
        return []
    for (place, some), times in zip(sites.items(), rng.multinomial(count, odds / odds.sum()), strict=True):
        centres = np.transpose(np.unravel_index(some[rng.integers(len(some) or 1, size=times)], inside.shape))
        if place is _ACROSS:
            choices += [(random_crack_across(crop.part, centre, rng), centre) for centre in centres]
            continue
        # Near a face, push the centre up to it or past it, for the defects that a face cuts.
        outwards = (centres >= np.array(inside.shape) - 3).astype(int) - (centres < 3)
        for centre in centres + rng.integers(4, size=(times, 1)) * outwards:
            shapes = bank.extended if bank.extended and rng.random() < place.extended else bank.compact
            choices.append((shapes[int(rng.random() * len(shapes))].turned(rng), centre))
    return sorted(choices, key=lambda choice: not choice[0].extended)


def placed(profile: np.ndarray, centre: np.ndarray, shape: tuple[int, ...]) -> tuple[Box, np.ndarray]:
    """Return a profile's box in a crop of this shape, and the piece of it that falls there."""
    box, piece = [], []
    for middle, length, side in zip(centre.tolist(), profile.shape, shape, strict=True):
        start = middle - length // 2
        low, high = min(max(start, 0), side), min(max(start + length, 0), side)
        box.append(slice(low, high))
        piece.append(slice(low - start, high - start))
    return tuple(box), np.ascontiguousarray(profile[*piece])


def _is_no_dent(shape: Implant, drawn: np.ndarray, zones: np.ndarray) -> bool:
    """Return whether an implant that meets the surface differs from rough skin.

    A lump must lie nearly all within the part, and a dark one half under the skin. A crack must have
    material on both its sides.
    """
    part = zones > OUTSIDE
    within, buried = np.count_nonzero(part[drawn]), np.count_nonzero(zones[drawn] >= INSIDE)
    if not shape.extended:
        least_within, least_buried = (0.8, 0.2) if shape.bright else (0.85, 0.5)
        return bool(within >= least_within * drawn.sum() and buried >= least_buried * within)
    if within < _LEAST_CRACK:
        return False
    if shape.bright or shape.cuts_across or buried >= 0.9 * within:
        return True
    return bool(np.count_nonzero(closed(part & ~drawn, _WIDEST_CRACK // 2) & drawn & part) >= 0.6 * within)


def _amplitude(
    shape: Implant,
    seen: np.ndarray,
    contrast: float | None,
    is_open: bool,
    rng: np.random.Generator,
) -> float:
    """Draw an implant's peak in units of the noise: negative for a void, positive for an inclusion."""
    signal = max(float(np.square(seen).sum()) ** 0.5, 0.1)
    faintest = max(_LEAST_SIGNAL / signal, _LEAST_AMPLITUDE, _LEAST_SHARE * (contrast or 0))
    if shape.extended:  # faint sheets and clouds are what rings, streaks and cupping look like
        faintest *= 2
    if is_open:
        faintest = max(faintest, _LEAST_OPEN_SHARE * (contrast or 0))
    full_contrast = (contrast or ASSUMED_CONTRAST) * (_BRIGHTEST if shape.bright else _DARKEST)
    strongest = max(full_contrast * np.sqrt(shape.peak), 2 * faintest)
    if shape.cuts_across:  # it is empty, so only the blur and cupping make it fainter
        return float(-strongest * rng.uniform(0.4, 1))
    height = rng.random() ** (1 if is_open else _SKEW)  # faint ones would teach rough skin as defects
    return float((1 if shape.bright else -1) * faintest * (strongest / faintest) ** height)
