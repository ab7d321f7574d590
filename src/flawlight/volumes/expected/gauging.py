"""Measure one face of a drawing on the part's real surface."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from flawlight.io.placement import Placement
from flawlight.tiles.store import Arrays
from flawlight.volumes.expected.comparison import Comparison
from flawlight.volumes.expected.skin import MOST_POINTS
from flawlight.volumes.nominal.clusters import step_for
from flawlight.volumes.nominal.faces import Face
from flawlight.volumes.nominal.forms import Form, FormKind, across
from flawlight.volumes.nominal.search import dot
from flawlight.volumes.nominal.surface import Points

KINDS: tuple[FormKind, ...] = ("plane", "cylinder", "sphere")

_MARGIN = 3.0  # blurs from an edge, beyond which its rounding is under a hundredth of a voxel
_FACING = (
    0.7  # the least cosine with the drawing's normal: rough skin passes, and a square neighbour does not
)
_MOST = 20_000  # points of a face, beyond which the scan's own errors far outweigh those of the sample
_FEWEST = 30  # points: three patches, which is the least that fixes a plane
_SAMPLES = 1500  # of the drawn face, which give the share that was seen to a percent
_PATCH = 3.0  # voxels: the surface's noise is alike over about this much, so finer form is not in the scan
_STRAY = 1.0  # voxels from the fitted form within which no point is an outlier, since noise can reach so far
# A detector blurs the counts before their logarithm is taken, so an edge sinks into the metal. Of a scan's
# variance in voxels, the first figure comes from sampling and reconstruction, and the rest from the detector.
# Both were set on seeds 0 to 59 of benchmarks/dimensions.py.
_SAMPLING, _SINKING = 0.72, 0.16


@dataclass(frozen=True)
class Gauged:
    """A face as it is drawn and as it was scanned. Lengths are in the table's unit."""

    drawn: Form
    """In the drawing's frame, as are the `marks`."""
    marks: Points
    room: float
    """The usual thickness of the wall behind it, or the width of the gap before it if that is less."""
    real: Form
    """In the table's coordinates. It means nothing unless some of the face was `seen`."""
    seen: float = 0.0
    """The share of the face that the scan shows, away from its edges. It is NaN if all of it is near one."""
    stray: float = 0.0
    """The share of what was seen that lies so far from the rest that the fit left it out."""
    unevenness: float = 0.0
    """Its flatness or its roundness."""
    noise: float = 0.0
    """The standard error of its mean height."""
    leverage: float = 1.0
    """By how much an error in the surface is enlarged in the radius. It is 1 for a whole circle."""
    inner: float = 1.0
    """The share of the face that lies away from its edges."""

    def as_arrays(self) -> Arrays:
        """Return it in the form that a result keeps."""
        forms = [np.r_[one.centre, one.axis, one.radius] for one in (self.drawn, self.real)]
        figures = [self.room, self.seen, self.stray, self.unevenness, self.noise, self.leverage, self.inner]
        return {
            "forms": np.array(forms),
            "marks": np.array([self.marks.places, self.marks.normals]),
            "figures": np.array([KINDS.index(self.drawn.kind), *figures]),
        }

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Gauged":
        """Return what `as_arrays` gave these `arrays` for."""
        kind, room, *figures = arrays["figures"].tolist()
        drawn, real = (Form(KINDS[int(kind)], one[:3], one[3:6], float(one[6])) for one in arrays["forms"])
        return Gauged(drawn, Points(*arrays["marks"]), room, real, *figures)


def sinking(blur: float) -> float:
    """Return the voxels by which a scan with this `blur` usually shows a surface beneath its true place."""
    return _SINKING * max(blur**2 - _SAMPLING, 0)


def gauge(face: Face, comparison: Comparison, part: int, voxel: float) -> Gauged:
    """Fit a face's form to the real surface.

    Args:
        face: A face of the drawing.
        comparison: The real surface, and where the drawing lies on it.
        part: The part's number.
        voxel: The longest side of a voxel.
    """
    design, frame = comparison.design, comparison.design.frames()[part - 1]
    step, in_mesh = step_for(design.cells, MOST_POINTS), voxel / design.size
    samples, edges = Points(*face.mesh.scattered(_SAMPLES)), _edge_tree(face, in_mesh)
    margin = (_MARGIN * comparison.blur + (step - 1) / 2) * in_mesh
    gauged = Gauged(
        drawn=face.form.moved(Placement(design.size * np.eye(3), np.zeros(3))),
        marks=Points(design.size * face.marks.places, face.marks.normals),
        room=design.size * _room(comparison, samples[:100], in_mesh),
        real=face.form.moved(frame),
    )
    inner = samples.places[np.isinf(edges.query(samples.places, distance_upper_bound=margin)[0])]
    if len(inner) < _FEWEST:
        return replace(gauged, seen=np.nan)
    places, feet, thinning = _points_on(face, comparison, part, in_mesh)
    is_inner = np.isinf(edges.query(feet, distance_upper_bound=margin)[0])
    if is_inner.sum() < _FEWEST:
        return gauged
    # Random points leave under a hundredth of a surface further than this from any of them.
    spacing = 1.5 * step * in_mesh * np.sqrt(thinning)
    seen = np.isfinite(KDTree(feet).query(inner, distance_upper_bound=spacing)[0]).mean()
    places = places[is_inner]
    real, weights = gauged.real.fitted(places, _STRAY * voxel)
    patches = _patch_heights(real, places, _PATCH * voxel)
    effects = real.effects(places)[:, 3:]
    variance = voxel**2 * (comparison.blur**2 + (step**2 - 1) / 12)
    return replace(
        gauged,
        real=_unblurred(real, variance, voxel * sinking(comparison.blur)),
        inner=len(inner) / _SAMPLES,
        seen=float(seen),
        stray=float(np.mean(weights == 0)),
        unevenness=max(float(np.ptp(one)) for one in patches),
        noise=float(np.concatenate(patches).std() / np.sqrt(sum(map(len, patches)))),
        leverage=max(float(np.linalg.pinv(effects.T @ effects / len(places), 1e-9)[-1, -1]), 1.0) ** 0.5,
    )


def _edge_tree(face: Face, step: float) -> KDTree:
    """Return a tree of points along a face's outline, at most a `step` apart."""
    starts, moves = face.edges[:, 0], face.edges[:, 1] - face.edges[:, 0]
    counts = (np.linalg.norm(moves, axis=1) // step).astype(int) + 1
    rows = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) / counts[rows]
    return KDTree(starts[rows] + shares[:, None] * moves[rows])


def _room(comparison: Comparison, samples: Points, voxel: float) -> float:
    lengths = []
    for rays in (samples.normals, -samples.normals):
        hit, length = comparison.design.nominal.mesh.first_hits(samples.places + 0.1 * voxel * rays, rays)
        lengths.append(np.median(np.where(hit >= 0, length + 0.1 * voxel, np.inf)))
    return float(min(lengths))


def _points_on(
    face: Face, comparison: Comparison, part: int, voxel: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return real points whose nearest face is this one, their feet on it, and how many each stands for."""
    skin, mesh, frame = comparison.skin, comparison.design.nominal.mesh, comparison.design.frames()[part - 1]
    places = frame.index(skin.mesh.vertices)
    reach = 10 * voxel + 0.02 * face.mesh.size  # a face that is further off is another face
    low, high = face.mesh.ends
    rows = np.flatnonzero(
        (skin.parts == part) & ((places > low - reach) & (places < high + reach)).all(axis=1)
    )
    facing = dot(skin.normals[rows] @ frame.direction.T, face.form.normals(places[rows]))
    rows = rows[(np.abs(face.form.heights(places[rows])) < reach) & (facing > _FACING)]
    thinning = max(len(rows) / _MOST, 1)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST]
    feet, triangles = mesh.nearest_faces(places[rows])
    is_own = np.isin(triangles, face.triangles)
    return skin.mesh.vertices[rows[is_own]], feet[is_own], thinning


def _patch_heights(form: Form, places: np.ndarray, side: float) -> list[np.ndarray]:
    """Return the mean height of patches about the form, or about the circle of each section of a cylinder."""
    cells = (
        (form.nearest(places) - form.centre) @ np.vstack([form.axis, across(form.axis)]).T / side
    ).round()
    keys, owners, counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
    heights, *normals = (
        np.bincount(owners, one) / counts for one in (form.heights(places), *form.normals(places).T)
    )
    is_full = counts >= np.median(counts) / 2  # a patch that is cut short is as noisy as one point
    if form.kind != "cylinder":
        return [heights[is_full]]
    effects, sections = np.transpose([np.ones(len(keys)), *normals]), []
    for own in (is_full & (keys[:, 0] == height) for height in np.unique(keys[is_full, 0])):
        sections.append(heights[own] - effects[own] @ np.linalg.lstsq(effects[own], heights[own], 1e-6)[0])
    return sections


def _unblurred(form: Form, variance: float, sunk: float) -> Form:
    """Raise a form that has `sunk`. A blurred edge also moves inwards by the variance times its mean curvature."""
    if form.kind == "plane":
        return replace(form, centre=form.centre + sunk * form.axis)
    curvature = 1 / form.radius / (2 if form.kind == "cylinder" else 1)
    return replace(form, radius=form.radius + sunk + variance * curvature)
