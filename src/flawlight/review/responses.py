"""The two forms in which the server answers."""

import json

import numpy as np
import safetensors.numpy
from starlette.responses import Response

from flawlight.tiles.store import Arrays


def as_json(value: object) -> Response:
    """Unlike Starlette's own, this escapes the letters of a file's name that are not UTF-8."""
    return Response(json.dumps(value, allow_nan=False), media_type="application/json")


def as_arrays(arrays: Arrays) -> Response:
    """Return named arrays in the safetensors format."""
    content = safetensors.numpy.save({name: np.ascontiguousarray(one) for name, one in arrays.items()})
    return Response(content, media_type="application/octet-stream")
