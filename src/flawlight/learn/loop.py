"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from flawlight.learn.posteriors import MeanField, Posterior, Samples, State
from flawlight.progress import Progress, silent

Method = Literal["bayesian", "point"]


@dataclass(frozen=True)
class Schedule:
    steps: int
    observations: float
    """How many observations the data hold. The KL term is divided by this."""
    rate: float = 3e-3
    start_sd: float = 2e-3


def learn(
    build: Callable[[torch.Generator], nn.Module],
    batches: Callable[[np.random.Generator], tuple[Any, ...]],
    method: Method,
    schedule: Schedule,
    seed: int = 0,
    progress: Progress = silent,
) -> Posterior:
    generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    objective = build(generator)
    shapes = {name: value.shape for name, value in objective.named_parameters()}

    def named(vector: Tensor) -> State:
        pieces = vector.split([shape.numel() for shape in shapes.values()])
        return {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}

    mean = nn.utils.parameters_to_vector(objective.parameters()).detach().requires_grad_()
    log_sd = torch.full_like(mean, math.log(schedule.start_sd)).requires_grad_()
    optimiser = torch.optim.Adam([mean, log_sd], schedule.rate, betas=(0.9, 0.99))
    for step in range(schedule.steps):
        done = step / schedule.steps
        optimiser.param_groups[0]["lr"] = schedule.rate * min(1, 0.02 + done / 0.03, 0.02 + (1 - done) / 0.5)
        values, penalty = mean, torch.zeros(())
        if method == "bayesian":
            values = mean + log_sd.exp() * torch.randn(mean.shape, generator=generator)
            penalty = ((2 * log_sd).exp() + mean.square() - 2 * log_sd - 1).sum() / 2
        loss = functional_call(objective, named(values), batches(rng), strict=True)
        optimiser.zero_grad()
        (loss + penalty / schedule.observations).backward()
        nn.utils.clip_grad_norm_([mean], 1.0)
        optimiser.step()
        progress("Learning", step + 1, schedule.steps)
    if method == "bayesian":
        return MeanField(named(mean.detach()), named(log_sd.detach().exp()))
    return Samples((named(mean.detach()),))
