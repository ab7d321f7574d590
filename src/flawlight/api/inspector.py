"""Fit a model of CT scans, inspect them, and measure what it detects."""

import copy
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import nn

from flawlight.api.configured import Configured
from flawlight.api.qualifying import qualify
from flawlight.arrays.boxes import whole
from flawlight.backends.mixing import Mix
from flawlight.errors import InputError
from flawlight.io import Volume
from flawlight.io.scans.cropping import parse_roi
from flawlight.io.scans.lazy import by_planes
from flawlight.io.scans.opening import as_volume, open_mask
from flawlight.meltpool.indications import BuildInspection, cannot_judge, prepare_build
from flawlight.nn.own import fitting_weights, module_digest
from flawlight.progress import Progress, silent
from flawlight.report.inspection import Inspection
from flawlight.report.pod import pod_page
from flawlight.report.qualification import Qualification
from flawlight.results.folder import is_result
from flawlight.results.naming import checked_number
from flawlight.settings import checked
from flawlight.tiles.work import temporary_work
from flawlight.volumes.expected.mean_shape import mean_shape
from flawlight.volumes.fit import fit, with_nominal
from flawlight.volumes.inspect import inspect
from flawlight.volumes.lessons import Lesson
from flawlight.volumes.machines import chosen_device, machine_for
from flawlight.volumes.model import Model
from flawlight.volumes.nominal.designed import as_designed
from flawlight.volumes.nominal.references import References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.nominal.start import GivenPose, as_pose
from flawlight.volumes.propose.on_backend import check_mix
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.prepare import prepare
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.validation.pod import PodResult, measure_pod
from flawlight.volumes.verdicts.rules import GivenRules, as_rules
from flawlight.volumes.verdicts.zones import check_needs, place_rules

GivenScan = Volume | np.ndarray | str | os.PathLike[str]

_MOST_PARTS = 1000


class Inspector(Configured):
    """All of `VolumeDetector` but its ties to scikit-learn, which `flawlight inspect` need not import."""

    model: Model | None = None

    def __init__(
        self,
        seed: int = 0,
        *,
        detector: str = "network",
        network: nn.Module | None = None,
        layers: str | None = None,
        method: str = "bayesian",
        score: str = "peak",
        variational: bool = False,
        steps: int | None = None,
        draws: int = 8,
        tempering: float = 1.0,
    ) -> None:
        self._keep(locals())
        _ = self.recipe  # a mistake is reported at once

    @property
    def recipe(self) -> Recipe:
        """The options, checked and with their defaults filled in."""
        given = self._given()
        if (module := given.pop("network", None)) is not None:
            if not isinstance(module, nn.Module):
                raise InputError(f"network must be a torch module, not {module!r}")
            given |= {"module": module, "own_network": module_digest(module)}
        return checked(Recipe, **given)

    def fit(
        self,
        scans: GivenScan | Inspection | Iterable[GivenScan | Inspection],
        truth: GivenScan | Iterable[GivenScan | None] | None = None,
        *,
        cad: str | os.PathLike[str] | None = None,
        any_shape: bool = False,
        false_calls: float | None = None,
        device: str = "cpu",
        progress: Progress = silent,
    ) -> Self:
        """Learn from reference scans. They need no labels, and may hold a few defects.

        If two or more show the same part, the model keeps their mean shape to compare other parts with.

        A reviewed result stands for its scan. Its dismissed calls are taught as sound, and its confirmed ones
        as defects. What was dismissed in two or more results is no longer called, whatever made the call.

        Args:
            scans: Paths, arrays in (z, y, x) order, or `Volume`s; or results, as folders or `Inspection`s. A
                result's scan must be where it was, or be given to `Inspection.with_scan`.
            truth: A mask of the defects, or None, for each scan. Masks calibrate the probabilities; without
                any, implanted defects do.
            cad: The part's drawing, for the model to keep in place of the scans' mean shape.
            any_shape: Keep no shape, so that a model of coupons can inspect other parts of their material.
            false_calls: The rate to allow in each sound part.
            device: Where the default network learns: cpu, cuda or auto. The model runs on any of them.
            progress: Told each stage's name, and how much of it is done.

        Raises:
            InputError: If a file or an option cannot be used.
        """
        given = [_reviewed(one, progress) or as_volume(one) for one in _listed(scans)]
        volumes = [one.scan.volume if isinstance(one, Inspection) else one for one in given]
        masks = [None] * len(volumes) if truth is None else _listed(truth)
        if len(masks) != len(volumes):
            raise InputError(
                f"truth needs a mask or None for each of the {len(volumes)} scans, not {len(masks)}"
            )
        if false_calls is not None and not 0 < false_calls < 1e9:
            raise InputError(f"false calls must be a rate above 0, such as 0.05, not {false_calls}")
        if truth is not None and any(isinstance(one, Inspection) for one in given):
            raise InputError("truth does not go with reviewed results, whose decisions are their labels")
        if any_shape and cad:
            raise InputError("a model for parts of any shape cannot keep a drawing; leave out one of the two")
        if not volumes:
            raise InputError("fit needs at least one scan")
        truths = [
            None if mask is None else open_mask(mask, one) for one, mask in zip(volumes, masks, strict=True)
        ]
        work = temporary_work(device=chosen_device(device), progress=progress)
        drawing, prepared = _drawing(cad, volumes), []
        for index, one in enumerate(given):
            progress("Finding the part", index, len(volumes))
            prepared.append(_prepared(one))
        progress("Finding the part", len(volumes), len(volumes))
        nominal = None if any_shape else drawing or mean_shape(prepared, work)
        are_sound = truth is None and all(isinstance(one, Volume) for one in given)
        prepared, nominal, designs = with_nominal(prepared, nominal, are_sound)
        lessons = [
            Lesson(one.found, design) if isinstance(one, Inspection) else None
            for one, design in zip(given, designs, strict=True)
        ]
        self.model = fit(prepared, self.recipe, work, truths, false_calls, nominal=nominal, lessons=lessons)
        return self

    def inspect(
        self,
        scan: GivenScan,
        *,
        rules: GivenRules | None = None,
        cad: str | os.PathLike[str] | None = None,
        pose: GivenPose | None = None,
        roi: str | tuple[slice, ...] | None = None,
        mask: GivenScan | None = None,
        parts: int = 1,
        serial: str = "",
        build: str = "",
        tile: int = 128,
        work: str | os.PathLike[str] | None = None,
        scheduler: Any = None,
        device: str = "cpu",
        backend: Any = None,
        shots: int | None = None,
        fraction: float | None = None,
        circuits: int | None = None,
        on_layers: Sequence[str] | None = None,
        progress: Progress = silent,
    ) -> Inspection:
        """Find the defects in a scan. A detector that was not fitted learns from it, for this call only.

        Args:
            scan: A path, an array in (z, y, x) order, or a `Volume`.
            rules: A TOML file, or its contents as a dict, for a verdict.
            cad: The part's drawing as STL, OBJ, PLY, 3MF or STEP. It replaces a shape that the model keeps.
            pose: Roughly how the part lies, for one that fits its nominal shape in several poses: a 4x4
                matrix like `alignment.matrix` in the summary, or three angles in degrees about x, y and z.
            roi: A box of voxels to inspect, such as "0:200,50:450,:".
            mask: Your own mask of the part, with its voids filled in.
            parts: How many separate parts the scan holds. Each gets its own verdict.
            serial: The part's serial number, which its reports and its signatures then have.
            build: The build that it came from.
            tile: The voxels along a tile's side, which do not change the result.
            work: A folder for finished tiles, from which an interrupted call resumes. One call at a time
                may use it.
            scheduler: The address or client of a Dask cluster.
            device: Where the default network learns and runs: cpu, cuda or auto.
            backend: A back end for the circuits around the calls. `shots`, `fraction`, `circuits` and
                `on_layers` say how many of them run there, and how.
            progress: Told each stage's name, and how much of it is done.

        Raises:
            InputError: If a file or an option cannot be used.
        """
        volume, mix = as_volume(scan), Mix.of(backend, shots, fraction, circuits, on_layers)
        serial, build = checked_number(serial, "serial number"), checked_number(build, "build number")
        box = None if roi is None else parse_roi(roi, volume.shape)
        part = None if mask is None else open_mask(mask, volume)
        is_build = volume.first_layer is not None
        if is_build and (rules is not None or parts != 1):
            raise cannot_judge(volume)
        if parts not in range(1, _MOST_PARTS + 1):
            raise InputError(f"parts must be a count from 1 to {_MOST_PARTS}, not {parts!r}")
        if mix:
            check_mix(mix, self.recipe)
        drawing, kept = _drawing(cad, [volume]), self.model.nominal if self.model else None
        start = None if pose is None else as_pose(pose)
        if pose is not None and not (drawing or kept):
            raise InputError(
                "a pose needs a nominal shape: give a drawing, or a model of references of one part"
            )
        if limits := None if rules is None else as_rules(rules):
            check_needs(limits, drawing or kept)
        with machine_for(tile, work, scheduler, device, progress) as machine:
            machine = machine.about(
                version("flawlight"), self.model.checksum if self.model else self.recipe, machine.tile, device
            )
            placed = place_rules(machine, limits, volume, box) if limits else None
            prepared = (
                prepare_build(volume, machine, part)
                if is_build
                else prepare(volume, machine, part, int(parts))
            )
            references = self.model.references if self.model else References()
            spare = placed.spare_boxes() if placed else []
            prepared, design = as_designed(prepared, references, kept, drawing, start, spare)
            result = inspect(prepared, self.model, self.recipe, placed, mix, design, box)
        return (BuildInspection if is_build else Inspection)(**vars(result), serial=serial, build=build)

    def pod(
        self,
        scans: GivenScan | Iterable[GivenScan],
        truth: Any = None,
        *,
        seed: int = 0,
        progress: Progress = silent,
    ) -> PodResult:
        """Measure the probability of detection against a defect's size.

        Args:
            scans: Scans like those that the model was fitted on.
            truth: A mask of the defects in each scan. Without masks, voids are implanted in the scans.
            seed: Decides the implants.
            progress: Told each stage's name, and how much of it is done.

        Returns:
            The curve, with a50, a90 and a90/95 in its `summary`.

        Raises:
            InputError: If there is no model, a scan is unlike its references, or the trials give no curve.
        """
        if self.model is None:
            raise InputError("a probability of detection belongs to a model: call fit first")
        volumes, masks = (
            [as_volume(scan) for scan in _listed(scans)],
            None if truth is None else _listed(truth),
        )
        if masks is not None and (len(masks) != len(volumes) or any(mask is None for mask in masks)):
            raise InputError(f"pod needs a mask for each of the {len(volumes)} scans, or none at all")
        for build in (volume for volume in volumes if volume.first_layer is not None):
            raise InputError(f"{build.name}: is melt-pool data, whose indications have no size to detect")
        truths = masks and [open_mask(mask, one) for one, mask in zip(volumes, masks, strict=True)]
        return PodResult(*measure_pod(self.model, volumes, truths, seed, progress), pod_page)

    def qualify(
        self,
        scans: GivenScan | Iterable[GivenScan],
        rules: GivenRules,
        *,
        cad: str | os.PathLike[str] | None = None,
        pose: GivenPose | None = None,
        repeats: Iterable[GivenScan] = (),
        scanner: str = "",
        trials: int = 60,
        seed: int = 0,
        progress: Progress = silent,
    ) -> Qualification:
        """Find out whether scans like these, with this model, can support a set of rules.

        Pores, cracks and clouds are implanted in each zone, and the scans are inspected again.

        Args:
            scans: Scans of sound parts, best of ones that the model did not learn from.
            rules: A TOML file, or its contents as a dict.
            cad: The part's drawing, as for `inspect`.
            pose: Roughly how the parts lie, as for `inspect`.
            repeats: Two or more scans of one part, which need not be sound, for the repeatability.
            scanner: The scanner and its settings in your own words, for the PDF.
            trials: The least number of each kind of flaw in each zone. More give a closer bound.
            seed: Decides the implants.
            progress: Told each stage's name, and how much of it is done.

        Returns:
            Whether the rules are `supported`, and the `summary` of the figures. Its `save` writes the PDF.

        Raises:
            InputError: If there is no model, or a file or an option cannot be used.
        """
        if self.model is None:
            raise InputError("a qualification belongs to a model: call fit first")
        limits, inspector = as_rules(rules), copy.copy(self)

        def search(volume: Volume, model: Model) -> Inspection:
            inspector.model = model
            return inspector.inspect(volume, rules=limits, cad=cad, pose=pose)

        sound, again = ([as_volume(one) for one in _listed(some)] for some in (scans, repeats))
        files = {"drawing": cad, "rules": isinstance(rules, str | os.PathLike) and rules}
        return qualify(search, self.model, limits, (sound, again), files, scanner, trials, seed, progress)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model as one safetensors file.

        Args:
            path: The file to write.
            force: Whether to replace an earlier model there.

        Raises:
            InputError: If there is no model yet, or the file cannot be written or may not be replaced.
        """
        if self.model is None:
            raise InputError("there is no model to save: call fit first")
        self.model.save(Path(path), force)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, network: nn.Module | None = None) -> Self:
        """Return a detector with the model that `save` or `flawlight fit` wrote to `path`.

        Raises:
            InputError: If the file is missing, damaged, not a model of scans, or from a newer Flawlight.
        """
        model = Model.load(Path(path))
        if model.recipe.own_network and network is None:
            raise InputError(
                f"{path}: has a network of your own, and holds its weights but not its code; load it in "
                "Python, with VolumeDetector.load(path, network=module)"
            )
        if network is not None:
            if not model.recipe.own_network:
                raise InputError(f"{path}: was not fitted with a network of your own, so it takes no module")
            model = replace(model, recipe=model.recipe.model_copy(update={"module": network}))
            with fitting_weights(path):
                model.scorer()
        detector = cls(**model.recipe.model_dump(exclude={"network", "own_network"}), network=network)
        detector.model = model
        return detector


def _reviewed(given: Any, progress: Progress) -> Inspection | None:
    """Return a result with its scan, if what is given is a result and not a scan."""
    if isinstance(given, str | os.PathLike) and is_result(Path(given)):
        given = Inspection.load(given)
    if not isinstance(given, Inspection):
        return None
    name = given.folder or given.scan.volume.name
    if given.lacks:
        raise InputError(f"{name}: is too old to learn from; inspect its scan again, and review that")
    if given.scan.source or given.scan.volume.first_layer is not None:
        raise InputError(f"{name}: is not the inspection of a whole CT scan, so it cannot be learnt from")
    return given if given.has_scan else given.with_scan(progress=progress)


def _prepared(given: Volume | Inspection) -> Scan:
    """Find the part in a reference scan. That of a result is sought as it was when it was inspected."""
    if isinstance(given, Volume):
        return (prepare if given.first_layer is None else prepare_build)(given, temporary_work())
    scan, mask = given.scan, None
    if scan.masked:
        planes = by_planes(
            "mask", lambda a, b: scan.part[slice(a, b), *whole(scan.shape[1:])], scan.shape, bool
        )
        mask = Volume(planes)
    return prepare(scan.volume, temporary_work(), mask, scan.parts)


def _drawing(cad: str | os.PathLike[str] | None, volumes: list[Volume]) -> Nominal | None:
    """Read a drawing, once it is clear that the scans can be laid on it."""
    if cad is None:
        return None
    for volume in volumes:
        if volume.first_layer is not None:
            raise InputError(
                f"{volume.name}: is melt-pool data, which has no surface to compare with a drawing"
            )
        if not volume.spacing:
            raise InputError(
                f"{volume.name}: a drawing needs its voxel size, which is unknown; give --voxel-size"
            )
    return Nominal.read(cad)


def _listed(scans: Any) -> list:
    single = isinstance(scans, Volume | Inspection | str | os.PathLike) or getattr(scans, "ndim", 4) < 4
    return [scans] if single else list(scans)
