"""Refuse an image by the size that its header claims, before any of it is decoded."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from flawlight.errors import InputError


@dataclass(frozen=True)
class SizeLimit:
    """The largest image that one kind of input may hold."""

    advice: str
    """A clause that states the limit, and then the remedy."""
    pixels: int
    channels: int = 1
    """Those of an image with that many pixels. A smaller one may have more."""
    side: float = math.inf

    def check(self, name: object, sides: Sequence[int], channels: int = 1) -> None:
        """Check an image's size, given with its rows before its columns.

        Raises:
            InputError: If it is too large.
        """
        values = math.prod(sides) * max(channels, self.channels)
        if values > self.pixels * self.channels or max(*sides, channels) > self.side:
            depth = f" in {channels} channels" if channels > self.channels else ""
            size = " x ".join(map(str, sides[::-1]))
            raise InputError(f"{name}: claims {size} pixels{depth}, and {self.advice}")

    @contextmanager
    def opened(self, path: Path) -> Iterator[Image.Image]:
        """Open an image with Pillow, which reads only its header.

        Raises:
            InputError: If it claims to be too large.
        """
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(path)
        except Image.DecompressionBombError as error:
            raise InputError(f"{path}: claims too many pixels, and {self.advice}") from error
        with image:
            self.check(path, image.size[::-1], Image.getmodebands(image.mode))
            yield image
