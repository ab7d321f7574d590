"""The face of the drawing that the inspector has clicked."""

from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from flawlight.errors import InputError
from flawlight.review.session import Session
from flawlight.volumes.nominal.faces import face_at
from flawlight.volumes.verdicts.features import SUITED

_REACH = 5  # voxels by which a click and the part's own deviation may together miss the drawn face


class Click(BaseModel):
    """A request for the face at an (x, y, z) place in the table's coordinates."""

    place: tuple[FiniteFloat, FiniteFloat, FiniteFloat]


def clicked_face(session: Session, click: Click) -> dict[str, Any]:
    """Return the `kind` of the nearest face, its `description`, the point `at` which rules name it, and its `limits`.

    Raises:
        InputError: If there is no drawing, or no plane, cylinder or sphere of it is near.
    """
    design, voxel = session.result.design, session.result.scan.spacing.max()
    if not (design and design.has_frame):
        raise InputError("Features need a drawing that the part matches. Inspect the scan with --cad.")
    mesh, places = (
        design.nominal.mesh,
        np.array([frame.index(click.place[::-1]) for frame in design.frames()]),
    )
    nearest = mesh.nearest(places)[0]
    distances = design.size * np.linalg.norm(nearest - places, axis=1)
    if distances.min() > _REACH * voxel:
        raise InputError("Click the part's surface in a slice first.")
    at = (design.size * nearest[distances.argmin()]).round(4)
    try:
        face = face_at(mesh, at / design.size)
    except InputError as error:
        raise InputError(f"This cannot be a feature: {error}.") from error
    size = f", drawn {design.size * face.diameter:.3f} mm across" if face.diameter else ""
    return {
        "kind": face.kind,
        "description": f"a {face.kind}{size}",
        "at": [f"{one:z.4f} mm" for one in at[::-1]],
        "limits": SUITED[face.kind],
    }
