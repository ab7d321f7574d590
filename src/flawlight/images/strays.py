"""The images that were given as sound but look flawed, each with a picture of the place."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from flawlight.errors import readable
from flawlight.images.tones import preview

_SIDE, _CAPTION, _ACROSS = 448, 24, 3  # pixels of a picture and of its caption, and pictures in a row
_RING = 2.5  # patches from the place to the ring around it


@dataclass(frozen=True)
class Stray:
    """An image that `fit` left out.

    Attributes:
        name: Its path.
        place: The x and y, in pixels, at which it looks most flawed. None if it differs as a whole.
        picture: The image, with a ring around that place.
    """

    name: str
    place: tuple[int, int] | None
    picture: Image.Image = field(repr=False)

    @staticmethod
    def of(name: str, image: Tensor, heat: np.ndarray | None) -> "Stray":
        """Return the stray of this `name`, from its scaled `image` and any `heat` of its patches."""
        picture = Image.fromarray(preview(image, _SIDE))
        if heat is None:
            return Stray(readable(name), None, picture)
        shares = ((np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape)[::-1]
        centre, radius = (shares * picture.size).tolist(), _RING * picture.width / heat.shape[1]
        ImageDraw.Draw(picture).circle(centre, radius, outline="#ff6a00", width=2)
        x, y = (shares * image.shape[:1:-1]).astype(int).tolist()
        return Stray(readable(name), (x, y), picture)

    def describe(self) -> str:
        """Return a line that says that it was left out, and why."""
        cause = (
            "it looks flawed at x {}, y {}".format(*self.place) if self.place else "it is unlike the others"
        )
        return f"left out {self.name}: {cause}"


def contact_sheet(strays: Sequence[Stray]) -> bytes:
    """Return the pictures of some `strays` side by side, above their files' names, as a JPEG."""
    step = np.array([_SIDE + 8, _SIDE + _CAPTION])
    size = step * (min(len(strays), _ACROSS), math.ceil(len(strays) / _ACROSS))
    sheet, file = Image.new("RGB", size.tolist(), "white"), io.BytesIO()
    for index, stray in enumerate(strays):
        left, top = (step * divmod(index, _ACROSS)[::-1]).tolist()
        sheet.paste(stray.picture, (left, top))
        below = left, top + stray.picture.height + 3
        ImageDraw.Draw(sheet).text(below, PurePath(stray.name).name, "black", font_size=14)
    sheet.save(file, "JPEG", quality=85)
    return file.getvalue()
