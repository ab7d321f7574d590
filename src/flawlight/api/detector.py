"""The detector for CT scans."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from flawlight.api.inspection import Inspection
from flawlight.api.machines import chosen_device, make_work
from flawlight.api.settings import checked
from flawlight.backends.mixing import Mix
from flawlight.errors import InputError
from flawlight.io import Volume, open_volume
from flawlight.io.cropping import cropped, parse_roi
from flawlight.progress import Progress, silent
from flawlight.volumes.fitting import fit_references
from flawlight.volumes.inspecting import Settings, inspect_volume
from flawlight.volumes.model import Model
from flawlight.volumes.recipe import Recipe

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
        progress: Progress = silent,
    ) -> Self:
        """Learn from reference scans. They need no labels, and may hold a few defects.

        `truth` gives a mask or None for each scan. Masks calibrate the probabilities; without any,
        implanted defects do.
        """
        volumes = [_volume(scan) for scan in _listed(scans)]
        masks = [None] * len(volumes) if truth is None else _listed(truth)
        if len(masks) != len(volumes):
            raise InputError(
                f"truth needs a mask or None for each of the {len(volumes)} scans, not {len(masks)}"
            )
        if not volumes:
            raise InputError("fit needs at least one scan")
        self.model = fit_references(
            volumes, [None if mask is None else _volume(mask) for mask in masks], self.recipe, progress
        )
        return self

    def inspect(
        self,
        scan: Scan,
        *,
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

        `roi` is a box of voxels, and `mask` marks the part. Finished tiles are kept in a hidden folder in
        `work`, from which an interrupted call resumes; by default they are temporary. `scheduler` is the
        address or client of a Dask cluster. With a `backend`, circuits around the calls run there: a
        `fraction` of them, or up to `circuits`.
        """
        volume, part = _volume(scan), None if mask is None else _volume(mask)
        if part and part.shape != volume.shape:
            raise InputError(f"{part.name}: the mask has shape {part.shape}, but the scan has {volume.shape}")
        if roi is not None:
            box = parse_roi(roi, volume.shape)
            volume, part = cropped(volume, box), part and cropped(part, box)
        settings = Settings(
            part, Mix.of(backend, shots, fraction, circuits, on_layers), chosen_device(device)
        )
        findings = inspect_volume(
            volume, self.model or self.recipe, make_work(tile, work, scheduler, progress), settings
        )
        return Inspection(**vars(findings))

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
