"""DICOM and DICONDE: a folder with a file for each slice, or one file of many frames."""

from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io.failures import reading
from flawlight.io.scans.lazy import by_planes
from flawlight.io.volume import Volume, triple

_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}
_UNEVEN = 0.05  # of a step; rounded positions stray less


def is_dicom(path: Path) -> bool:
    if not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".dcm", ".dcn") or file.read(132)[128:] == b"DICM"


def read_dicom(name: Path, paths: list[Path]) -> Volume:
    from pydicom.pixels import pixel_array

    frames = [frame for path in paths for frame in _frames(path)]
    if len({frame["series"] for frame in frames}) > 1:
        raise InputError(f"{name}: holds more than one DICOM series; give each its own folder")
    if len(frames) < 2:
        raise InputError(f"{name}: is a single 2D image; give the folder that holds the whole series")
    for key in ("layout", "PixelSpacing", "ImageOrientationPatient"):
        if odd := next((one for one in frames if not _same(one[key], frames[0][key])), None):
            raise InputError(
                f"{odd['path']}: its {key} differs from the other slices'; remove it or export again"
            )
    frames, step, origin = _ordered(name, frames)
    scaled = any((frame["RescaleSlope"] or 1, frame["RescaleIntercept"] or 0) != (1, 0) for frame in frames)
    rows, columns, bits, signed, samples, inverted_bits = frames[0]["layout"]
    if samples != 1:
        raise InputError(f"{name}: holds colour images; export the scan as grey values")

    def read(start: int, stop: int) -> np.ndarray:
        planes = []
        for frame in frames[start:stop]:
            with reading(frame["path"], "the slice"):
                plane = pixel_array(frame["path"], index=frame["index"])
            planes.append(
                plane * float(frame["RescaleSlope"] or 1) + float(frame["RescaleIntercept"] or 0)
                if scaled
                else plane
            )
        return np.stack(planes)

    dtype = "f4" if scaled or signed == 2 else f"{'ui'[signed]}{max(bits // 8, 1)}"
    pixel = frames[0]["PixelSpacing"]
    spacing = triple([step, *pixel]) if step and pixel else None
    sources = {
        "format": "DICOM",
        "shape": "the slices",
        "type": "RescaleSlope and RescaleIntercept" if scaled else "BitsAllocated",
    }
    sources["voxel size"] = "PixelSpacing, and the slices' " + (
        "positions" if frames[0]["ImagePositionPatient"] else "stated spacing"
    )
    if spacing and origin:
        sources["origin"] = "ImagePositionPatient"
    data = by_planes(name, read, (len(frames), rows, columns), dtype)
    black: float | None = None
    if inverted_bits:
        black = (2**inverted_bits - 1, -1, 0)[signed]  # unsigned, signed, float
        if scaled:  # one level for all the slices, since each may have its own slope and intercept
            slope, intercept = frames[0]["RescaleSlope"] or 1, frames[0]["RescaleIntercept"] or 0
            black = black * float(slope) + 2 * float(intercept)
        data = black - data
        sources["type"] += "; values inverted, as they are tagged MONOCHROME1"
    return Volume(
        data,
        spacing,
        None,
        str(name),
        triple(origin[::-1] if spacing and origin else [0] * 3),
        sources,
        black=black,
    )


def _frames(path: Path) -> list[dict[str, Any]]:
    import pydicom

    with reading(path, "the DICOM file"):
        file = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in file:  # a report or an index
            return []
        count, each = int(file.get("NumberOfFrames") or 1), file.get("PerFrameFunctionalGroupsSequence")
        if count > path.stat().st_size:
            raise InputError(f"{path}: claims {count:,} frames, which it cannot hold; export it again")
        inverted = file.get("PhotometricInterpretation") == "MONOCHROME1"
        layout = [
            file.Rows,
            file.Columns,
            file.BitsAllocated,
            file.get("PixelRepresentation", 2),
            file.get("SamplesPerPixel", 1),
            file.get("BitsStored", file.BitsAllocated) if inverted else 0,
        ]
        frames = []
        for index in range(count):
            groups = [
                *(each[index : index + 1] if each else []),
                *file.get("SharedFunctionalGroupsSequence", []),
            ]
            frame = {"path": path, "index": index, "series": file.get("SeriesInstanceUID"), "layout": layout}
            for key, group in _GROUPS.items():
                holder = next((one[group][0] for one in groups if group in one), file)
                frame[key] = (
                    None
                    if key == "ImagePositionPatient" and count > 1 and holder is file
                    else holder.get(key)
                )
            frames.append(frame | {"number": index if count > 1 else file.get("InstanceNumber")})
        return frames


def _same(one: Any, other: Any) -> bool:
    return np.shape(one) == np.shape(other) and (not one or np.allclose(one, other, rtol=1e-3, atol=1e-6))


def _ordered(name: Path, frames: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], float | None, Any]:
    """The frames along the stack, their step, and the first one's position if the axes are upright.

    SliceThickness is never the step: slices can overlap or have gaps.
    """
    if not all(frame["ImagePositionPatient"] for frame in frames):
        frames = sorted(frames, key=lambda frame: frame["number"] or 0)
        if (np.diff([frame["number"] or 0 for frame in frames]) != 1).any():
            raise InputError(
                f"{name}: the slices have no positions, and their instance numbers have gaps or repeats"
            )
        return frames, abs(frames[0]["SpacingBetweenSlices"] or 0) or None, None
    axes = np.reshape(frames[0]["ImageOrientationPatient"] or [1, 0, 0, 0, 1, 0], (2, 3)).astype(float)
    places = (
        np.array([frame["ImagePositionPatient"] for frame in frames], float)
        @ np.vstack([axes, np.cross(*axes)]).T
    )
    order = places[:, 2].argsort()
    frames, places = [frames[index] for index in order], places[order]
    step, gaps = np.ptp(places[:, 2]) / (len(frames) - 1), np.diff(places[:, 2])
    if not step or np.abs(places[:, 2] - places[0, 2] - step * np.arange(len(frames))).max() > _UNEVEN * step:
        worst = int(np.abs(gaps - gaps.min() if len(gaps) < 3 else gaps - np.median(gaps)).argmax())
        raise InputError(
            f"{name}: the slice positions are uneven, from {gaps.min():g} "
            f"to {gaps.max():g} mm apart; a slice may be "
            f"missing or doubled between {frames[worst]['path'].name} and {frames[worst + 1]['path'].name}"
        )
    if np.ptp(places[:, :2], axis=0).max() > step / 2:
        raise InputError(
            f"{name}: the slices are sheared, as by a tilted gantry; resample them onto a regular grid"
        )
    return frames, step, frames[0]["ImagePositionPatient"] if np.allclose(axes, np.eye(3)[:2]) else None
