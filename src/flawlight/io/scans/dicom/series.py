"""A DICOM series as one volume."""

from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.scans.dicom.frames import Frame, frames_of, in_order
from flawlight.io.scans.dicom.pixels import stored_frames
from flawlight.io.scans.lazy import Handle, by_planes, spooled
from flawlight.io.scans.placing import placed
from flawlight.io.volume import Volume, triple

_SHARED = {"layout": "size or type", "pixel_spacing": "PixelSpacing", "orientation": "orientation"}


def read_dicom(name: Path, paths: list[Path], is_sized: bool) -> Volume:
    """Open a DICOM series as one volume.

    Args:
        name: Its file or folder, which becomes the scan's name.
        paths: Its files, in any order.
        is_sized: Whether the user gave its voxel size.

    Raises:
        InputError: If the files are not one evenly spaced series of grey slices.
    """
    frames = [frame for path in paths for frame in frames_of(path) if not frame.is_localizer]
    _check_alike(name, frames)
    frames, header = in_order(name, frames, is_sized)
    first, layout = frames[0], frames[0].layout
    is_scaled = any((frame.slope, frame.intercept) != (1, 0) for frame in frames)
    kind = (
        "f4"
        if is_scaled or layout.representation == 2
        else f"{'ui'[layout.representation]}{-(-layout.bits // 8)}"
    )
    stacks = {one.path: Handle(partial(_stack, one)) for one in frames if one.count > 1 and not one.index}
    shape = (len(frames), layout.rows, layout.columns)

    def stored(frame: Frame) -> np.ndarray:
        with reading(frame.path, "the slice"):
            if frame.count == 1:
                return next(stored_frames(frame.path, frame.syntax, frame.has_preamble))
            with stacks[frame.path].using() as stack:
                return stack[frame.index]

    def grey(start: int, stop: int) -> np.ndarray:
        some = frames[start:stop]
        return np.stack(
            [stored(one) * one.slope + one.intercept if is_scaled else stored(one) for one in some]
        )

    def valid(start: int, stop: int) -> np.ndarray:
        return np.stack([_holds_data(stored(one), one.padding) for one in frames[start:stop]])

    sources = {
        "format": "DICOM",
        "shape": "the slices",
        "type": "RescaleSlope and RescaleIntercept" if is_scaled else "BitsAllocated",
        "voxel size": "PixelSpacing and SpacingBetweenSlices",
    }
    data, black = by_planes(name, grey, shape, kind), None
    if layout.inverted_bits:
        black = (2**layout.inverted_bits - 1, -1, 0)[layout.representation]
        if is_scaled:  # one level for all the slices, since each may have its own slope and intercept
            black = black * first.slope + 2 * first.intercept
        data = black - data
        sources["type"] += "; values inverted, as they are tagged MONOCHROME1"
    is_stated = not header and first.slice_spacing and first.pixel_spacing
    volume = Volume(
        data,
        spacing=triple([first.slice_spacing, *first.pixel_spacing]) if is_stated else None,
        valid=by_planes(name, valid, shape, bool) if any(frame.padding for frame in frames) else None,
        name=str(name),
        sources=sources,
        black=black,
    )
    return placed(volume, header, "PixelSpacing, and the slices' positions") if header else volume


def _check_alike(name: Path, frames: list[Frame]) -> None:
    if len({frame.series for frame in frames}) > 1:
        raise InputError(f"{name}: holds more than one DICOM series; give each its own folder")
    if len(frames) < 2:
        raise InputError(f"{name}: is a single 2D image; give the folder that holds the whole series")
    for key, words in _SHARED.items():
        (usual, _), *others = Counter(getattr(frame, key) for frame in frames).most_common()
        for value, _ in others:
            if len(value) != len(usual) or not np.allclose(
                value, usual, rtol=1e-3 * (key != "layout"), atol=1e-5
            ):
                odd = next(frame for frame in frames if getattr(frame, key) == value)
                raise InputError(
                    f"{odd.path}: its {words} differs from the other slices'; remove it, or export "
                    "the series again"
                )
    if frames[0].layout.samples != 1:
        raise InputError(f"{name}: holds colour images; export the scan as grey values")


def _stack(first: Frame) -> np.ndarray:
    """Decode a file of many frames once, because finding one frame means walking past all before it."""
    shape = (first.count, first.layout.rows, first.layout.columns)
    return spooled(first.path, stored_frames(first.path, first.syntax, first.has_preamble), shape)


def _holds_data(plane: np.ndarray, padding: tuple[float, ...]) -> np.ndarray:
    return (plane < padding[0]) | (plane > padding[1]) if padding else np.ones(plane.shape, bool)
