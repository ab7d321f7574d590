"""The one training loop."""

from collections.abc import Callable, Sequence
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

_CHECK_EVERY, _FEWEST_CHECKS = 100, 8  # steps, and the checks that it takes to see a trend in a noisy loss
_WORTHWHILE = 0.99  # training twice as long must bring the held-out loss down to this share


def learn(
    build: Callable[[torch.Generator], nn.Module],
    batches: Callable[[np.random.Generator], tuple[Any, ...]],
    method: Method,
    schedule: Schedule,
    seed: int = 0,
    progress: Progress = silent,
    held_out: Sequence[tuple[Any, ...]] = (),
) -> Posterior:
    """Learn a posterior over the parameters of any module.

    `build` makes the objective: a module that, called on the items of a batch, gives the negative
    log-likelihood for each observation. `batches` gives the next batch. The prior is N(0, 1).
    Once the loss on any `held_out` batches stops falling, the rate is wound down and training ends early.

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
        step, losses = 0, []
        while step < learner.schedule.steps:
            if held_out and step % _CHECK_EVERY == 0 and 0 < step < learner.schedule.steps / 2:
                losses.append(_mean_loss(objective, learner, held_out))
                if _has_stalled(losses):
                    learner.wind_down(step)
            with torch.enable_grad():
                loss = functional_call(objective, learner.draw(), batches(rng), strict=True)
                if not loss.isfinite():
                    raise FloatingPointError(f"training diverged at step {step + 1}")
                learner.update(loss, step)
            step += 1
            done = step * schedule.steps // learner.schedule.steps
            progress("Learning", member * schedule.steps + done, members * schedule.steps)
        posteriors.append(learner.posterior())
    return posteriors[0] if members == 1 else Samples(tuple(one.draws(1)[0] for one in posteriors))


def _has_stalled(losses: list[float]) -> bool:
    """Return whether the second half of the training so far has gained nothing worthwhile on the first."""
    half = len(losses) // 2
    return len(losses) >= _FEWEST_CHECKS and min(losses[half:]) > _WORTHWHILE * min(losses[:half])


@torch.no_grad()
def _mean_loss(objective: nn.Module, learner: Learner, batches: Sequence[tuple[Any, ...]]) -> float:
    state = learner.state(learner.values)
    losses = [float(functional_call(objective.eval(), state, batch, strict=True)) for batch in batches]
    objective.train()
    return float(np.mean(losses))
