"""What the detector found in a lot of photographs. It is stored once, and no decision changes it."""

import hashlib
import os
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

Outline = list[tuple[float, float]]
"""The x and y of its corners, in pixels, ending where they began."""

CALLS: dict[str, Any] = {
    "path": pl.String,
    **dict.fromkeys(("score", "p_value", "uncertainty"), pl.Float64),
    "is_anomaly": pl.Boolean,
}


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class Spot(_Stored):
    """One flaw in an image. Its sizes are in pixels."""

    x: float
    y: float
    area: float
    length: float
    outline: Outline
    measured: bool
    """If not, it is outlined by its heat, whose sizes it has."""
    shortest: float
    longest: float
    """The least and the most that its length may be."""
    is_sure: bool
    """Whether it alone puts its image above the review band."""
    crop: tuple[int, int, int, int] | None
    """The left, top, right and bottom of its own picture, if it has one."""


class Shot(_Stored):
    """What is known of an image that is held back or pictured."""

    shape: tuple[int, int]
    checksum: int
    spots: list[Spot] = []
    is_whole: bool = False
    """Whether it differs in a way that no place explains."""
    flawed: bool | None = None
    """What its label says."""
    labelled: list[Outline] = []
    nearest: int | None = None
    """The number of the sound image that is most like it."""


class Evidence(_Stored):
    """A lot's scores and flaws. An image is known by its row, which is one less than its number."""

    format_version: Literal[1] = 1
    facts: dict[str, Any]
    """What summary.json says of the scores."""
    detector: str
    base: str
    """The folder from which the images' paths lead."""
    pixel_size: float | None
    """In millimetres."""
    missed: float
    """The pixels across the widest implanted spots that the model often missed, or 0."""
    rules: dict[str, Any] | None
    """Those that it was first judged by."""
    calls: dict[str, list[Any]]
    """The columns of `CALLS`."""
    shapes: list[tuple[int, int] | None]
    """The rows and columns of each image that could be read."""
    doubts: dict[int, str]
    """What is wrong with the way that an image was taken."""
    shots: dict[int, Shot]
    sound_names: dict[int, str] = {}

    @cached_property
    def table(self) -> pl.DataFrame:
        """The `calls`."""
        return pl.DataFrame(self.calls, CALLS)

    @cached_property
    def common(self) -> str:
        """The start of every image's path, which is the folder that holds them all."""
        paths = self.calls["path"]
        above = (f"{parent}{os.sep}" for parent in PurePath(paths[0]).parents)
        return next((one for one in above if all(path.startswith(one) for path in paths)), "")

    @cached_property
    def names(self) -> list[str]:
        """The images' paths from there."""
        return [path.removeprefix(self.common) for path in self.calls["path"]]

    @cached_property
    def content(self) -> bytes:
        """Its file."""
        return self.model_dump_json().encode()

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of its file."""
        return hashlib.sha256(self.content).hexdigest()

    @staticmethod
    def of(content: bytes) -> "Evidence":
        """Return the evidence whose file has this `content`."""
        evidence = Evidence.model_validate_json(content)
        vars(evidence)["content"] = content
        return evidence
