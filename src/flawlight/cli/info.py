"""The command that shows how a scan is read."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import printable
from flawlight.errors import InputError
from flawlight.wording import figure, percent


def info(
    scan: Annotated[Path, Argument(help=f"The scan. {options.FORMATS}")],
    as_json: Annotated[bool, Option("--json", help="Print the same as JSON.")] = False,
    voxel_size: options.VoxelSize = None,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
) -> None:
    """Show a scan's shape, type and voxel size, where each came from, and its noise and sharpness."""
    from flawlight.io.volume import UPRIGHT
    from flawlight.volumes.scan.quality import quality_of

    volume = options.opener(locals())(scan)
    sources = {"origin": "none in the file"} | dict(volume.sources)
    if not volume.spacing:
        sources["voxel size"] = "not in the file, or has no unit; give --voxel-size"
    unit, kind = "mm" if volume.spacing else "voxel", volume.data.dtype
    try:
        quality, lacking = quality_of(volume), "too little surface between air and material was sampled"
    except InputError as error:  # the header of a damaged file is still worth showing
        quality, lacking = None, str(error)
    if as_json:
        facts = {
            "scan": volume.name,
            "format": sources.pop("format"),
            "shape": volume.shape,
            "dtype": kind.name,
        }
        print(
            json.dumps(
                facts
                | {"spacing": volume.spacing, "origin": volume.origin, "direction": volume.direction}
                | {"unit": unit, "sources": sources, "scan_quality": quality},
                indent=2,
            )
        )
        return
    lines = {
        "shape": " x ".join(map(str, volume.shape)) + " (z, y, x)",
        "type": kind.name + ", big-endian" * (kind.byteorder == ">"),
        "voxel size": " x ".join(f"{step:g}" for step in volume.spacing) + " mm"
        if volume.spacing
        else "unknown",
        "origin": ", ".join(f"{start:g}" for start in volume.origin) + f" {unit}",
    }
    if volume.direction != UPRIGHT:
        lines["direction"] = " ".join(f"({z:.3g}, {y:.3g}, {x:.3g})" for z, y, x in volume.direction)
        sources["direction"] = "the header: each axis of the array in z, y, x"
    if quality:
        lines["noise"] = f"{percent(quality['noise_percent'])} of the contrast"
        sources["noise"] = (
            f"a sample of the voxels: contrast over noise is {figure(quality['contrast_to_noise'])}"
        )
        lines["blur"] = f"{figure(quality['blur'])} {volume.units}"
        sources["blur"] = (
            f"the part's edges: the MTF is a half at {figure(quality['mtf50'])} line pairs per {unit}"
        )
    else:
        lines["quality"], sources["quality"] = "unknown", lacking
    print(printable(f"{volume.name}: {sources['format']}"))
    for name, text in lines.items():
        print(f"  {name:<11}{text:<38} [{printable(sources[name])}]")
