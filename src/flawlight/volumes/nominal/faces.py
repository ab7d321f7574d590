"""Find the plane, the cylinder or the sphere that a point of a drawing lies on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import igl
import numpy as np

from flawlight.errors import InputError
from flawlight.io.meshes.mesh import Mesh
from flawlight.volumes.nominal.forms import Form, FormKind, across
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.nominal.surface import Points

# A bore of 16 facets turns by 22.5° at each edge, and a facet's middle lies 1.9 % of the radius off the circle.
_CREASE = np.cos(np.radians(26))
_SAG = 0.025
_ASKEW = np.radians(15)  # between a triangle's normal and a curved form's: half a facet, and a little
_ON_SURFACE = 0.006  # of the drawing's size: the sag of the widest such bore that fits into it
_FLAT = np.radians(1)  # rounding in a file turns even a sliver by less
_THICKNESS = 1e-4  # of the drawing's size: a plane's corners, if written with five digits, lie within it
_WIDE = np.cos(np.radians(50))  # takes in five facets of the coarsest bore
_DOMINANT = 0.4  # of a surface: a plane that holds more is no facet, of which a quarter circle has four
_SEEDS = (6, 24, 100, 400, 1600, 6400)  # triangles: a first fit needs enough to curve, but no other face's
_FITTED = 1500  # triangles, which fix a form to far less than any scan can show
_STEADY = 1.3  # a piece of a free form grows by √2 or more in twice the tolerance, and a whole face hardly
_TAPER = np.sin(np.radians(1.5))  # a cone that is steeper than a mould's draft is no cylinder
# Of the radius, for a whole circle: marching cubes is this exact at 2 cells. A shorter arc must be more so.
_EXACT = 0.005
# The least variance of the normals: across a cylinder's arc of 40°, and along a sphere's cap of 25°.
_CURVED = {"cylinder": (2, 0.04), "sphere": (0, 0.0007)}

_Test = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Face:
    """A face of a drawing, in the mesh's own frame and unit."""

    form: Form
    triangles: np.ndarray
    """Their numbers in the drawing's mesh."""
    mesh: Mesh
    """Those triangles alone."""
    edges: np.ndarray
    """The two ends of each piece of its outline."""

    @property
    def kind(self) -> FormKind:
        """plane, cylinder or sphere."""
        return self.form.kind

    @property
    def diameter(self) -> float | None:
        """That of a cylinder or a sphere."""
        return 2 * abs(self.form.radius) or None

    @cached_property
    def marks(self) -> Points:
        """The places and directions in which it can be out of position.

        They are the corners of a plane's rectangle, the two ends of an axis, or a sphere's centre.
        """
        form, arms = self.form, self.mesh.vertices - self.form.centre
        if self.kind == "sphere":
            return Points(np.tile(form.centre, (3, 1)), np.eye(3))
        sideways = across(form.axis)
        if self.kind == "cylinder":
            ends = np.repeat([(arms @ form.axis).min(), (arms @ form.axis).max()], 2)
            return Points(form.centre + np.outer(ends, form.axis), np.tile(sideways, (2, 1)))
        angles = np.radians(np.arange(0, 90, 3))
        turns = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]])
        outline = self.edges[:, 0] - form.centre
        sides = min(
            turns.transpose(2, 0, 1) @ sideways, key=lambda one: np.ptp(outline @ one.T, axis=0).prod()
        )
        low, high = (outline @ sides.T).min(axis=0), (outline @ sides.T).max(axis=0)
        corners = np.array([low, (low[0], high[1]), (high[0], low[1]), high])
        return Points(form.centre + corners @ sides, np.tile(form.axis, (4, 1)))


_NEIGHBOURS: WeakKeyDictionary[Mesh, np.ndarray] = WeakKeyDictionary()
_FOUND: WeakKeyDictionary[Mesh, dict[int, Face | None]] = WeakKeyDictionary()


def face_at(mesh: Mesh, place: np.ndarray, reach: float = 0) -> Face:
    """Return the face of a drawing on which a place lies, with its kind and its size.

    Args:
        mesh: The drawing.
        place: A (z, y, x) place in the mesh's own unit.
        reach: How far from the surface the place may lie, if that is more than a facet can sag.

    Raises:
        InputError: If the place is not on the surface, or the face is no plane, cylinder or sphere.
    """
    (nearest,), (triangle,) = mesh.nearest_faces(np.array([place], float))
    if np.linalg.norm(nearest - place) > max(reach, _ON_SURFACE * mesh.size):
        raise InputError("the point is not on the drawing's surface")
    if mesh not in _NEIGHBOURS:
        _NEIGHBOURS[mesh] = igl.triangle_triangle_adjacency(mesh.faces)[0]
    found = _FOUND.setdefault(mesh, {})
    if triangle not in found:
        found[triangle] = _Search(mesh, _NEIGHBOURS[mesh], triangle).face()
    if not (face := found[triangle]):
        raise InputError("the face at that point is no plane, cylinder or sphere, or the point is on an edge")
    return face


@dataclass(frozen=True)
class _Search:
    """Grows faces from one triangle."""

    mesh: Mesh
    neighbours: np.ndarray
    """The triangle across each edge of each triangle, or -1."""
    start: int

    def face(self) -> Face | None:
        """Return the face that the triangle belongs to, if it has one of the three forms."""
        normals, flat = self.mesh.normals, self._grown(self._on(self._guess("plane", np.array([self.start]))))
        plane = self._guess("plane", flat)
        wide = self._grown(lambda own: normals[own] @ plane.axis > _WIDE)
        if self._area(flat) < _DOMINANT * self._area(wide):
            smooth = self._grown(lambda own: np.ones(len(own), bool), _SEEDS[-1])
            seeds = [wide, *(smooth[:count] for count in _SEEDS if count < 4 * len(smooth))]
            for kind in ("cylinder", "sphere"):
                for seed in seeds:
                    if (found := self._curved(kind, seed)) and self._area(flat) < _DOMINANT * self._area(
                        found[1]
                    ):
                        return self._as_face(*found)
            if self._is_facet(flat) or not self._is_whole(plane, flat):
                return None
        return self._as_face(plane, flat)

    def _area(self, triangles: np.ndarray) -> float:
        return float(self.mesh.areas[triangles].sum())

    def _corners(self, triangles: np.ndarray) -> np.ndarray:
        return self.mesh.vertices.take(self.mesh.faces.take(triangles, axis=0), axis=0)

    def _guess(self, kind: FormKind, triangles: np.ndarray) -> Form:
        middles, weights = self._corners(triangles).mean(axis=1), self.mesh.areas[triangles] + 1e-30
        return Form.guess(kind, middles, self.mesh.normals[triangles], weights)

    def _on(self, form: Form, slack: float = 1) -> _Test:
        """Return a test of which triangles lie on a form, within `slack` times the usual tolerance."""

        def test(triangles: np.ndarray) -> np.ndarray:
            corners, is_plane = self._corners(triangles), form.kind == "plane"
            heights = np.abs(form.heights(corners.reshape(-1, 3))).reshape(-1, 3).max(axis=1)
            cosines = dot(self.mesh.normals[triangles], form.normals(corners.mean(axis=1)))
            tolerance = _THICKNESS * self.mesh.size if is_plane else _SAG * abs(form.radius)
            is_along = (cosines > np.cos(slack * _FLAT if is_plane else _ASKEW)) | self._is_sliver(triangles)
            return (heights < slack * tolerance) & is_along

        return test

    def _is_sliver(self, triangles: np.ndarray) -> np.ndarray:
        """Return which triangles are too small for their normals to mean anything."""
        return self.mesh.areas[triangles] < (_THICKNESS * self.mesh.size) ** 2

    def _grown(self, test: _Test, most: float = np.inf) -> np.ndarray:
        """Return the triangles that pass a test and are joined to the start with no crease, nearest first."""
        normals, is_met = self.mesh.normals, np.zeros(len(self.mesh.faces) + 1, bool)
        rings, count = [np.array([self.start])], 1
        is_met[[self.start, -1]] = True
        while len(rings[-1]) and count < most:
            old, new = rings[-1].repeat(3), self.neighbours[rings[-1]].ravel()
            old, new = old[~is_met[new]], new[~is_met[new]]
            is_smooth = dot(normals[old], normals[new]) > _CREASE
            new = np.unique(new[is_smooth | self._is_sliver(old) | self._is_sliver(new)])
            is_met[new] = True
            rings.append(new[test(new)])
            count += len(rings[-1])
        return np.concatenate(rings)

    def _curved(self, kind: FormKind, seed: np.ndarray) -> tuple[Form, np.ndarray] | None:
        """Return the whole cylinder or sphere that some triangles are a piece of, with all of its own."""
        form, triangles = self._guess(kind, seed), seed
        for _ in range(5):  # each round at least doubles what the fit is good for
            if not _THICKNESS < abs(form.radius) / self.mesh.size < 10 or len(triangles) < 4:
                return None
            some = self.mesh.faces[triangles[:: len(triangles) // _FITTED + 1]]
            form = form.fitted(self.mesh.vertices[np.unique(some)], 1e-3 * abs(form.radius))[0]
            earlier, triangles = triangles, self._grown(self._on(form))
            if earlier is not seed and abs(len(triangles) / len(earlier) - 1) < 0.02:
                break
        return (form, triangles) if self._is_true(form, triangles) else None

    def _is_true(self, form: Form, triangles: np.ndarray) -> bool:
        """Return whether some triangles were drawn as a curved form, and are no piece of a form near it."""
        if len(triangles) < 6 or not self._on(form)(triangles[:1]).all():
            return False
        normals, areas = self.mesh.normals[triangles], self.mesh.areas[triangles]
        spread = np.linalg.eigvalsh(np.cov(normals.T, aweights=areas, ddof=0))
        which, least = _CURVED[form.kind]
        is_tapered = (
            form.kind == "cylinder" and areas @ (np.abs(normals @ form.axis) > _TAPER) > areas.sum() / 2
        )
        # Where another face cuts a facet, its corners lie off the circle, so only a third need be exact.
        misfit = np.quantile(np.abs(form.heights(self._corners(triangles).reshape(-1, 3))), 1 / 3)
        if spread[which] < least or is_tapered or misfit > _EXACT * spread.sum() * abs(form.radius):
            return False
        return self._is_whole(form, triangles)

    def _outline(self, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of each edge around some triangles, and the triangle beyond it."""
        rows, sides = np.nonzero(~np.isin(self.neighbours[triangles], triangles))
        own = triangles[rows]
        ends = self.mesh.faces[own[:, None], np.c_[sides, (sides + 1) % 3]]
        return self.mesh.vertices[ends], self.neighbours[own, sides]

    def _is_facet(self, flat: np.ndarray) -> bool:
        """Return whether a flat patch bends slightly, both ways, into triangles that are as wide as it is."""
        edges, beyond = self._outline(flat)
        lengths, normal = np.linalg.norm(edges[:, 1] - edges[:, 0], axis=1), self.mesh.normals[self.start]
        # A rectangle's area over its outline is under half of its width, and a fillet's facets are narrower.
        is_wide = 2 * self.mesh.areas[beyond] > lengths * self._area(flat) / lengths.sum()
        turns = self.mesh.normals[beyond[is_wide & (self.mesh.normals[beyond] @ normal > _CREASE)]] - normal
        return bool((turns @ turns[:1].T < 0).any())

    def _is_whole(self, form: Form, triangles: np.ndarray) -> bool:
        return self._area(self._grown(self._on(form, 2))) < _STEADY * self._area(triangles)

    def _as_face(self, form: Form, triangles: np.ndarray) -> Face:
        return Face(form, triangles, self.mesh.of_faces(triangles), self._outline(triangles)[0])
