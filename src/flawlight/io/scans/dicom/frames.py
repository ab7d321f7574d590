"""What a DICOM file's tags say of each slice in it, and the order of the slices."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import expecting
from flawlight.io.placement import Placement
from flawlight.io.scans.dicom.pixels import check_syntax, read_file

_UNEVEN = 0.05  # of a step; positions with enough digits stray less
_ROUNDED = 1.5  # last digits: rounding strays over 1, and the line that is fitted to it adds a little


class Layout(NamedTuple):
    """The size and the type of a slice's stored values."""

    rows: int
    columns: int
    bits: int
    representation: int
    """0 for unsigned, 1 for signed and 2 for float."""
    samples: int
    inverted_bits: int
    """The bits that are stored, if low values are white. Otherwise 0."""


@dataclass(frozen=True)
class Frame:
    """What the tags say of one slice: where it is stored, how it is scaled, and where it lies."""

    path: Path
    syntax: Any
    has_preamble: bool
    index: int
    count: int
    """How many frames its file holds."""
    number: int | None
    series: str | None
    is_localizer: bool
    layout: Layout
    padding: tuple[float, ...]
    """The least and greatest stored value that mean no data, if any does."""
    slope: float
    intercept: float
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_spacing: tuple[float, ...]
    slice_spacing: float


def frames_of(path: Path) -> list[Frame]:
    """Return a file's frames. A report or an index has none.

    Raises:
        InputError: If the file is damaged, or its type or compression cannot be read.
    """
    with expecting(path, "the DICOM file"):
        file = read_file(path, with_pixels=False)
        if "Rows" not in file:
            return []
        count, each = int(file.get("NumberOfFrames") or 1), file.get("PerFrameFunctionalGroupsSequence") or []
        if not 0 < count <= path.stat().st_size:
            raise InputError(f"{path}: claims {count:,} frames, which it cannot hold; export it again")
        check_syntax(path, file.file_meta.TransferSyntaxUID)
        is_inverted = file.get("PhotometricInterpretation") == "MONOCHROME1"
        layout = Layout(
            int(file.Rows),
            int(file.Columns),
            int(file.BitsAllocated),
            int(file.get("PixelRepresentation", 2)),
            int(file.get("SamplesPerPixel", 1)),
            int(file.get("BitsStored", file.BitsAllocated)) if is_inverted else 0,
        )
        if layout.bits not in (1, 8, 16, 32, 64) or layout.representation not in range(3):
            raise InputError(f"{path}: states no usable type of grey value; export it again")
        padding, shared = _padding(file, layout), file.get("SharedFunctionalGroupsSequence") or []
        return [
            _frame(path, file, index, count, layout, padding, [*each[index : index + 1], *shared])
            for index in range(count)
        ]


def _frame(
    path: Path, file: Any, index: int, count: int, layout: Layout, padding: tuple, groups: list[Any]
) -> Frame:
    def numbers(group: str, key: str, length: int, of_the_file: bool = True) -> tuple[float, ...]:
        holder: Any = next((one[group][0] for one in groups if group in one), file if of_the_file else {})
        value = holder.get(key)
        return () if value in (None, "") else tuple(np.array(value, float).reshape(length).tolist())

    number = index if count > 1 else file.get("InstanceNumber")
    return Frame(
        path=path,
        syntax=file.file_meta.TransferSyntaxUID,
        has_preamble=file.preamble is not None,
        index=index,
        count=count,
        number=None if number in (None, "") else int(number),
        series=str(file.get("SeriesInstanceUID")),
        is_localizer="LOCALIZER" in (file.get("ImageType") or ()),
        layout=layout,
        padding=padding,
        slope=sum(numbers("PixelValueTransformationSequence", "RescaleSlope", 1)) or 1,
        intercept=sum(numbers("PixelValueTransformationSequence", "RescaleIntercept", 1)),
        position=numbers("PlanePositionSequence", "ImagePositionPatient", 3, count == 1),
        orientation=numbers("PlaneOrientationSequence", "ImageOrientationPatient", 6),
        pixel_spacing=numbers("PixelMeasuresSequence", "PixelSpacing", 2),
        slice_spacing=abs(sum(numbers("PixelMeasuresSequence", "SpacingBetweenSlices", 1))),
    )


def _padding(file: Any, layout: Layout) -> tuple[float, ...]:
    kinds = ("Pixel", "FloatPixel", "DoubleFloatPixel")
    tags = [file.get(f"{kind}Padding{end}") for kind in kinds for end in ("Value", "RangeLimit")]
    values = [tag for tag in tags if isinstance(tag, int | float)]
    if layout.representation < 2:  # writers mix up signed and unsigned for this tag
        values = np.array(values, np.int64).astype("ui"[layout.representation] + "2").tolist()
    return (min(values), max(values)) if values else ()


def in_order(name: Path, frames: list[Frame], is_sized: bool) -> tuple[list[Frame], Placement | None]:
    """Return the frames in order along the stack, and their placement if they have positions.

    SliceThickness is never taken for the step, because slices can overlap or have gaps.

    Args:
        name: The series' file or folder, for a message.
        frames: Its frames, in any order.
        is_sized: Whether the user gave the voxel size. Positions that are uneven only by rounding are then
            allowed.

    Raises:
        InputError: If the order is unknown, or the positions are uneven or sheared.
    """
    frames = sorted(frames, key=lambda frame: frame.number or 0)
    is_numbered = bool((np.diff([frame.number or 0 for frame in frames]) == 1).all())
    if not all(frame.position for frame in frames) or len({frame.position for frame in frames}) == 1:
        if not is_numbered:
            raise InputError(
                f"{name}: the slices have no positions, and their instance numbers have gaps or repeats, so "
                "their order is unknown; copy or export the series again"
            )
        return frames, None
    axes = np.reshape(frames[0].orientation or (1, 0, 0, 0, 1, 0), (2, 3))
    axes = np.vstack([axes, np.cross(*axes)])
    places = np.array([frame.position for frame in frames]) @ axes.T
    travel = 1 if places[-1, 2] >= places[0, 2] else -1
    order = np.lexsort((travel * np.arange(len(frames)), places[:, 2]))
    frames, places = [frames[index] for index in order], places[order]
    heights, counts = places[:, 2], np.arange(len(frames))
    step = np.ptp(heights) / counts[-1]
    if not (step and np.abs(heights - heights[0] - step * counts).max() <= _UNEVEN * step):
        digit = min(
            _last_digit(value)
            for frame in frames
            for value in np.subtract(frame.position, frames[0].position)
        )
        stray = np.ptp(heights - np.polyval(np.polyfit(counts, heights, 1), counts)) if step > 0 else np.inf
        is_complete = is_numbered or (frames[0].number is None and stray < step / 2 + digit / 2 < step)
        is_rounded = stray <= _ROUNDED * digit and is_complete
        if not (is_rounded and is_sized):
            raise _uneven(name, frames, np.diff(heights), is_rounded)
    if np.ptp(places[:, :2], axis=0).max() > step / 2:
        raise InputError(
            f"{name}: the slices are sheared, as by a tilted gantry; resample them onto a regular grid"
        )
    if not frames[0].pixel_spacing:
        return frames, None
    steps = axes * np.c_[[*frames[0].pixel_spacing[::-1], step]]
    return frames, Placement.from_xyz(steps, frames[0].position, ["mm"] * 3)


def _last_digit(value: float) -> float:
    """Return what the last digit of a number is worth, or 1 if it is whole."""
    return 10.0 ** min(int(Decimal(f"{value:.9f}").normalize().as_tuple().exponent), 0)


def _uneven(name: Path, frames: list[Frame], gaps: np.ndarray, is_rounded: bool) -> InputError:
    worst = int(np.abs(gaps - gaps.min() if len(gaps) < 3 else gaps - np.median(gaps)).argmax())
    return InputError(
        f"{name}: the slice positions are uneven, from {gaps.min():g} to {gaps.max():g} mm apart; a slice "
        f"may be missing or doubled between {frames[worst].path.name} and {frames[worst + 1].path.name}"
        + (". If the positions are only rounded, give --voxel-size" if is_rounded else "")
    )
