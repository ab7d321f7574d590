"""Photographs of a simulated circuit board, rightly or wrongly assembled, with exact truth."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw

Fault = Literal["missing", "swapped", "recoloured"]

FAULTS: tuple[Fault, ...] = ("missing", "swapped", "recoloured")

_Colour = tuple[int, int, int]

_COLOURS: tuple[_Colour, ...] = (
    (30, 30, 34),
    (190, 45, 40),
    (45, 75, 180),
    (215, 185, 60),
    (205, 205, 200),
    (150, 100, 60),
)
_SOLDER_MASKS: tuple[_Colour, ...] = ((25, 105, 60), (20, 60, 105), (95, 30, 45))
_TABLE, _SOLDER, _COPPER = (70, 70, 72), (170, 172, 176), (150, 140, 70)
_PACKAGES = ("chip", "can", "resistor")
_OVERSAMPLING = 2  # the board is drawn this much larger and then reduced, which smooths its edges
_PLACEMENT = 0.004  # of the image's side: the standard deviation of a component's position on its pads
_SHIFT = 0.03  # of the image's side: the most that the board lies off centre
_TURN = 3.0  # degrees: the most that it is turned
_EXPOSURE, _TINT, _SLOPE = 0.2, 0.04, 0.15  # the most that light varies: in all, by channel, and across
_NOISE = 3.0  # grey levels


@dataclass(frozen=True)
class Board:
    """One photograph.

    Attributes:
        image: uint8 of shape (side, side, 3).
        truth: Of shape (side, side). True where a wrong component is, or where the right one should be.
    """

    image: np.ndarray
    truth: np.ndarray


@dataclass(frozen=True)
class _Component:
    package: str
    colour: _Colour
    reach: tuple[float, float]
    """Half its width and height, as shares of the image's side."""


def simulate_board(seed: int, fault: Fault | None = None, *, design: int = 0, side: int = 256) -> Board:
    """Photograph a board of nine components, at a slightly random position and in slightly random light.

    Args:
        seed: Chooses the position, the light, the noise and the components that a fault affects.
        fault: One component is missing, two that differ are swapped, or one has another's colour.
        design: Chooses the board's colour, tracks and components. Boards of one design share a layout.
        side: The image's width and height in pixels.

    Returns:
        The image, and where the fault is.

    >>> board = simulate_board(0, "swapped", side=64)
    >>> board.image.shape, bool(board.truth.any())
    ((64, 64, 3), True)
    """
    plan, rng, scale = (
        np.random.default_rng([0, design]),
        np.random.default_rng([1, seed]),
        side * _OVERSAMPLING,
    )
    places = np.stack(np.meshgrid(*[(0.27, 0.5, 0.73)] * 2), axis=2).reshape(-1, 2)
    places += plan.uniform(-0.02, 0.02, places.shape)
    intended = [_component(plan) for _ in places]
    picture, truth = _bare_board(plan, places, scale), Image.new("L", (scale, scale))
    places += rng.normal(0, _PLACEMENT, places.shape)
    for place, right, fitted in zip(places, intended, _assembled(intended, fault, rng), strict=True):
        if fitted:
            _draw(ImageDraw.Draw(picture), fitted, place, scale)
        if fitted != right:
            for one in filter(None, (right, fitted)):
                ImageDraw.Draw(truth).rectangle(_box(place, one.reach, scale), 255)
    turn, shift = rng.uniform(-_TURN, _TURN), tuple(scale * rng.uniform(-_SHIFT, _SHIFT, 2))
    image, mask = (
        np.asarray(
            one.rotate(turn, Image.Resampling.BILINEAR, translate=shift, fillcolor=fill).reduce(_OVERSAMPLING)
        )
        for one, fill in ((picture, _TABLE), (truth, 0))
    )
    return Board(_lit(image, rng), mask > 127)


def _component(plan: np.random.Generator) -> _Component:
    package, reach = str(plan.choice(_PACKAGES)), plan.uniform(0.035, 0.07)
    return _Component(
        package,
        _COLOURS[plan.integers(len(_COLOURS))],
        (reach, reach / 2 if package == "resistor" else reach),
    )


def _assembled(
    intended: list[_Component], fault: Fault | None, rng: np.random.Generator
) -> list[_Component | None]:
    fitted: list[_Component | None] = list(intended)
    first = rng.integers(len(intended))
    chosen = intended[first]
    if fault == "missing":
        fitted[first] = None
    elif fault == "swapped":
        looks = [(one.package, one.colour) for one in intended]
        second = rng.choice([index for index, look in enumerate(looks) if look != looks[first]])
        fitted[first], fitted[second] = intended[second], chosen
    elif fault == "recoloured":
        others = sorted({one.colour for one in intended} - {chosen.colour})
        fitted[first] = replace(chosen, colour=others[rng.integers(len(others))])
    return fitted


def _bare_board(plan: np.random.Generator, places: np.ndarray, scale: int) -> Image.Image:
    picture = Image.new("RGB", (scale, scale), _TABLE)
    pen, width = ImageDraw.Draw(picture), max(scale // 200, 1)
    pen.rectangle(_box(np.full(2, 0.5), 0.41, scale), _SOLDER_MASKS[plan.integers(len(_SOLDER_MASKS))])
    for start, end in plan.choice(places, (10, 2)) + plan.uniform(-0.03, 0.03, (10, 2, 2)):
        pen.line((scale * np.array([start, (start[0], end[1]), end])).ravel().tolist(), _COPPER, width)
    for hole in np.array([(0.13, 0.13), (0.13, 0.87), (0.87, 0.13), (0.87, 0.87)]):
        pen.ellipse(_box(hole, 0.018, scale), _TABLE, _SOLDER, width)
    return picture


def _draw(pen: ImageDraw.ImageDraw, component: _Component, place: np.ndarray, scale: int) -> None:
    reach = np.array(component.reach)
    if component.package == "can":
        pen.ellipse(_box(place, reach, scale), component.colour)
        pen.ellipse(_box(place, reach / 3, scale), _SOLDER)
        return
    legs = np.linspace(-0.75, 0.75, 4) if component.package == "chip" else np.zeros(1)
    for leg in legs:
        pen.rectangle(_box(place + reach * (0, leg), reach * (1, 0.5 / len(legs)), scale), _SOLDER)
    pen.rectangle(_box(place, reach * (0.75, 1), scale), component.colour)


def _box(centre: np.ndarray, reach: np.ndarray | tuple[float, float] | float, scale: int) -> list[float]:
    return (scale * np.concatenate([centre - reach, centre + reach])).tolist()


def _lit(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    across = np.linspace(-0.5, 0.5, len(image))
    field = 1 + np.add.outer(*np.outer(rng.uniform(-_SLOPE, _SLOPE, 2), across))
    gain = (1 + rng.uniform(-_EXPOSURE, _EXPOSURE)) * (1 + rng.uniform(-_TINT, _TINT, 3))
    return (
        (image * gain * field[..., None] + rng.normal(0, _NOISE, image.shape)).clip(0, 255).astype(np.uint8)
    )
