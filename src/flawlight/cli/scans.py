"""The commands that take scans: fit, evaluate and pod."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import (
    plain_warnings,
    print_block_score,
    print_defect_score,
    printable,
    progress_bars,
)
from flawlight.wording import count


def fit(
    scans: Annotated[
        list[Path],
        Argument(help="Reference scans, which may hold a few defects, or the folders of reviewed results."),
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file, such as model.safetensors.")],
    truth: Annotated[
        list[Path] | None,
        Option(
            metavar="MASK",
            help="Labels to calibrate on: once for each scan, or one folder of masks named like them.",
        ),
    ] = None,
    cad: options.Cad = None,
    any_shape: Annotated[
        bool, Option("--any-shape", help="Keep no shape, to inspect parts of other shapes with this model.")
    ] = False,
    false_calls: Annotated[
        float | None,
        Option(metavar="RATE", help="The false calls to allow in each sound part, such as 0.05."),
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
    device: options.Device = "cpu",
) -> None:
    """Learn sound material from reference scans, and from an inspector's decisions."""
    given = dict(locals())

    from flawlight.io import open_volume
    from flawlight.io.modelfile import check_model_target
    from flawlight.io.scans.masks import match_masks

    opened = options.opener(given)
    volumes = [scan if (scan / "summary.json").is_file() else opened(scan) for scan in scans]
    masks = [mask and open_volume(mask) for mask in match_masks(scans, truth)] if truth else None
    check_model_target(out, force)

    from flawlight.api.detector import VolumeDetector

    learner = VolumeDetector(**options.recipe(given))
    with plain_warnings(), progress_bars() as progress:
        learner.fit(
            volumes,
            masks,
            cad=cad,
            any_shape=any_shape,
            false_calls=false_calls,
            device=device,
            progress=progress,
        ).save(out, force=force)
    source = f"the labels of {count(sum(map(bool, masks)), 'scan')}" if masks else "implanted defects"
    print(f"Learnt from {count(len(volumes), 'scan')}, and calibrated on {source}.")
    if learner.model and (nominal := learner.model.nominal):
        kept = printable(nominal.name) if cad else "the mean shape of these scans, which show one part"
        print(f"Each part will be compared with {kept}.")
    elif not any_shape and len(volumes) > 1 and getattr(volumes[0], "first_layer", None) is None:
        print("The scans differ in shape, so no part's shape will be checked. Give --cad to have it checked.")
    if learner.model and (cavities := learner.model.references.designed_cavities):
        print(f"Cavities that every reference scan has, which will not be called: {len(cavities)}")
    if learner.model and any(isinstance(volume, Path) for volume in volumes):
        looks = {artefact.look for artefact in learner.model.artefacts}
        print(f"Artefacts that were dismissed in several results, and will no longer be called: {len(looks)}")
    if learner.model and learner.model.false_calls:
        print(*learner.model.false_calls.describe(), sep="\n")
    print(f"Model: {printable(out)}")


def pod(
    scans: Annotated[list[Path], Argument(help="Scans like those that the model is to inspect.")],
    model: Annotated[Path, Option(help="A model from fit.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the curve and its page go.")],
    truth: Annotated[
        list[Path] | None,
        Option(metavar="MASK", help="Labels, as fit takes them. Without any, voids are implanted."),
    ] = None,
    voxel_size: options.VoxelSize = None,
    seed: Annotated[int, Option(min=0, help="The seed for the implants.")] = 0,
    force: options.Force = False,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
) -> None:
    """Find the probability of detection against size, and a90/95."""
    volumes = list(map(options.opener(locals()), scans))

    from flawlight.api.detector import VolumeDetector
    from flawlight.io.outputs import locked
    from flawlight.io.scans.masks import match_masks
    from flawlight.volumes.validation.pod import pod_folder

    with locked(out), progress_bars() as progress:
        pod_folder(out, force).check()
        result = VolumeDetector.load(model).pod(
            volumes, truth and match_masks(scans, truth), seed=seed, progress=progress
        )
        found, report = result.summary, result.save(out, force=force)
    sizes = (
        f"{name} {found[key]:.3g}" if found[key] else f"no {name}"
        for name, key in (("a50", "a50"), ("a90", "a90"), ("a90/95", "a90_95"))
    )
    source = "implanted voids (model-assisted)" if found["model_assisted"] else "labelled defects"
    print(f"Equivalent diameters in {'mm' if found['unit'] == 'mm' else 'voxels'}: {', '.join(sizes)}")
    print(f"From {found['trials']:,} {source}. {found['method']}.\nReport: {printable(report)}")


def evaluate(
    folder: Annotated[Path, Argument(help="The folder that inspect wrote.")],
    truth: Annotated[Path, Option(metavar="MASK", help="A mask of the real defects, in any scan format.")],
    min_voxels: Annotated[
        int, Option(min=1, max=10**12, help="Smaller labelled defects need not be found.")
    ] = 1,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
) -> None:
    """Score an inspection against labels."""
    from flawlight.io import open_volume
    from flawlight.results import evaluate as evaluation

    scores = evaluation.evaluate(folder, open_volume(truth), min_voxels)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_defect_score(scores["defects"])
        print_block_score(scores["blocks"])
