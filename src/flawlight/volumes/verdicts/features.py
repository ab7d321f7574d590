"""Find the faces that the rules name on a drawing, and refuse a limit that does not suit its face."""

import numpy as np

from flawlight.errors import InputError
from flawlight.io.meshes.mesh import Mesh
from flawlight.volumes.nominal.faces import Face, face_at
from flawlight.volumes.nominal.forms import Form
from flawlight.volumes.nominal.shape import UNITS, Nominal
from flawlight.volumes.verdicts.rules import Rules

SUITED = {
    "plane": ("flatness", "distance", "position"),
    "cylinder": ("diameter", "roundness", "distance", "position"),
    "sphere": ("diameter", "roundness", "distance", "position"),
}
"""The characteristics that each kind of face can have."""

_PARALLEL = np.sin(np.radians(1))  # a drawing's coarse triangles tilt a fitted axis by a few tenths of this


def check_features(rules: Rules, drawing: Nominal) -> None:
    """Check the features of some `rules` against a `drawing`, in every unit that it could be in.

    Raises:
        InputError: If they suit it in none.
    """
    problems = []
    for size in [drawing.unit] if drawing.unit else UNITS.values():
        try:
            faces_of(rules, drawing.mesh, size)
        except InputError as error:
            problems.append(error)
        else:
            return
    raise next((one for one in problems if "not on the drawing" not in str(one)), problems[0])


def faces_of(rules: Rules, mesh: Mesh, size: float) -> dict[str, Face]:
    """Return the face of each feature in the `rules`, on a drawing's `mesh` whose unit is `size` millimetres.

    Raises:
        InputError: If a point is on no plane, cylinder or sphere, or a limit does not suit its face.
    """
    faces = {name: face_of(rules, name, mesh, size) for name in rules.features}
    check_suited(rules, {name: face.form for name, face in faces.items()})
    return faces


def face_of(rules: Rules, name: str, mesh: Mesh, size: float) -> Face:
    """Return what `faces_of` does for the one feature of this `name`, whatever its limits are."""
    try:
        return face_at(mesh, np.divide(rules.features[name].place, size))
    except InputError as error:
        at = ", ".join(one.text for one in rules.features[name].at)
        raise InputError(f"in the rules, the feature “{name}” at ({at}): {error}") from error


def check_suited(rules: Rules, forms: dict[str, Form]) -> None:
    """Check that each limit in the `rules` suits its feature, whose `forms` are given by name.

    Raises:
        InputError: If one does not.
    """
    for name, feature in rules.features.items():
        form = forms[name]
        for wrong in (one for one in feature.names if one not in SUITED[form.kind]):
            raise InputError(
                f"in the rules, the feature “{name}” is a {form.kind}, which has no {wrong}; "
                f"choose from {', '.join(SUITED[form.kind])}"
            )
        if feature.to is not None and not _are_parallel(form, forms[feature.to]):
            raise InputError(
                f"in the rules, “{name}” and “{feature.to}” are not parallel, so they have no one distance"
            )


def _are_parallel(one: Form, other: Form) -> bool:
    if "sphere" in (one.kind, other.kind):
        return True
    slant = np.cross(one.axis, other.axis) if one.kind == other.kind else one.axis @ other.axis
    return bool(np.linalg.norm(slant) < _PARALLEL)
