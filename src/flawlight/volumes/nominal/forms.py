"""Planes, cylinders and spheres, and their fit to points."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from flawlight.arrays.robust import robust_sd
from flawlight.io.meshes.mesh import unit
from flawlight.io.placement import Placement
from flawlight.volumes.nominal.search import dot

FormKind = Literal["plane", "cylinder", "sphere"]

_TUKEY = 4.685  # standard deviations beyond which a point has no say: 95 % as efficient as least squares
_PLAIN, _ROBUST = 2, 6  # rounds of each kind of fit, after which a form moves by under a thousandth of itself


@dataclass(frozen=True)
class Form:
    """An ideal surface without bounds. Its `core` is the plane itself, the axis, or the centre."""

    kind: FormKind
    centre: np.ndarray
    """A place on its core."""
    axis: np.ndarray
    """A plane's outward normal, or a cylinder's axis."""
    radius: float = 0.0
    """It is negative for a bore or a hollow, which have the material outside them."""

    @staticmethod
    def guess(kind: FormKind, places: np.ndarray, normals: np.ndarray, weights: np.ndarray) -> "Form":
        """Return the form whose normals are most like the `normals` at some `places`, by their `weights`."""
        middle, facing = (np.average(one, axis=0, weights=weights) for one in (places, normals))
        if kind == "plane":
            return Form(kind, middle, unit(facing))
        axis = np.linalg.eigh((normals.T * weights) @ normals)[1][:, 0]
        turns = normals - facing
        radius = weights @ dot(places - middle, turns) / max(weights @ dot(turns, turns), 1e-30)
        return Form(kind, middle - radius * facing, axis, float(radius))

    def from_core(self, places: np.ndarray) -> np.ndarray:
        """Return the shortest step from the core to each place."""
        arms = places - self.centre
        along = np.outer(arms @ self.axis, self.axis)
        return along if self.kind == "plane" else arms - along if self.kind == "cylinder" else arms

    def heights(self, places: np.ndarray) -> np.ndarray:
        """Return how far each place lies outside the material."""
        if self.kind == "plane":
            return (places - self.centre) @ self.axis
        steps = self.from_core(places)
        return np.sign(self.radius) * np.sqrt(dot(steps, steps)) - self.radius

    def normals(self, places: np.ndarray) -> np.ndarray:
        """Return the outward normal that is nearest to each place."""
        if self.kind == "plane":
            return np.broadcast_to(self.axis, places.shape)
        return np.sign(self.radius) * unit(self.from_core(places))

    def nearest(self, places: np.ndarray) -> np.ndarray:
        """Return the nearest point of the form to each place."""
        return places - self.heights(places)[:, None] * self.normals(places)

    def moved(self, motion: Placement) -> "Form":
        """Return the form under a `motion`, which may also change its size evenly."""
        radius = self.radius * float(motion.spacing.mean())
        return Form(self.kind, motion.position(self.centre), unit(self.axis @ motion.steps), radius)

    def effects(self, places: np.ndarray) -> np.ndarray:
        """Return how far the form rises at each place if it turns, shifts or swells: seven columns."""
        normals, arms = self.normals(places), places - self.centre
        return np.c_[np.cross(arms, normals), normals, np.full(len(places), float(self.kind != "plane"))]

    def fitted(self, places: np.ndarray, least_reach: float) -> tuple["Form", np.ndarray]:
        """Return the nearby form that fits some places, and the weight of each, which is 0 for an outlier.

        Args:
            places: They lie near this form, apart from a minority.
            least_reach: No place that lies within this of the form is an outlier.
        """
        form, weights = self, np.ones(len(places))
        for round in range(_PLAIN + _ROBUST):
            heights, effects = form.heights(places), form.effects(places)
            if round >= _PLAIN:
                about = heights - np.median(heights)
                reach = max(_TUKEY * robust_sd(heights), least_reach)
                weights = np.square(1 - np.square(about / reach).clip(0, 1))
            length = np.sqrt(places.var(axis=0).sum())
            effects[:, :3] /= length
            weighted = effects.T * weights
            step = np.linalg.lstsq(weighted @ effects, weighted @ heights, rcond=1e-9)[0]
            axis = Rotation.from_rotvec(step[:3] / length).apply(form.axis)
            form = Form(form.kind, form.centre + step[3:6], axis, form.radius + float(step[6]))
        middle = places.mean(axis=0, keepdims=True)
        return replace(form, centre=(middle - form.from_core(middle))[0]), weights


def across(axis: np.ndarray) -> np.ndarray:
    """Return two unit vectors that are square to an `axis` and to each other."""
    return np.linalg.svd(axis[None])[2][1:]
