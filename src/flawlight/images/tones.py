"""The range of brightness in the sound images, to which every image is then scaled."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from flawlight.errors import InputError
from flawlight.io.photos.reading import Photo

_ABOVE_WHITE = 2.0  # floats that pass this cannot be on the scale of 0 to 1
_LEEWAY = 0.25  # of the range; a new sound image may pass the old ones' extremes a little
_OVERSHOOT = 4.0  # points of score for each e-fold by which an image leaves the range
_FAINT = 0.5  # of the contrast of the faintest sound images; light varies less than this unless it fails
_DARK, _LOG_GAIN = 0.1, 200  # a tenth of the range then shows as over half of it


class Tones(BaseModel):
    """One range serves all images, so a 12-bit camera is seen in full, and a dark part stays dark.

    Attributes:
        low: The darkest value in the sound images.
        high: The brightest.
        scaled: Whether the sound images came as 8 or 16 bits.
        colour: Whether any of them is in colour.
        side: The median image's size, as the root of its area.
        contrast: The standard deviation of the pixels, which 99 % of the sound images reach.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    low: float
    high: float
    scaled: bool
    colour: bool
    side: float
    contrast: float = 0

    @staticmethod
    def of(photo: Photo) -> "Tones":
        """Return the tones of one image."""
        rows, columns, channels = photo.pixels.shape
        low, high, side = photo.pixels.min(), photo.pixels.max(), math.sqrt(rows * columns)
        return Tones(
            low=low, high=high, scaled=photo.scaled, colour=channels > 1, side=side, contrast=_contrast(photo)
        )

    @staticmethod
    def joined(each: list["Tones"]) -> "Tones":
        """Return the tones of several images together.

        Raises:
            InputError: If their values are on scales that cannot be compared.
        """
        low, high = min(one.low for one in each), max(one.high for one in each)
        if high > _ABOVE_WHITE and any(one.scaled for one in each):
            raise InputError(
                f"some sound images have 8 or 16 bits and others are numbers up to {high:g}; use one type"
            )
        widen = max(0.02 * max(abs(low), abs(high), 1e-30) - (high - low), 0) / 2  # for a blank field
        return Tones(
            low=low - widen,
            high=high + widen,
            scaled=all(one.scaled for one in each),
            colour=any(one.colour for one in each),
            side=np.median([one.side for one in each]),
            contrast=np.quantile([one.contrast for one in each], 0.01, method="lower"),
        )

    def apply(self, photo: Photo, name: str) -> tuple[Tensor, float]:
        """Scale an image so that the sound range runs from 0 to 1.

        Args:
            photo: The image.
            name: What to call it in an error.

        Returns:
            The image as (1, channels, rows, columns), and what its going beyond the range adds to its score.
            A network's response levels off, so without that term a far worse defect would score no higher.

        Raises:
            InputError: If its values are on another scale than the sound images' were.
        """
        if photo.scaled and self.high > _ABOVE_WHITE:
            raise InputError(
                f"{name}: has 8 or 16 bits, but the sound images were plain numbers up to {self.high:g}"
            )
        if self.scaled and np.median(photo.pixels[::8, ::8]) > _ABOVE_WHITE:
            raise InputError(f"{name}: holds numbers above 1; give uint8, uint16, or floats from 0 to 1")
        span = self.high - self.low
        beyond = max(self.low - float(photo.pixels.min()), float(photo.pixels.max()) - self.high) / span
        image = (torch.from_numpy(photo.pixels).permute(2, 0, 1)[None] - self.low).div_(span)
        return image.clamp_(-1, 2), _OVERSHOOT * math.log1p(max(beyond - _LEEWAY, 0))

    def faintness(self, photo: Photo) -> float:
        """Return a number from 0 to 1, above 0 only for far less contrast than the sound images have.

        Features are made to ignore the light, so they pass a frame too dark to show a defect.
        """
        return max(1 - _contrast(photo) / (_FAINT * self.contrast), 0) if self.contrast else 0


def _contrast(photo: Photo) -> float:
    return float(np.mean([plane.std(dtype=float) for plane in np.moveaxis(photo.pixels, 2, 0)]))


def resized(image: Tensor, rows: int, columns: int) -> Tensor:
    """Return images of shape (images, channels, rows, columns) at another size, without aliasing."""
    if image.shape[-2:] == (rows, columns):
        return image
    return F.interpolate(image, (rows, columns), mode="bicubic", antialias=True)


def resized_map(values: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return a map at another size, with no value beyond the range that it had."""
    grid = torch.from_numpy(values)[None, None]
    return F.interpolate(grid, (rows, columns), mode="bilinear", antialias=True)[0, 0].numpy()


def preview(image: Tensor, side: int) -> np.ndarray:
    """Return an image from `Tones.apply` as 8-bit RGB, reduced if it is longer than `side` pixels.

    A grey image of more than 8 bits with much near black, such as a radiograph, gets a logarithmic scale.
    """
    scale = min(side / max(image.shape[-2:]), 1)
    rows, columns = (max(1, round(scale * length)) for length in image.shape[-2:])
    small = resized(image, rows, columns)[0].clamp(0, 1)
    if is_deep(image) and _sample(image).quantile(0.1) < _DARK:
        small = (small * _LOG_GAIN).log1p() / math.log1p(_LOG_GAIN)
    levels = (255 * small).round().byte()
    return levels.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()


def is_deep(image: Tensor) -> bool:
    """Return whether an image from `Tones.apply` is grey, and has more levels than 8 bits hold."""
    return image.shape[1] == 1 and len(_sample(image).unique()) > 256


def _sample(image: Tensor) -> Tensor:
    return image.flatten()[:: 1 + image.numel() // 50_000]
