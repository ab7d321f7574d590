"""Whether a photograph was taken as the sound ones were: in focus, and in the same light."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict

from flawlight.io.photos.reading import Photo

_OCTAVES, _COARSEST = 6, 16  # the most scales that are compared, and the pixels across the last of them
# Of the steps between pixels. The low one follows a texture whatever flaw is in it. The high one follows a
# smooth part's few edges, where the sensor's noise, which no lens blurs, makes up all the other steps.
_POWERS = 0.5, 4
_SOFTER = 0.6  # of the detail of the softest sound images, which a blur of about a pixel leaves
_LIGHT = 1.5  # times darker or brighter than any sound image
_CLIPPED = 0.1  # of the image, beyond what is white in any sound one
_WHITE = 0.995


class Conditions(BaseModel):
    """The light and the focus of one image, or the limits of those among several.

    Attributes:
        darkest: The lowest median brightness.
        brightest: The highest.
        clipped: The greatest share of white pixels.
        detail: The least typical and the least strong step between pixels, at full size and at each halving.
        sharpness: The least ratio of each of those to the one two halvings coarser.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    darkest: float
    brightest: float
    clipped: float
    detail: tuple[float, ...]
    sharpness: tuple[float, ...]

    @staticmethod
    def of(photo: Photo) -> "Conditions":
        """Return those of one image."""
        # A colour camera's green is its sharpest and least noisy channel.
        grey = torch.from_numpy(photo.pixels[..., photo.pixels.shape[2] // 2])[None, None]
        steps: list[float] = []
        sample = grey[..., :: math.ceil(grey.shape[2] / 256), :: math.ceil(grey.shape[3] / 256)]
        while len(steps) < _OCTAVES * len(_POWERS) and min(grey.shape[2:]) >= _COARSEST:
            stride = math.ceil(math.sqrt(grey.numel()) / 512)
            both = grey[..., ::stride, :].diff(dim=3), grey[..., ::stride].diff(dim=2)
            # Shaking blurs one axis alone.
            steps += [min(float(one.abs().pow_(p).mean()) ** (1 / p) for one in both) for p in _POWERS]
            grey = F.avg_pool2d(grey, 2)
        level, white = float(sample.median()), float((sample > _WHITE).float().mean()) * photo.scaled
        ratios = [
            fine / max(coarse, 1e-12) for fine, coarse in zip(steps, steps[2 * len(_POWERS) :], strict=False)
        ]
        return Conditions(darkest=level, brightest=level, clipped=white, detail=steps, sharpness=ratios)

    @staticmethod
    def joined(each: list["Conditions"]) -> "Conditions":
        """Return the limits among several images. One soft image in twenty does not set them."""

        def least(name: str) -> list[float]:
            scales = zip(*(getattr(one, name) for one in each), strict=False)
            return [float(np.quantile(values, 0.05, method="nearest")) for values in scales]

        return Conditions(
            darkest=min(one.darkest for one in each),
            brightest=max(one.brightest for one in each),
            clipped=max(one.clipped for one in each),
            detail=least("detail"),
            sharpness=least("sharpness"),
        )

    def doubt(self, photo: Photo) -> str:
        """Return what is wrong with the way that an image was taken, if anything is."""
        own = Conditions.of(photo)
        if self.darkest > 0 and own.darkest < self.darkest / _LIGHT:
            return "It is badly lit, or shows no part: far darker than any sound image."
        is_brighter = self.darkest > 0 and own.brightest > self.brightest * _LIGHT
        if is_brighter or own.clipped > self.clipped + _CLIPPED:
            return "It is badly lit: far brighter than any sound image."
        scales = zip(own.detail, self.detail, own.sharpness, self.sharpness, strict=False)
        if any(a < _SOFTER * b and c < _SOFTER * d for a, b, c, d in scales):
            return "It is out of focus, or the part has moved."
        return ""
