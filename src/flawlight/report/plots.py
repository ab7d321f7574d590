"""Small SVG drawings that serve the page and the PDF alike, and take the colour of the text around them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup, escape
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from PIL import Image

from flawlight.report.pictures import image_uri

WIDTH = 340
"""Of a plot with axes, in pixels. That fits a telephone, so its letters never shrink."""

_LETTER, _LINE = 8, 12  # pixels across a digit and up it
_CLEAR = (3, 0)  # pixels that keep a label from its point, and from reading as one with its neighbour
_SYMBOL = 7  # pixels from a label to another point, which is further than its own is
_TICK_ROOM = 30  # pixels between the labels of two ticks
_SMOOTH = 0.3  # pixels by which a line may stray from its points
_FINEST = 1.5  # an image's pixels for each of the drawing's


class Drawing:
    """A rectangle whose first coordinate grows to the right, and whose second grows upwards.

    Args:
        title: What it shows, for a reader who cannot see it.
        ends: The low and the high corner.
        size: Its width and height in pixels.
    """

    def __init__(self, title: str, ends: Any, size: Sequence[float]) -> None:
        self.title, self.ends, self.size = title, np.array(ends, float), np.array(size, float)
        self._marks: list[str] = []
        self._labels: list[tuple[np.ndarray, np.ndarray]] = []

    def pixels(self, points: Any) -> np.ndarray:
        """Return where points lie, from the top left corner."""
        shares = (np.reshape(points, (-1, 2)) - self.ends[0]) / (self.ends[1] - self.ends[0])
        return (shares * (1, -1) + (0, 1)) * self.size

    def image(self, pixels: np.ndarray, ends: Any) -> None:
        """Lay an image, whose first row is its top, between a low and a high corner."""
        (left, bottom), (right, top) = self.pixels(ends)
        picture = Image.fromarray(pixels.astype(np.uint8))
        most = np.ceil(_FINEST * np.array([right - left, bottom - top])).astype(int).tolist()
        shrunk = picture.resize(np.minimum(picture.size, most).clip(1).tolist(), Image.Resampling.BOX)
        uri = image_uri(np.array(shrunk), "PNG")
        self._marks.append(
            f'<image x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}" height="{bottom - top:.1f}" '
            f'preserveAspectRatio="none" image-rendering="optimizeSpeed" href="{uri}"/>'
        )

    def lines(
        self, lines: Iterable[np.ndarray], colour: str, width: float = 1.5, dashed: bool = False
    ) -> None:
        """Draw lines, each through its points."""
        if len(lines := list(lines)):
            codes = np.full(sum(map(len, lines)), Path.LINETO)
            codes[np.cumsum([0, *map(len, lines[:-1])])] = Path.MOVETO
            whole = Path(self.pixels(np.concatenate(lines)), codes)
            whole.simplify_threshold = _SMOOTH
            kept = whole.cleaned(simplify=True)  # its last point only marks the end
            marks = np.where(np.asarray(kept.codes) == Path.MOVETO, "M", " ").tolist()
            points = np.asarray(kept.vertices).round(1)[:-1].tolist()
            path = "".join(f"{mark}{x:g} {y:g}" for mark, (x, y) in zip(marks, points, strict=False))
            self._marks.append(
                f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" '
                + ('stroke-dasharray="5 3"/>' if dashed else 'stroke-linecap="round"/>')
            )

    def box(self, low: Any, high: Any, colour: str) -> None:
        """Fill the rectangle between two corners."""
        (left, bottom), (right, top) = self.pixels([low, high])
        self._marks.append(
            f'<path d="M{left:.1f} {top:.1f}H{right:.1f}V{bottom:.1f}H{left:.1f}" fill="{colour}"/>'
        )

    def symbols(self, points: np.ndarray, sizes: np.ndarray, symbol: str, colour: str) -> None:
        """Put a symbol on each point, so many pixels high."""
        pixels, sizes = self.pixels(points).round(), sizes.round()
        for size in np.unique(sizes)[::-1]:
            across, down = np.unique(pixels[sizes == size], axis=0).T
            self._marks.append(
                f'<text x="{_listed(across)}" y="{_listed(down)}" font-size="{size:g}" fill="{colour}" '
                f'opacity=".85" text-anchor="middle" dominant-baseline="central">{symbol * len(down)}</text>'
            )

    def label(self, point: Any, text: object, clear_of: Any = ()) -> bool:
        """Write at whichever corner of a point is free, and return whether one was.

        A corner is taken if it has another label, or one of the points that this must stay `clear_of`.
        """
        others = self.pixels(clear_of)
        half = np.array([_LETTER * len(str(text)) + 2, _LINE]) / 2
        own, corners = self.pixels(point)[0], np.array([(1, -1), (1, 1), (-1, -1), (-1, 1)])
        centres = np.clip(own + corners * (half + _CLEAR), half, self.size - half)
        # The frame can push a label onto its own point, and such a corner is tried last.
        for centre in sorted(centres, key=lambda centre: (np.abs(centre - own) < half - 1).all()):
            if (np.abs(centre - others) < half + _SYMBOL).all(axis=1).any():
                continue
            if not any((np.abs(centre - other) < half + reach).all() for other, reach in self._labels):
                self._labels.append((centre, half + _CLEAR))
                self._marks.append(
                    f'<text x="{centre[0]:.0f}" y="{centre[1] + 4:.0f}" text-anchor="middle" '
                    f'font-weight="bold" fill="currentColor">{escape(text)}</text>'
                )
                return True
        return False

    def scale_bar(self, unit: str) -> None:
        """Show a round length in the bottom left corner, over whatever lies there."""
        most = 0.4 * np.ptp(self.ends[:, 0])
        power = 10.0 ** math.floor(math.log10(most))
        length = max(step * power for step in (1, 2, 5) if step * power <= most)
        text = f"{length:g} {unit}"
        width, height = length * self.size[0] / np.ptp(self.ends[:, 0]), self.size[1]
        self._marks.append(
            f'<path d="M0 {height:g}v-24h{max(width, _LETTER * len(text)) + 8:.1f}v24" opacity=".6"/>'
            f'<g fill="white"><path d="M4 {height - 7:g}h{width:.1f}v3H4Z"/>'
            f'<text x="4" y="{height - 11:g}">{text}</text></g>'
        )

    def svg(self) -> Markup:
        """Return it as an element of a page, which is also a whole SVG file."""
        (left, top, right, bottom), frame = self._frame()
        width, height = self.size
        return Markup(
            f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{escape(self.title)}" '
            f'viewBox="{-left:g} {-top:g} {left + width + right:g} {top + height + bottom:g}" font-size="12">'
            f'{frame}<svg width="{width:g}" height="{height:g}">{"".join(self._marks)}</svg></svg>'
        )

    def _frame(self) -> tuple[tuple[float, ...], str]:
        """Return the margins on the left, top, right and bottom, and what is drawn in them."""
        return (0, 0, 0, 0), ""


class Plot(Drawing):
    """A drawing with two named axes.

    Args:
        title: What it shows, for a reader who cannot see it.
        ends: The low and the high corner.
        names: Those of the axes.
        to_scale: Whether both axes are lengths, which must be drawn to one scale.
        ticks: Places on the upright axis and their labels, if it is not a plain one.
    """

    def __init__(
        self,
        title: str,
        ends: Any,
        names: Sequence[str],
        to_scale: bool = False,
        ticks: dict[float, str] | None = None,
    ) -> None:
        spans, room = np.ptp(ends, axis=0), WIDTH - 72
        size = (spans * room / spans.max()).round().clip(1) if to_scale else (room, 170)
        super().__init__(title, ends, size)
        self.names, self._upright_ticks = names, ticks

    def _ticks(self, axis: int) -> dict[float, str]:
        low, high = self.ends[:, axis]
        room = _TICK_ROOM + (0 if axis else _LETTER * len(f"{max(-low, high):.0f}") + 8)
        places = MaxNLocator(max(int(self.size[axis] // room), 1), steps=[1, 2, 5, 10]).tick_values(low, high)
        digits = max(-math.floor(math.log10(places[1] - places[0]) + 1e-6), 0)
        places = places[(places >= low) & (places <= high)]
        # A short axis has room for one label only.
        return {
            place: f"{place:z.{digits}f}" for place in places[: None if self.size[axis] > 2 * room else 1]
        }

    def _frame(self) -> tuple[tuple[float, ...], str]:
        (width, height), (low, _) = self.size, self.ends
        path, texts = f"M0 0H{width:g}V{height:g}H0Z", []
        for place, text in self._ticks(0).items():
            across = self.pixels((place, low[1]))[0, 0]
            path += f"M{across:.1f} {height:g}v4"
            texts.append((across, height + 17, "middle", text))
        for place, text in (self._upright_ticks or self._ticks(1)).items():
            down = self.pixels((low[0], place))[0, 1]
            path += f"M0 {down:.1f}h-4"
            texts.append((-7, down + 4, "end", text))
        texts += [(width / 2, height + 33, "middle", self.names[0]), (-20, -11, "start", self.names[1])]
        spare = (WIDTH - width) / 2
        return (spare + 20, 26, spare - 20, 40), (
            f'<path d="{path}" fill="none" stroke="#8a94a1"/><g fill="currentColor">'
            + "".join(
                f'<text x="{across:.0f}" y="{down:.0f}" text-anchor="{anchor}">{escape(text)}</text>'
                for across, down, anchor, text in texts
            )
            + "</g>"
        )


def histogram(
    title: str, name: str, counted: str, edges: np.ndarray, counts: np.ndarray, colours: Any
) -> Plot:
    """Return a histogram whose heights are logarithms, so that the few in its tails show."""
    top = max(math.ceil(math.log10(max(counts.max(), 1))), 1)
    ticks = {float(power): f"{10**power:,}" for power in range(top + 1)}
    plot = Plot(title, [(edges[0], -0.3), (edges[-1], top)], (name, counted), ticks=ticks)
    for index in np.flatnonzero(counts):
        plot.box((edges[index], -1), (edges[index + 1], math.log10(counts[index])), colours[index])
    return plot


def _listed(numbers: np.ndarray) -> str:
    return " ".join(f"{number:g}" for number in numbers.ravel().round(1).tolist())
