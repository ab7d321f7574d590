"""The one training loop."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from torch.func import functional_call

from flawlight.learn.langevin import LangevinLearner, LaplaceLearner
from flawlight.learn.learners import DropoutLearner, Learner, MeanFieldLearner, Schedule
from flawlight.learn.posteriors import Posterior, Samples
from flawlight.progress import Progress, silent

Method = Literal["point", "bayesian", "dropout", "ensemble", "langevin", "laplace"]

_LEARNERS: dict[Method, type[Learner]] = {
    "point": Learner,
    "bayesian": MeanFieldLearner,
    "dropout": DropoutLearner,
    "ensemble": Learner,
    "langevin": LangevinLearner,
    "laplace": LaplaceLearner,
}


def learn(
    build: Callable[[torch.Generator], nn.Module],
    batches: Callable[[np.random.Generator], tuple[Any, ...]],
    method: Method,
    schedule: Schedule,
    seed: int = 0,
    progress: Progress = silent,
) -> Posterior:
    """Learn a posterior over the parameters of any module.

    `build` makes the objective: a module that, called on the items of a batch, gives the negative
    log-likelihood for each observation. `batches` gives the next batch. The prior is N(0, 1).

    >>> class Mean(nn.Module):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.value = nn.Parameter(torch.zeros(1))
    ...     def forward(self, data):
    ...         return (data - self.value).square().mean() / 2
    >>> data = torch.full((99,), 2.0)
    >>> schedule = Schedule(steps=1000, observations=len(data), rate=0.03)
    >>> posterior = learn(lambda generator: Mean(), lambda rng: (data,), "bayesian", schedule)
    >>> round(float(posterior.mean["value"]), 1), round(float(posterior.sd["value"]), 1)
    (2.0, 0.1)
    """
    generator, rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    members = schedule.members if method == "ensemble" else 1
    posteriors = []
    for member in range(members):
        objective = build(generator)
        learner = _LEARNERS[method](objective, schedule, generator)
        for step in range(schedule.steps):
            with torch.enable_grad():
                loss = functional_call(objective, learner.draw(), batches(rng), strict=True)
                if not loss.isfinite():
                    raise FloatingPointError(f"training diverged at step {step + 1}")
                learner.update(loss, step)
            progress("Learning", member * schedule.steps + step + 1, members * schedule.steps)
        posteriors.append(learner.posterior())
    return posteriors[0] if members == 1 else Samples(tuple(one.draws(1)[0] for one in posteriors))
