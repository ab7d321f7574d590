"""The detector for CT scans."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from flawlight.api.inspection import Inspection
from flawlight.api.ruling import GivenRules, as_rules, like_scan, place_zones
from flawlight.arrays.boxes import whole as whole_box
from flawlight.backends.mixing import Mix
from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.scans.cropping import cropped, parse_roi
from flawlight.progress import Progress, silent
from flawlight.settings import checked
from flawlight.volumes.fit import fit_references
from flawlight.volumes.inspect import Settings, inspect_volume
from flawlight.volumes.machines import chosen_device, make_work
from flawlight.volumes.model import Model
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.validation.pod import PodResult, measure_pod
from flawlight.volumes.verdicts.judging import judge

Scan = Volume | np.ndarray | str | os.PathLike[str]


class VolumeDetector:
    """Learns what sound material looks like, and finds what differs from it.

    The keyword arguments are the fields of `flawlight.volumes.recipe.Recipe`.

    >>> scan = np.random.default_rng(0).normal(100, 2, (40, 40, 40))
    >>> scan[19:22, 9:12, 29:32] -= 50
    >>> result = VolumeDetector(detector="contrast").inspect(scan)
    >>> result.defects["kind"].to_list(), int(result.labels[20, 10, 30])
    (['pore'], 1)
    """

    def __init__(self, seed: int = 0, **recipe: Any) -> None:
        self.recipe = checked(Recipe, seed=seed, **recipe)
        self.model: Model | None = None

    def fit(
        self,
        scans: Scan | Iterable[Scan],
        truth: Scan | Iterable[Scan | None] | None = None,
        *,
        false_calls: float | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Learn from reference scans. They need no labels, and may hold a few defects.

        `truth` gives a mask or None for each scan. Masks calibrate the probabilities; without any,
        implanted defects do. `false_calls` is the rate to allow in each sound part.
        """
        volumes = [_volume(scan) for scan in _listed(scans)]
        masks = [None] * len(volumes) if truth is None else _listed(truth)
        if len(masks) != len(volumes):
            raise InputError(
                f"truth needs a mask or None for each of the {len(volumes)} scans, not {len(masks)}"
            )
        if false_calls is not None and not 0 < false_calls < 1e9:
            raise InputError(f"false calls must be a rate above 0, such as 0.05, not {false_calls}")
        if not volumes:
            raise InputError("fit needs at least one scan")
        self.model = fit_references(
            volumes,
            [None if mask is None else _volume(mask) for mask in masks],
            self.recipe,
            progress,
            false_calls,
        )
        return self

    def inspect(
        self,
        scan: Scan,
        *,
        rules: GivenRules | None = None,
        roi: str | tuple[slice, ...] | None = None,
        mask: Scan | None = None,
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
        """Find the defects. A detector that was not fitted learns from this scan, for this call only.

        `rules` is a TOML file or its contents as a dict. `roi` is a box of voxels, and `mask` marks the
        part. Finished tiles are kept in a hidden folder in
        `work`, from which an interrupted call resumes; by default they are temporary. `scheduler` is the
        address or client of a Dask cluster. With a `backend`, circuits around the calls run there: a
        `fraction` of them, or up to `circuits`.
        """
        whole, limits = _volume(scan), None if rules is None else as_rules(rules)
        box = None if roi is None else parse_roi(roi, whole.shape)
        part = None if mask is None else like_scan(_volume(mask), whole, box)
        axes = ("zyx".index(limits.load_axis), "zyx".index(limits.build_direction)) if limits else (0, 0)
        settings = Settings(
            part, Mix.of(backend, shots, fraction, circuits, on_layers), chosen_device(device), axes
        )
        machine = make_work(tile, work, scheduler, progress)
        zones = place_zones(machine, limits, whole, box) if limits else []
        findings = inspect_volume(
            cropped(whole, box) if box else whole, self.model or self.recipe, machine, settings
        )
        ends = np.array([[span.start, span.stop] for span in box or whole_box(whole.shape)]).T
        left_out = ends != [(0, 0, 0), whole.shape]
        judgement = judge(findings, limits, zones, left_out) if limits else None
        values = {field.name: getattr(findings, field.name) for field in fields(findings)}
        return Inspection(**values, judgement=judgement, roi=box)

    def pod(
        self, scans: Scan | Iterable[Scan], truth: Any = None, *, seed: int = 0, progress: Progress = silent
    ) -> PodResult:
        """The probability of detection, on the defects in `truth`, or else on voids implanted in the
        scans."""
        if self.model is None:
            raise InputError("a probability of detection belongs to a model: call fit first")
        volumes, masks = [_volume(scan) for scan in _listed(scans)], None if truth is None else _listed(truth)
        if masks is not None and (len(masks) != len(volumes) or any(mask is None for mask in masks)):
            raise InputError(f"pod needs a mask for each of the {len(volumes)} scans, or none at all")
        return measure_pod(self.model, volumes, masks and [_volume(mask) for mask in masks], seed, progress)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model as one safetensors file."""
        if self.model is None:
            raise InputError("there is no model to save: call fit first")
        self.model.save(Path(path), force)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        model = Model.load(Path(path))
        detector = cls(**model.recipe.model_dump())
        detector.model = model
        return detector


def _volume(scan: Scan) -> Volume:
    if isinstance(scan, str | os.PathLike):
        return open_volume(scan)
    return scan if isinstance(scan, Volume) else Volume(scan)


def _listed(scans: Any) -> list:
    single = isinstance(scans, Volume | str | os.PathLike) or getattr(scans, "ndim", 4) < 4
    return [scans] if single else list(scans)
