"""The default detector: how far an image is from its nearest sound neighbours, in three views.

The views are its worst patches, its pretrained whole-image feature and its edges. Each distance is put
in standard deviations of the sound images' own log distances, and the largest is the score.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flawlight.images.backbone import Backbone
from flawlight.images.bank import Bank
from flawlight.images.edges import edge_features
from flawlight.images.reading import Reading
from flawlight.images.repeats import first_shots, strangers
from flawlight.progress import Progress

Views = dict[str, Tensor]

_PATCHES, _AXES = 32768, 256  # kept in the bank, and the principal axes kept of each
_AXES_FROM = 32  # images
_WORST = 0.005  # the share of an image's patches that make its score
_HANDICAP = 1.5  # standard deviations
_THUMBNAIL = 40  # pixels; a smaller image is mostly judged whole, and a larger one mostly by its patches
_LEAST_SPREAD = 0.03
_HALVES = 8


@dataclass(frozen=True)
class Nearest:
    backbone: Backbone | None
    axes: Tensor
    banks: dict[str, Bank]
    scales: dict[str, Tensor]
    """For each view, the log distance that scores 0, and the step that adds 1."""

    def read(self, image: Tensor) -> Reading:
        """The uncertainty is the score's spread over random halves of the sound images."""
        views = _views(image, self.backbone, self.axes)
        logs = {name: _logs(self.banks[name], view.flatten(0, -2)) for name, view in views.items()}
        scores = {name: self._scaled(name, _worst(logs[name]).values.mean()) for name in views}
        queries = {name: view.flatten(0, -2)[_worst(logs[name]).indices] for name, view in views.items()}
        rng, count = np.random.RandomState(0), len(self.banks["edges"].owners)
        again = [
            max(self._scaled(name, _logs(self.banks[name], queries[name], half).mean()) for name in views)
            for half in (torch.from_numpy(rng.permutation(count) % 2 == 0) for _ in range(_HALVES))
        ]
        score, heat = max(scores.values()), None
        if "patches" in views:
            heat = self._scaled("patches", logs["patches"]).view(views["patches"].shape[:2]).numpy()
        return Reading(
            float(score), float(torch.stack(again).std()), heat, scores.get("patches") is not score
        )

    def _scaled(self, view: str, logs: Tensor) -> Tensor:
        return (logs - self.scales[view][0]) / self.scales[view][1]

    def arrays(self) -> dict[str, np.ndarray]:
        named = {"axes": self.axes}
        for name, bank in self.banks.items():
            named |= {f"{name}/vectors": bank.vectors.half(), f"{name}/owners": bank.owners}
            named[f"{name}/scale"] = self.scales[name]
        return {name: value.contiguous().numpy() for name, value in named.items()}

    @staticmethod
    def restore(arrays: dict[str, np.ndarray], backbone: Backbone | None) -> "Nearest":
        named = {name: torch.tensor(array) for name, array in arrays.items()}
        views = [name.split("/")[0] for name in named if name.endswith("/scale")]
        banks = {view: Bank(named[f"{view}/vectors"].float(), named[f"{view}/owners"]) for view in views}
        return Nearest(backbone, named["axes"], banks, {view: named[f"{view}/scale"] for view in views})


def fit_nearest(
    images: Iterable[Tensor],
    items: np.ndarray,
    side: float,
    backbone: Backbone | None,
    seed: int,
    progress: Progress,
) -> tuple[Nearest, np.ndarray]:
    """From sound images in random order, and the item that each shows.

    Also gives a score for each item, with its own shots left out of the banks.
    """
    count, firsts = len(items), first_shots(items)
    each, axes = _gather(images, count, backbone)
    generator, banks = torch.Generator().manual_seed(seed), {}
    for name in each[0]:
        flat = [views[name].flatten(0, -2) for views in each]
        kept = [
            one[torch.randperm(len(one), generator=generator)[: max(1, _PATCHES // count)]] for one in flat
        ]
        owners = torch.repeat_interleave(torch.tensor([len(one) for one in kept]))
        banks[name] = Bank(torch.cat(kept).float(), owners)
    logs = torch.empty(count, len(banks))
    for index, (views, usable) in enumerate(zip(each, strangers(banks["edges"].vectors, items), strict=True)):
        for column, (name, bank) in enumerate(banks.items()):
            logs[index, column] = _worst(
                _logs(bank, views[name].flatten(0, -2).float(), usable)
            ).values.mean()
        progress("Setting the threshold", index + 1, count)
    spread = logs.std(dim=0).clamp(min=_LEAST_SPREAD) * (1 + 4 / len(firsts))  # few items understate it
    handicapped = torch.tensor(
        [bool(backbone) and (name == "patches") == (side < _THUMBNAIL) for name in banks]
    )
    zero = logs.mean(dim=0) + _HANDICAP * handicapped * spread
    scales = dict(zip(banks, torch.stack([zero, spread], dim=1), strict=True))
    return Nearest(backbone, axes, banks, scales), ((logs[firsts] - zero) / spread).amax(dim=1).numpy()


def _gather(images: Iterable[Tensor], count: int, backbone: Backbone | None) -> tuple[list[Views], Tensor]:
    """Each image's views in half precision, and the principal axes that the first images' patches give."""
    each: list[Views] = []
    axes = torch.empty(0)
    for image in images:
        each.append({name: view.half() for name, view in _views(image, backbone, axes).items()})
        if backbone and len(each) == min(count, _AXES_FROM):
            patches = torch.cat([views["patches"].flatten(0, 1) for views in each]).float()
            axes = torch.linalg.eigh(patches.T.cov()).eigenvectors[:, -min(_AXES, len(patches) // 2) :]
            each = [views | {"patches": (views["patches"].float() @ axes).half()} for views in each]
    return each, axes


def _views(image: Tensor, backbone: Backbone | None, axes: Tensor) -> Views:
    views = {"edges": edge_features(image)}
    if backbone:
        patches, whole = backbone(image)
        views |= {"patches": patches @ axes if axes.numel() else patches, "whole": whole[None]}
    return views


def _logs(bank: Bank, queries: Tensor, usable: Tensor | None = None) -> Tensor:
    return (bank.distances(queries, usable) + 1e-3).log()


def _worst(logs: Tensor) -> torch.return_types.topk:
    return logs.topk(math.ceil(_WORST * len(logs)))
