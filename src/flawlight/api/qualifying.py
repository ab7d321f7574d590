"""Qualify a job: inspect its sound parts, try implants in them, and record what was used."""

import hashlib
import json
import platform
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.progress import Progress
from flawlight.report.qualification import Qualification
from flawlight.results.seal import file_checksum
from flawlight.results.stamps import checksum_of, files_of
from flawlight.volumes.inspected import Inspected
from flawlight.volumes.model import Model
from flawlight.volumes.validation.campaign import run_campaign
from flawlight.volumes.validation.qualify import figures_of
from flawlight.volumes.verdicts.rules import SHAPE_RULES, Rules

_LIBRARIES = ("flawlight", "torch", "numpy", "scipy", "numba", "scikit-image", "polars", "libigl", "typst")
_TRIALS = range(30, 2001)  # fewer give no useful bound, and more than this narrow it no further


def qualify(
    search: Callable[[Volume, Model], Inspected],
    model: Model,
    rules: Rules,
    scans: tuple[Sequence[Volume], Sequence[Volume]],
    files: dict[str, Any],
    scanner: str,
    trials: int,
    seed: int,
    progress: Progress,
) -> Qualification:
    """Do the work of `VolumeDetector.qualify`.

    Args:
        search: Inspects a scan with a model, under the rules.
        model: The model to qualify.
        rules: The job's rules.
        scans: Those of the sound parts, and those of one part that was scanned again.
        files: The path of each input that came from a file, by what it is.
        scanner: The user's words for the scanner and its settings.
        trials: The least number of each kind of flaw in each zone.
        seed: Decides the implants.
        progress: Told each stage's name, and how much of it is done.

    Raises:
        InputError: If the scans are not of one job, one was given twice, or no rule is for defects.
    """
    sound, repeats = scans
    _check(sound, repeats, trials, seed)
    if all(name in SHAPE_RULES for limits in (rules, *rules.zones.values()) for name in limits.names):
        raise InputError("qualify tests rules for defects, such as max_diameter, and these rules have none")
    every: list[Inspected] = []
    for volume in (*sound, *repeats):
        progress("Scans", len(every), len(sound) + len(repeats))
        result, group = search(volume, model), every[len(sound) :] if len(every) >= len(sound) else every
        for twin in (one for one in group if one.scan.checksum == result.scan.checksum):
            raise InputError(
                f"{volume.name}: has the same voxels as {twin.scan.volume.name}; give each scan once"
            )
        every.append(result)
    progress("Scans", len(every), len(every))
    results, design = every[: len(sound)], every[0].design
    series = run_campaign(
        results, lambda volume, one: search(volume, _settled(one.model)), trials, seed, progress
    )
    given, package = rules.as_given(), Path(__file__).parents[1]
    files = files | {f"zone “{name}”": one.mask or one.mesh for name, one in rules.places.items()}
    record = {
        "qualified_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "scanner": scanner,
        "seed": seed,
        "model": {"sha256": model.checksum, "detector": model.recipe.describe()},
        "rules": {"as_given": given, "sha256": hashlib.sha256(json.dumps(given).encode()).hexdigest()},
        "nominal_sha256": design and design.nominal.checksum,
        "files_sha256": {name: _checksum(Path(path)) for name, path in files.items() if path},
        "code_sha256": checksum_of(sorted(package.rglob("*.py"), key=Path.as_posix)),
        "versions": {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()},
    }
    return Qualification(figures_of(results, series, every[len(sound) :]) | record)


def _check(sound: Sequence[Volume], repeats: Sequence[Volume], trials: int, seed: int) -> None:
    if not sound:
        raise InputError("qualify needs the scan of at least one sound part")
    if len(repeats) == 1:
        raise InputError("repeatability needs two or more scans of one part, and only one repeat was given")
    if not isinstance(trials, int) or trials not in _TRIALS:
        raise InputError(f"trials must be a count from {_TRIALS[0]} to {_TRIALS[-1]:,}, not {trials!r}")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"the seed must be a whole number from 0 up, not {seed!r}")
    for volume in (*sound, *repeats):
        if volume.first_layer is not None:
            raise InputError(f"{volume.name}: is melt-pool data, whose indications have no size to detect")
        if not np.allclose(volume.spacing or -1, sound[0].spacing or -1, rtol=0.02, atol=0):
            raise InputError(
                f"{volume.name}: has another voxel size than {sound[0].name}; qualify each apart"
            )


def _settled(model: Model) -> Model:
    """Return a model that keeps the calibration which it had for the untouched scan."""
    references = model.references.model_copy(update={"traits": ()})
    return replace(model, references=references) if model.differences else model


def _checksum(path: Path) -> str:
    return file_checksum(path) if path.is_file() else checksum_of(files_of(path))
