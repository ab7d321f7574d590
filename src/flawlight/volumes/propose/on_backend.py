"""Score the surroundings of the calls again, with some of their circuits on a back end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.arrays.boxes import between
from flawlight.backends.mixing import Mix
from flawlight.errors import InputError
from flawlight.nn.binding import bound, fitting_layers
from flawlight.nn.running import Binding
from flawlight.progress import Progress
from flawlight.volumes.detectors.autoencoder import ReconstructionObjective
from flawlight.volumes.detectors.network import ImplantObjective
from flawlight.volumes.propose.candidates import Candidates, Change, find_candidates
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.scan import Scan
from flawlight.volumes.training.crops import HALO

MOST_CALLS = 48

_CORE = 16  # voxels along the side of a call's surroundings
_AT_ONCE = 16  # crops


@dataclass
class _Central(Binding):
    """The crops are cubes stacked along z. Their cores' circuits count, those nearest the middle first."""

    core_share: float = 1.0

    def choose(self, x: Tensor, usable: Tensor) -> Tensor:
        if x.dim() < 5:
            return super().choose(x, usable)
        side = usable.shape[-1]
        axes = [(torch.arange(length) % side + 0.5) / side - 0.5 for length in usable.shape[1:]]
        offsets = torch.stack(torch.meshgrid(axes, indexing="ij")).abs()
        rows = (usable & (offsets.amax(dim=0) < self.core_share / 2)).flatten().nonzero()[:, 0]
        nearest = offsets.norm(dim=0).expand_as(usable).flatten()[rows].argsort(stable=True)
        return rows[nearest[: self.quota(len(rows))]]


def check_mix(mix: Mix, recipe: Recipe) -> None:
    """Check that a `recipe` has circuits that the `mix` can run, before any time is spent on learning.

    Raises:
        InputError: If it has none, or they are too wide.
    """
    if recipe.detector == "contrast":
        raise InputError(
            f"the contrast detector has no circuit layer, so there is nothing to run on {mix.backend.name}"
        )
    objective = (ReconstructionObjective if recipe.is_autoencoder else ImplantObjective)(
        recipe, torch.Generator()
    )
    fitting_layers(objective.network, mix.backend, mix.layers)


def on_backend(
    scan: Scan, scorer: Any, calls: Candidates, calibrate: Callable[[Candidates], Candidates], mix: Mix
) -> tuple[Candidates, dict[str, Any]]:
    """Score the least certain calls again, with their circuits on a back end.

    Args:
        scan: The scan.
        scorer: The trained detector.
        calls: The candidates as they were scored exactly.
        calibrate: Gives candidates their probabilities.
        mix: The back end, and how many circuits to run there.

    Returns:
        The candidates, and an account of what ran.
    """
    called = calls.table["called"].to_numpy()
    weakest = calls.peaks[called][calls.scores[called].argsort()[:MOST_CALLS]]
    changes, account = _rescore(scan, scorer, weakest, mix, scan.work.progress)
    again = calibrate(find_candidates(scan, scorer, changes))
    now = set((again.table.filter("called")["row"] + 1).to_list())
    before = [again.regions.labels[between(peak, peak + 1)].item() for peak in calls.peaks[called]]
    return again, account | {"changed": sum(one not in now for one in before) + len(now.difference(before))}


def _rescore(
    scan: Scan, scorer: Any, peaks: np.ndarray, mix: Mix, progress: Progress
) -> tuple[list[Change], dict[str, Any]]:
    """Return the changes around the calls at `peaks`, and an account of what ran where."""
    halo = 0 if scorer.stride == _CORE else HALO  # an autoencoder sees one block at a time
    starts = np.unique(
        (peaks - (_CORE - scorer.stride) // 2).clip(0) // scorer.stride * scorer.stride, axis=0
    )
    groups = [starts[first : first + _AT_ONCE] for first in range(0, len(starts), _AT_ONCE)]
    stacks = [np.concatenate([_crop(scan, start, halo) for start in group], axis=1) for group in groups]
    networks: list[nn.Module] = scorer.networks
    counting, binding = (_Central(mix.backend, 0, core_share=_CORE / (_CORE + 2 * halo)) for _ in range(2))
    with bound(networks, counting, mix.layers):
        exact = [_cores(scorer, stack, halo) for stack in stacks]
    binding.fraction = mix.share(counting.seen)
    mix.backend.expect(
        round(binding.fraction * counting.seen), len(stacks) * len(counting.layers) * max(len(networks), 8)
    )
    changes = []
    with bound(networks, binding, mix.layers):
        for done, (group, stack, before) in enumerate(zip(groups, stacks, exact, strict=True)):
            progress(f"Running circuits on {mix.backend.name}", done, len(groups))
            for start, (mean, spread) in zip(group, _cores(scorer, stack, halo) - before, strict=True):
                box = tuple(map(slice, start, np.minimum(start + _CORE, scan.shape)))
                inside = tuple(slice(span.stop - span.start) for span in box)
                changes.append((box, mean[inside], spread[inside]))
    return changes, binding.account() | {"around": len(peaks)}


def _crop(scan: Scan, start: np.ndarray, halo: int) -> np.ndarray:
    low, high = start - halo, start + _CORE + halo
    box = tuple(map(slice, low.clip(0), np.minimum(high, scan.shape)))
    view, beyond = scan[box], np.stack([-low, high - scan.shape], axis=1).clip(0)
    return np.array([np.pad(one, beyond) for one in (view.levelled(), view.floor())])


def _cores(scorer: Any, stack: np.ndarray, halo: int) -> np.ndarray:
    """Return the middle of each crop, as (crop, mean or spread, z, y, x)."""
    side, core = stack.shape[-1], slice(halo, halo + _CORE)
    draws = scorer.draws(*stack)
    draws = draws.reshape(len(draws), -1, side, side, side)[:, :, core, core, core]
    return np.stack([draws.mean(axis=0), draws.std(axis=0)], axis=1)
