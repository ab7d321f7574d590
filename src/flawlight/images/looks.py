"""A second look at an image that is held back: its flaws at full size, and pictures of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import imagecodecs
import numpy as np
from torch import Tensor

from flawlight.errors import InputError
from flawlight.images.heat import Region
from flawlight.images.model import ImageModel
from flawlight.images.outlines import Flaw, outlined
from flawlight.images.reading import Reading
from flawlight.images.tones import is_deep, preview
from flawlight.io.photos.sets import Item

CROPS = 4
"""The most flaws of one image that get a crop."""

_HELD_SIDE, _OTHER_SIDE = 1024, 448  # pixels at most, which keeps a full gallery small enough to send
_CROP_SIDES = 96, 640  # pixels. A flaw that needs a larger crop is shown reduced.
_QUALITY, _CROP_QUALITY = 80, 92  # of a JPEG, at which a fine scratch still shows


@dataclass(frozen=True)
class Look:
    """An image's `flaws`, hottest first, and whether it also differs as a `whole`."""

    flaws: Sequence[Flaw] = ()
    whole: bool = False


def image_again(model: ImageModel, item: Item, reading: Reading) -> Tensor | None:
    """Return the scaled image that gave a `reading`, or None if its file has been moved or replaced."""
    try:
        photo = item.read()
    except InputError:
        return None
    return model.tones.apply(photo, item.name)[0] if photo.checksum == reading.checksum else None


def look_at(model: ImageModel, reading: Reading, image: Tensor | None) -> Look:
    """Return what makes an image score in the review band or above. With no `image`, nothing is measured."""
    low = model.rule.band[0]
    found = outlined(reading, low, image, model.read_scaled)
    return Look(found.flaws, not found.flaws or (found.rest.whole and found.rest.score > low))


def crop_box(flaw: Region, shape: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return the left, top, right and bottom of the crop around a `flaw` in an image of some `shape`."""
    size = np.minimum(max(round(1.6 * np.ptp(flaw.outline, axis=0).max()), _CROP_SIDES[0]), shape[::-1])
    middle = (flaw.outline.min(axis=0) + flaw.outline.max(axis=0)) / 2
    low = np.clip(middle - size / 2, 0, shape[::-1] - size).astype(int)
    return *low.tolist(), *(low + size).tolist()


def pictures_of(image: Tensor, look: Look | None) -> list[bytes]:
    """Return JPEGs of a scaled `image`, and then of the crops around the first flaws in any `look` at it.

    A crop of more than 8 bits is spread over its own range, so that it shows its detail however dark it is.
    """
    pictures = [imagecodecs.jpeg8_encode(preview(image, _HELD_SIDE if look else _OTHER_SIDE), _QUALITY)]
    for flaw in look.flaws[:CROPS] if look else ():
        left, top, right, bottom = crop_box(flaw, (image.shape[2], image.shape[3]))
        crop = image[..., top:bottom, left:right]
        if is_deep(image):
            crop = 0.1 + 0.8 * (crop - crop.min()) / (crop.max() - crop.min()).clamp(min=1e-6)
        pictures.append(imagecodecs.jpeg8_encode(preview(crop, _CROP_SIDES[1]), _CROP_QUALITY))
    return list(map(bytes, pictures))
