"""The commands that take scans: inspect, fit and evaluate."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli import backends, options
from flawlight.cli.terminal import (
    count,
    print_block_score,
    print_defect_score,
    print_summary,
    printable,
    progress_bars,
)
from flawlight.errors import InputError


def inspect(
    scan: Annotated[Path, Argument(help=options.FORMATS)],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report, table and volumes go.")],
    model: Annotated[
        Path | None, Option(help="From fit. Without one, it learns from the scan itself.")
    ] = None,
    voxel_size: options.VoxelSize = None,
    roi: Annotated[
        str | None, Option(metavar="Z,Y,X", help="A box of voxels, such as 0:200,50:450,:")
    ] = None,
    mask: Annotated[Path | None, Option(help="Your own mask of the part, with its voids filled in.")] = None,
    export: Annotated[
        list[str] | None, Option(metavar="FORMAT", help="Also write the volumes as tiff or nrrd.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Of a Dask cluster that sees --out.")
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="For the network: cpu, cuda or auto.")] = "cpu",
    tile: Annotated[int, Option(help="Voxels along a tile's side. It does not change the result.")] = 128,
    force: options.Force = False,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
    detector: options.Detector = None,
    layers: options.Layers = None,
    method: options.Method = None,
    score: options.Score = None,
    variational: options.Variational = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    backend: backends.Backend = None,
    shots: backends.Shots = None,
    fraction: backends.Fraction = None,
    circuits: backends.Circuits = None,
    on_layer: backends.Layers = None,
    yes: backends.Yes = False,
) -> None:
    """Find the defects in a scan and write a report."""
    from flawlight.io import open_volume

    volume = open_volume(
        scan, voxel_size, dataset=dataset, shape=shape, dtype=dtype, byte_order=byte_order, offset=offset
    )

    from flawlight.api.detector import VolumeDetector
    from flawlight.api.inspection import inspection_folder
    from flawlight.api.machines import working_in

    recipe = options.given(
        detector=detector,
        layers=layers,
        method=method,
        score=score,
        variational=variational,
        steps=steps,
        seed=seed,
    )
    inspector = VolumeDetector.load(model) if model else VolumeDetector(**recipe)
    for name, value in recipe.items():
        if model and str(fitted := getattr(inspector.recipe, name)).lower() != str(value).lower():
            raise InputError(f"{model}: was fitted with --{name} {fitted}, not {value}; leave --{name} out")
    exports = [kind.lower() for kind in export or ()]
    inspection_folder(out, force, exports).check()
    mix = backends.mix_settings(backend, shots, fraction, circuits, on_layer, yes, out)
    with working_in(out), progress_bars() as progress:
        result = inspector.inspect(
            volume,
            roi=roi,
            mask=mask,
            tile=tile,
            work=out,
            scheduler=scheduler,
            device=device,
            **mix,
            progress=progress,
        )
        progress("Writing the report", 0, 1)
        report = result.save(out, force=force, export=exports)
    print_summary(result.summary, report)


def fit(
    scans: Annotated[list[Path], Argument(help="Reference scans. They may hold a few defects.")],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file, such as model.safetensors.")],
    truth: Annotated[
        list[Path] | None,
        Option(
            metavar="MASK",
            help="Labels to calibrate on: once for each scan, or one folder of masks named like them.",
        ),
    ] = None,
    voxel_size: options.VoxelSize = None,
    force: options.Force = False,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
    detector: options.Detector = None,
    layers: options.Layers = None,
    method: options.Method = None,
    score: options.Score = None,
    variational: options.Variational = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
) -> None:
    """Learn sound material from reference scans."""
    from flawlight.io import open_volume
    from flawlight.io.masks import match_masks
    from flawlight.io.modelfile import check_model_target

    volumes = [
        open_volume(
            scan, voxel_size, dataset=dataset, shape=shape, dtype=dtype, byte_order=byte_order, offset=offset
        )
        for scan in scans
    ]
    masks = [mask and open_volume(mask) for mask in match_masks(scans, truth)] if truth else None
    check_model_target(out, force)

    from flawlight.api.detector import VolumeDetector

    learner = VolumeDetector(
        **options.given(
            detector=detector,
            layers=layers,
            method=method,
            score=score,
            variational=variational,
            steps=steps,
            seed=seed,
        )
    )
    with progress_bars() as progress:
        learner.fit(volumes, masks, progress=progress).save(out, force=force)
    source = f"the labels of {sum(map(bool, masks))}" if masks else "implanted defects"
    print(f"Learnt from {count(len(volumes), 'scan')}, and calibrated on {source}.")
    if learner.model and (cavities := learner.model.references.cavities):
        print(f"Cavities that every reference scan has, which will not be called: {len(cavities)}")
    print(f"Model: {printable(out)}")


def evaluate(
    folder: Annotated[Path, Argument(help="What inspect wrote.")],
    truth: Annotated[Path, Option(metavar="MASK", help="Labels of the scan's shape, in any scan format.")],
    min_voxels: Annotated[int, Option(min=1, help="Smaller labelled defects need not be found.")] = 1,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Score an inspection against labels."""
    from flawlight.io import open_volume
    from flawlight.volumes import evaluation

    scores = evaluation.evaluate(folder, open_volume(truth), min_voxels)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_defect_score(scores["defects"])
        print_block_score(scores["blocks"])
