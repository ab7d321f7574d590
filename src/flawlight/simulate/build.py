"""A laser powder-bed build's melt-pool samples, with hot and cold faults whose places are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy import ndimage as ndi

from flawlight.errors import InputError
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv

THICKNESS = 0.04
"""The thickness of a layer in millimetres, which is the unit of every length here."""

_HATCH, _STEP, _STRIPE = 0.1, 0.035, 4.0
_LASERS = (1.0, 1.18)
_CONTOUR = 0.72  # of the hatch's signal
_NOISE = 0.07


@dataclass(frozen=True)
class Build:
    """A ring and a tapering post side by side, each under its own laser."""

    layers: int
    faults: pl.DataFrame
    """id, kind, centre (x, y, z), radius, first and last layer, and the change in the signal."""
    seed: int

    def layer(self, number: int) -> pl.DataFrame:
        """Return the samples of the layer `number`, counted from 1, in time order.

        The columns are x, y, z, signal and laser. The hatch turns by 67 degrees from each layer to the next.
        """
        rng, tables = np.random.default_rng([self.seed, number]), []
        tilt = np.random.default_rng(self.seed).normal(0, 0.012, 2)
        for laser, (centre, outer, inner) in enumerate(_parts(number), 1):
            points, level = (
                np.concatenate(one)
                for one in zip(*_tracks(centre, outer, inner, np.radians(67 * number), rng), strict=True)
            )
            signal = (
                level
                * _LASERS[laser - 1]
                * (1 + points @ tilt)
                * (1 + 0.001 * number + 0.015 * np.cos(np.radians(134 * number)))
            )
            for fault in self.faults.filter(pl.lit(number).is_between("first", "last")).iter_rows(named=True):
                signal *= 1 + fault["change"] * (
                    np.hypot(points[:, 0] - fault["x"], points[:, 1] - fault["y"]) < fault["radius"]
                )
            noise = ndi.gaussian_filter1d(rng.standard_normal(len(signal)), 0.6)
            signal = 1000 * (
                signal * (1 + _NOISE * noise / noise.std()) + rng.normal(0.02, 0.005, len(signal))
            )
            tables.append(
                pl.DataFrame(
                    {
                        "x": points[:, 0].round(4),
                        "y": points[:, 1].round(4),
                        "z": round(number * THICKNESS, 5),
                        "signal": signal.round(1),
                        "laser": laser,
                    }
                )
            )
        return pl.concat(tables)

    def write(self, out: Path, force: bool = False) -> None:
        """Write a CSV file for each layer into layers/, and the faults as truth.csv.

        Args:
            out: The folder to write.
            force: Whether to replace an earlier simulation there.

        Raises:
            InputError: If the folder cannot be written, or holds files that may not be replaced.
        """
        with OutputFolder(out, "simulation", ("layers", "truth.csv"), force).writing() as staging:
            (staging / "layers").mkdir()
            for number in range(1, self.layers + 1):
                write_csv(staging / "layers" / f"layer_{number}.csv", self.layer(number))
            write_csv(staging / "truth.csv", self.faults)


def simulate_build(*, layers: int = 64, faults: int = 20, seed: int = 0) -> Build:
    """Simulate a laser powder-bed build with hot and cold faults.

    Faults are 0.3 to 0.9 mm wide and 1 to 4 layers high, and change the signal by 15 to 45 %.

    Args:
        layers: How many layers the build has.
        faults: How many faults it has. 0 makes a sound build.
        seed: Decides the faults and the noise.

    Returns:
        The build. Its samples are made only when a layer is asked for.

    Raises:
        InputError: If that many faults do not fit.

    Examples:
        >>> build = simulate_build(layers=16, faults=2)
        >>> build.layer(1).columns, len(build.faults)
        (['x', 'y', 'z', 'signal', 'laser'], 2)
    """
    rng = np.random.default_rng([seed, 0])
    rows: list[tuple] = []
    for _ in range(200 * faults):
        first, radius, change = (
            int(rng.integers(4, max(layers - 6, 5))),
            rng.uniform(0.15, 0.45),
            rng.uniform(0.15, 0.45) * rng.choice([-1, 1]),
        )
        last, (centre, outer, inner) = first + int(rng.integers(4)), _parts(first)[rng.integers(2)]
        out, angle = rng.uniform(inner + 0.4 if inner else 0, outer - 0.4), rng.uniform(0, 2 * np.pi)
        x, y = centre + out * np.array([np.cos(angle), np.sin(angle)])
        if len(rows) < faults and all(
            np.hypot(x - row[2], y - row[3]) > 1.5 or first > row[7] + 5 or last < row[6] - 5 for row in rows
        ):
            rows.append(
                (
                    len(rows) + 1,
                    "hot" if change > 0 else "cold",
                    x,
                    y,
                    (first + last) / 2 * THICKNESS,
                    radius,
                    first,
                    last,
                    change,
                )
            )
    if len(rows) < faults:
        raise InputError(f"only {len(rows)} faults fit in this build: ask for fewer, or for more layers")
    schema = {
        "id": int,
        "kind": str,
        **dict.fromkeys(("x", "y", "z", "radius"), float),
        "first": int,
        "last": int,
        "change": float,
    }
    return Build(layers, pl.DataFrame(rows, schema, orient="row"), seed)


def _parts(layer: int) -> list[tuple[np.ndarray, float, float]]:
    """Each one's centre, and its outer and inner radius."""
    return [(np.array([-4.5, 2.0]), 4.0, 1.2), (np.array([4.0, 2.5]), max(3.5 - 0.006 * layer, 2), 0.0)]


def _tracks(
    centre: np.ndarray, outer: float, inner: float, angle: float, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Points and their levels: stripes of hatch, with dark jumps between the tracks, and then the
    contours."""
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    for left in np.arange(-outer - rng.uniform(0, _STRIPE), outer, _STRIPE):
        for row, across in enumerate(np.arange(-outer, outer, _HATCH)):
            along = np.arange(left, left + _STRIPE, _STEP)[:: 1 - 2 * (row % 2)]
            radius = np.hypot(along, across)
            inside = np.flatnonzero((radius < outer - 0.08) & (radius > (inner + 0.08 if inner else -1)))
            for run in np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1) if len(inside) else ():
                points, since = (
                    centre + np.c_[along[run], np.full(len(run), across)] @ turn,
                    np.arange(len(run)),
                )
                yield (
                    points,
                    1 + 0.35 * np.exp(-since / 2.5) + 0.15 * np.exp(-since[::-1] / 1.0),
                )  # the turn is still hot
                yield points[-1] + rng.normal(0, 0.15, (2, 2)), np.zeros(2)
    for radius in filter(None, (outer, inner)):
        angles = np.arange(0, 2 * np.pi, _STEP / radius)
        yield centre + radius * np.c_[np.cos(angles), np.sin(angles)], np.full(len(angles), _CONTOUR)
        yield centre + rng.normal(0, 1, (2, 2)), np.zeros(2)
