"""The default detector: how far an image is from its nearest sound neighbours, in several views.

The views are its worst patches, its pretrained whole-image feature, its edges and, where the sound images
share a layout, its worst places. Each distance is put in standard deviations of the sound images' own log
distances, and the largest is the score.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from flawlight.images.axes import fit_axes, reduced
from flawlight.images.backbone import Backbone
from flawlight.images.bank import Bank
from flawlight.images.edges import edge_features
from flawlight.images.layout import Layout, fit_layout, sketch_of
from flawlight.images.products import quickest_type
from flawlight.images.reading import WORST, Reading
from flawlight.images.repeats import first_shots, renumbered, strangers
from flawlight.progress import Progress

Views = dict[str, Tensor]

_PATCHES = 32768  # kept in the bank
_AXES_FROM = 32  # images
_HANDICAP = 1.5  # standard deviations taken off a supporting view, so that it decides only what is plain
_LAYOUT_HANDICAP = 3.0  # more, since a wrong component is plain, and a part that is a little bent is sound
_THUMBNAIL = 40  # pixels; a smaller image is mostly judged whole, and a larger one mostly by its patches
_LEAST_SPREAD = 0.03  # of the log distances, so that nearly identical sound images leave some room
_LEAST_DISTANCE = 1e-3  # is added to each distance, so that a copy of a sound image has a logarithm
_HALVES = 8
# Robust standard deviations above the usual score, from which an image is not believed. At 3, three in four
# flawed tiles stayed among 220 sound ones. Few images know that spread badly, so it grows by this many over
# their number: with less, a fit on 24 weaves often lost a sound one, which doubled its false alarms.
_STRAY, _UNSURE = 2.4, 16
_STRAY_WHOLE = 6.0  # for the other views, in which sound items of a rarer size or pose reach 5
_FEWEST_JUDGED = 8  # items, which it takes to know what is usual
_ROUNDS = 3  # of leaving strays out: two with a like flaw can hide a third
_SCATTER = 0.01  # allowed for bfloat16 moving a view's distance either way: 3 to 5 standard deviations
_ROUNDING = 0.035  # the length of a feature's error in bfloat16, which adds to a small distance in quadrature


@dataclass(frozen=True)
class Nearest:
    """A fitted nearest-neighbour detector.

    Attributes:
        backbone: None for the detector that sees only edges.
        axes: The matrix that reduces the backbone's patch features.
        banks: The sound images' features, for each view that ignores places.
        scales: For each view, the log distance that scores 0, and the step that adds 1.
        layout: None if the sound images share none.
        quick: Whether the threshold was set with screened searches, so that it holds for them. If not,
            every patch is sought in the whole bank, in float32.
    """

    backbone: Backbone | None
    axes: Tensor
    banks: dict[str, Bank]
    scales: dict[str, Tensor]
    layout: Layout | None = None
    quick: bool = False

    def read(self, image: Tensor, threshold: float) -> Reading:
        """Score one image.

        It is read in the quickest number type, and again in float32 if rounding could have put it on the
        wrong side of the threshold. So the decision is the same on every processor.

        Args:
            image: Of shape (1, channels, rows, columns).
            threshold: The score above which the image will be flagged.

        Returns:
            A reading whose uncertainty is the score's spread over random halves of the sound images.
        """
        if self.quick and (dtype := _quickest(self.backbone)) != torch.float32:
            reading, scores = self._read(image, dtype)
            least = max(score - self._rounding(view, threshold) for view, score in scores.items())
            most = max(score + self._rounding(view, threshold) for view, score in scores.items())
            if not least <= threshold < most:
                return reading
        return self._read(image, torch.float32)[0]

    def patch_heat(self, image: Tensor, usable: Tensor) -> np.ndarray:
        """Return each patch's score in an `image`, against only the `usable` ones of the sound images."""
        patches = _views(image, self.backbone, self.axes, dtype := _quickest(self.backbone))["patches"]
        distances = self.banks["patches"].screened_distances(patches.flatten(0, 1), usable, dtype)
        return self._scaled("patches", distances).view(patches.shape[:2]).numpy()

    def arrays(self) -> dict[str, np.ndarray]:
        """Return what `restore` needs, by name."""
        named = {"axes": self.axes} | {f"{name}/scale": scale for name, scale in self.scales.items()}
        for name, bank in self.banks.items():
            named |= {f"{name}/vectors": bank.vectors.half(), f"{name}/owners": bank.owners}
        named |= self.layout.arrays() if self.layout else {}
        named["quick"] = torch.tensor([self.quick])
        return {name: value.contiguous().numpy() for name, value in named.items()}

    @staticmethod
    def restore(arrays: dict[str, np.ndarray], backbone: Backbone | None) -> "Nearest":
        """Return the detector whose `arrays` these are."""
        named = {name: torch.tensor(array) for name, array in arrays.items()}
        scales = {name.split("/")[0]: scale for name, scale in named.items() if name.endswith("/scale")}
        banks = {
            view: Bank(named[f"{view}/vectors"].float(), named[f"{view}/owners"], _device(backbone))
            for view in scales
            if view != "layout"
        }
        layout = Layout.restore(named) if "layout" in scales else None
        return Nearest(backbone, named["axes"], banks, scales, layout, bool(named.get("quick")))

    def _read(self, image: Tensor, dtype: torch.dtype) -> tuple[Reading, dict[str, float]]:
        """Return the reading, and each view's score."""
        views = _views(image, self.backbone, self.axes, dtype)
        maps, again = {}, []
        for name, bank in self.banks.items():
            queries = views[name].flatten(0, -2)
            distances = (bank.screened_distances if self.quick else bank.distances)(queries, None, dtype)
            maps[name] = self._scaled(name, distances).view(views[name].shape[:-1])
            in_halves = bank.distances_within(queries[_worst(distances).indices], self._halves, dtype)
            again.append(self._scaled(name, in_halves).mean(dim=1))
        scores = {name: float(_worst(values).values.mean()) for name, values in maps.items()}
        heat = maps.get("patches")
        if self.layout and heat is not None:
            pose, apart = self.layout.compare(sketch_of(image, self.layout.examples.shape[2:]))
            ratios = self.layout.ratios(apart)
            worst = _worst(ratios)
            scores["layout"] = float(self._scaled("layout", worst.values).mean())
            heat = heat.maximum(self._scaled("layout", pose.to_picture(ratios, heat.shape)))
            in_halves = torch.stack(
                [self.layout.ratios(apart, half).take(worst.indices) for half in self._halves]
            )
            again.append(self._scaled("layout", in_halves).mean(dim=1))
        likeness = "whole" if self.backbone else "edges"
        reading = Reading(
            score=max(scores.values()),
            uncertainty=float(torch.stack(again).amax(dim=0).std()),
            heat=None if heat is None else heat.numpy(),
            whole=max(scores, key=scores.__getitem__) in ("whole", "edges"),
            nearest=self.banks[likeness].nearest_owner(views[likeness]),
        )
        return reading, scores

    def _rounding(self, view: str, score: float) -> float:
        """Return the most that bfloat16 can move a view's score, near the given one."""
        if view not in ("patches", "whole"):
            return 0
        zero, spread = self.scales[view].tolist()
        distance = math.exp(zero + score * spread)
        return (_SCATTER + _ROUNDING**2 / (2 * distance)) / (distance * spread)

    def _scaled(self, view: str, distances: Tensor) -> Tensor:
        return (_log(distances) - self.scales[view][0]) / self.scales[view][1]

    @cached_property
    def _halves(self) -> Tensor:
        rng, count = np.random.RandomState(0), len(self.banks["edges"].owners)
        return torch.from_numpy(np.array([rng.permutation(count) % 2 == 0 for _ in range(_HALVES)]))


@dataclass(frozen=True)
class Fitted:
    """A detector, and what fitting it found out about the sound images.

    Attributes:
        detector: It has learnt from the `kept` images alone, and numbers them in that order.
        scores: One for each kept item that was not vouched for, with its own shots left out.
        kept: The indices of the images that were believed.
        usable: For each of those, which of them it may be compared with.
        strays: By its index, the heat map of each image that was left out, if a place in it is the cause.
    """

    detector: Nearest
    scores: np.ndarray
    kept: np.ndarray
    usable: Tensor
    strays: dict[int, np.ndarray | None]


def fit_nearest(
    images: Iterable[Tensor],
    items: np.ndarray,
    side: float,
    backbone: Backbone | None,
    seed: int,
    progress: Progress,
    vouched: int = 0,
) -> Fitted:
    """Fit the detector, without the images that look flawed among the others.

    Args:
        images: Sound images in random order, each of shape (1, channels, rows, columns).
        items: For each image, the number of the item that it shows.
        side: The typical image's size in pixels.
        backbone: None for the detector that sees only edges.
        seed: Chooses the patches that are kept.
        progress: Is told how far the work is.
        vouched: How many of the last images an inspector has passed. They are always learnt from. They were
            picked for their high scores, so they have no say in the threshold.
    """
    each, sketches, axes, inflation = _gather(images, items, backbone)
    detailed, kept = bool(backbone) and side >= _THUMBNAIL, np.arange(len(items))
    strays: dict[int, np.ndarray | None] = {}
    for rounds_left in reversed(range(_ROUNDS + 1)):
        generator, views = torch.Generator().manual_seed(seed), [each[index] for index in kept]
        banks = {name: _bank([one[name] for one in views], generator, _device(backbone)) for name in each[0]}
        shown, counted = renumbered(items[kept]), int((kept < len(items) - vouched).sum())
        usable, firsts = strangers(banks["edges"].vectors, shown), first_shots(shown[:counted])
        maps = _held_out_maps(views[:counted], banks, usable, _quickest(backbone), progress)
        handicaps = {name: 0 if (name == "patches") == detailed else _HANDICAP for name in banks}
        layout = None
        if detailed and (shared := fit_layout([sketches[index] for index in kept], usable)):
            layout, maps["layout"] = shared[0], list(_log(shared[1][:counted]))
            handicaps["layout"] = _LAYOUT_HANDICAP
        logs = torch.tensor([[_worst(one).values.mean() for one in view] for view in maps.values()]).T
        few, offsets = 1 + 4 / len(firsts), torch.tensor(list(handicaps.values()))  # few understate a spread
        middle = logs.quantile(0.5, dim=0)
        robust = (1.4826 * (logs - middle).abs().quantile(0.5, dim=0)).clamp(min=_LEAST_SPREAD)
        robust *= 1 + _UNSURE / len(firsts)
        bounds = torch.tensor([_STRAY if name == "patches" else _STRAY_WHOLE for name in maps])
        beyond = (logs - middle) / robust - offsets - bounds
        oddness = beyond.amax(dim=1)
        room = (
            (len(items) - vouched) // 4 - len(strays) if rounds_left and len(firsts) >= _FEWEST_JUDGED else 0
        )
        odd = [at for at in oddness.argsort(descending=True)[:room].tolist() if oddness[at] > 0]
        if not odd:
            break
        for at in odd:
            is_local = "patches" in maps and beyond[at, list(maps).index("patches")] > 0
            strays[int(kept[at])] = maps["patches"][at].numpy() if is_local else None
        kept = np.delete(kept, odd)
    for index, name in itertools.product(range(counted, len(kept)), banks):
        queries = views[index][name].flatten(0, -2).float()
        banks[name] = banks[name].knowing(queries, index, torch.arange(len(kept)) < counted)
    for index in kept[counted:]:
        layout = layout and layout.knowing(sketches[index].float())
    if backbone:
        logs[:, list(maps).index("patches")] -= inflation[kept[:counted]]
    spread = logs.std(dim=0).clamp(min=_LEAST_SPREAD) * few
    zero = logs.mean(dim=0) + offsets * spread
    scales = dict(zip(handicaps, torch.stack([zero, spread], dim=1), strict=True))
    detector = Nearest(backbone, axes, banks, scales, layout, quick=True)
    return Fitted(detector, ((logs[firsts] - zero) / spread).amax(dim=1).numpy(), kept, usable, strays)


def _held_out_maps(
    each: list[Views], banks: dict[str, Bank], usable: Tensor, dtype: torch.dtype, progress: Progress
) -> dict[str, list[Tensor]]:
    """Return, for each view, each image's log distances from the images that it may be compared with."""
    maps: dict[str, list[Tensor]] = {name: [] for name in banks}
    for index, views in enumerate(each):
        for name, bank in banks.items():
            distances = bank.screened_distances(views[name].flatten(0, -2).float(), usable[index], dtype)
            maps[name].append(_log(distances).view(views[name].shape[:-1]))
        progress("Setting the threshold", index + 1, len(each))
    return maps


def _gather(
    images: Iterable[Tensor], items: np.ndarray, backbone: Backbone | None
) -> tuple[list[Views], list[Tensor], Tensor, Tensor]:
    """Return each image's views and sketch in half precision, and what `fit_axes` gives for the first."""
    each: list[Views] = []
    sketches: list[Tensor] = []
    axes, inflation, first = torch.empty(0), torch.zeros(len(items)), min(len(items), _AXES_FROM)
    for image in images:
        views = _views(image, backbone, axes, _quickest(backbone))
        each.append({name: view.half() for name, view in views.items()})
        if backbone:
            sketches.append(sketch_of(image, sketches[0].shape[1:] if sketches else None).half())
        if backbone and len(each) == first:
            axes, inflation[:first] = fit_axes([views["patches"] for views in each], items[:first])
            each = [views | {"patches": reduced(views["patches"], axes).half()} for views in each]
    return each, sketches, axes, inflation


def _bank(views: list[Tensor], generator: torch.Generator, device: str) -> Bank:
    share = max(1, _PATCHES // len(views))
    flat = [view.flatten(0, -2) for view in views]
    kept = [one[torch.randperm(len(one), generator=generator)[:share]] for one in flat]
    owners = torch.repeat_interleave(torch.tensor([len(one) for one in kept]))
    return Bank(torch.cat(kept).float(), owners, device)


def _views(image: Tensor, backbone: Backbone | None, axes: Tensor, dtype: torch.dtype) -> Views:
    views = {"edges": edge_features(image)}
    if backbone:
        patches, whole = backbone(image, dtype)
        views |= {"patches": reduced(patches, axes) if axes.numel() else patches, "whole": whole[None]}
    return views


def _quickest(backbone: Backbone | None) -> torch.dtype:
    return quickest_type(backbone.device) if backbone else torch.float32


def _device(backbone: Backbone | None) -> str:
    return backbone.device if backbone else "cpu"


def _log(distances: Tensor) -> Tensor:
    return (distances + _LEAST_DISTANCE).log()


def _worst(values: Tensor) -> torch.return_types.topk:
    return values.flatten().topk(math.ceil(WORST * values.numel()))
