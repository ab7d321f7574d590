"""The principal axes to which the backbone's patch features are reduced."""

import math

import numpy as np
import torch
from torch import Tensor

from flawlight.images.bank import Bank
from flawlight.images.products import product
from flawlight.images.reading import WORST

_AXES = 256
_LEVELLING = 0.25  # each axis is divided by this power of its variance, which is halfway to whitening
_LEAST_VARIANCE = 0.1  # of the mean variance. It is added to each, so that no weak axis is blown up.
_FOLDS = 4
_THINNING = 4  # one patch in this many gives the inflation as well as all do


def fit_axes(patches: list[Tensor], items: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the axes of some images' `patches`, and by how much they inflate each one's own log distance.

    Axes take in what is unusual about the images that they come from, and drop some of what is unusual about
    a new one. Uncorrected, a threshold from those same images is too high, and lets flaws pass. So each image
    is also measured on axes that were found without the shots of its item, which `items` gives.
    """
    flat = [one.flatten(0, 1).float() for one in patches]
    mean, count = torch.cat(flat).mean(dim=0), sum(map(len, flat))
    folds = [np.flatnonzero(items % _FOLDS == fold) for fold in np.unique(items % _FOLDS)]
    centred = ((torch.cat([flat[at] for at in fold]) - mean).T.contiguous() for fold in folds)
    scatters = [product(one, one) for one in centred]
    total, inflation = torch.stack(scatters).sum(dim=0), torch.zeros(len(flat))
    axes = _principal(total, count)
    thinned = [one[at % _THINNING :: _THINNING] for at, one in enumerate(flat)]
    owners = torch.repeat_interleave(torch.tensor([len(one) for one in thinned]))

    def worst(by: Tensor, chosen: np.ndarray) -> Tensor:
        bank = Bank(reduced(torch.cat(thinned), by), owners)
        found = (bank.distances(reduced(flat[at], by), torch.from_numpy(items != items[at])) for at in chosen)
        return torch.stack(
            [(one.topk(math.ceil(WORST * len(one))).values + 1e-3).log().mean() for one in found]
        )

    inflation += worst(axes, np.arange(len(flat)))
    for fold, scatter in zip(folds, scatters, strict=True):
        inflation[fold] -= worst(_principal(total - scatter, count) if len(folds) > 1 else axes, fold)
    return axes, inflation


def reduced(patches: Tensor, axes: Tensor) -> Tensor:
    """Return the features of some `patches` along some `axes`."""
    return product(patches, axes.T.contiguous())


def _principal(scatter: Tensor, count: int) -> Tensor:
    """The strongest axes are shrunk, since they hold the ways in which sound patches differ anyway."""
    variances, axes = torch.linalg.eigh(scatter)
    kept = slice(-min(_AXES, count // 2), None)
    shares = variances[kept].clamp(min=0) / variances[kept].mean().clamp(min=1e-12)
    return (axes[:, kept] / (shares + _LEAST_VARIANCE) ** _LEVELLING).contiguous()
