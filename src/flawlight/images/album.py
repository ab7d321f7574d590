"""Small pictures of the sound images, which a model keeps so that a gallery can show the nearest."""

from dataclasses import dataclass, field
from pathlib import PurePath

import imagecodecs
import numpy as np
from torch import Tensor

from flawlight.errors import readable
from flawlight.images.tones import preview

_SIDE = 448  # pixels along the longer side, which is about what the backbone sees
_QUALITY = 75  # so that a picture takes about 20 kB


@dataclass(frozen=True)
class Album:
    """The sound images in the order of fitting. A model that keeps none has an empty album.

    Attributes:
        names: Their file names, without folders.
        pictures: The contents of a JPEG file for each.
    """

    names: list[str] = field(default_factory=list)
    pictures: list[bytes] = field(default_factory=list)

    def add(self, name: str, image: Tensor) -> None:
        """Keep a picture of an image of shape (1, channels, rows, columns)."""
        self.names.append(readable(PurePath(name).name))
        self.pictures.append(bytes(imagecodecs.jpeg8_encode(preview(image, _SIDE), _QUALITY)))

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the pictures as arrays for a model file."""
        return {f"album/{index}": np.frombuffer(one, np.uint8) for index, one in enumerate(self.pictures)}

    @staticmethod
    def restore(names: list[str], arrays: dict[str, np.ndarray]) -> "Album":
        """Return the album of these names, and take its pictures out of `arrays`."""
        return Album(names, [arrays.pop(f"album/{index}").tobytes() for index in range(len(names))])
