"""The Orientation tag of TIFF and EXIF."""

from typing import Any

# For each orientation: whether to transpose, and then the step along the rows and the columns.
_UPRIGHT = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


def oriented(array: Any, orientation: int, rows: int = -2) -> Any:
    """Return images turned or mirrored so that their first row is at the top.

    Args:
        array: One image or a stack, as a NumPy or Dask array.
        orientation: The tag's value, from 1 to 8. Any other leaves the images as they are.
        rows: The axis of the rows. The next axis is that of the columns.
    """
    transpose, down, across = _UPRIGHT.get(orientation, (0, 1, 1))
    array = array.swapaxes(rows, rows + 1) if transpose else array
    return array[*[slice(None)] * (rows % array.ndim), ::down, ::across]
