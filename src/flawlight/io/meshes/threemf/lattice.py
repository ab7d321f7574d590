"""The solid that a lattice of beams and balls describes."""

from functools import cache
from typing import Any

import numpy as np
from lib3mf import Lib3MF
from manifold3d import CrossSection, Manifold

from flawlight.io.meshes.polygons import axes_along
from flawlight.io.meshes.union import union

_SIDES = {100: 48, 1_000: 24, np.inf: 12}
"""The sides of a circle in a lattice of up to so many beams. They stray by 0.15, 0.6 and 2.3 % of its radius.

The more beams a scan shows, the fewer voxels each is wide, so this stays near a tenth of a voxel.
"""


def lattice_solid(name: object, vertices: np.ndarray, lattice: Any) -> Manifold:
    """Return the union of a lattice's beams, caps and balls, before it is clipped.

    Args:
        name: The drawing, for a message.
        vertices: Those of the lattice's object.
        lattice: The lattice, as lib3mf gives it.
    """
    sides = next(sides for most, sides in _SIDES.items() if lattice.GetBeamCount() <= most)
    widened = (2 * np.pi / sides / np.sin(2 * np.pi / sides)) ** 0.5  # the polygon has the circle's area
    quarter = np.linspace(0, np.pi / 2, sides // 4 + 1)
    dome = np.c_[np.cos(quarter), np.sin(quarter)].round(15)  # from the equator to the pole

    @cache
    def turned(length: float, radii: tuple[float, float], domed: tuple[bool, bool]) -> Manifold:
        """Return a beam along z from the origin. Its ends are flat, or else are hemispheres."""
        start, end = (
            radius * widened * (dome if is_domed else np.array([[1.0, 0], [0, 0]]))
            for radius, is_domed in zip(radii, domed, strict=True)
        )
        return Manifold.revolve(CrossSection([np.r_[start[::-1] * [1, -1], end + np.r_[0, length]]]), sides)

    bodies, joints, shortest = [], set(), lattice.GetMinLength()
    balls: dict[int, float] = {}
    for beam in lattice.GetBeams():
        start, end = vertices[list(beam.Indices)]
        if (length := float(np.linalg.norm(end - start))) < shortest or not length:
            continue
        domed = tuple(cap == Lib3MF.BeamLatticeCapMode.HemiSphere for cap in beam.CapModes)
        place = np.c_[axes_along((end - start) / length), start]
        bodies.append(turned(length, tuple(beam.Radii), domed).transform(place))
        joints.update(beam.Indices)
        for index, radius, cap in zip(beam.Indices, beam.Radii, beam.CapModes, strict=True):
            if cap == Lib3MF.BeamLatticeCapMode.Sphere:
                balls[index] = max(radius, balls.get(index, 0))
    mode, usual = lattice.GetBallOptions()
    listed = {ball.Index: ball.Radius for ball in lattice.GetBalls()} if mode else {}
    for index in joints if mode == Lib3MF.BeamLatticeBallMode.All else joints & listed.keys():
        balls[index] = max(listed.get(index, usual), balls.get(index, 0))
    for index, radius in sorted(balls.items()):
        bodies.append(turned(0, (radius, radius), (True, True)).translate(vertices[index]))
    return union(bodies, name)
