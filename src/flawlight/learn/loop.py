"""The one training loop."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.learn.langevin import LangevinLearner, LaplaceLearner
from flawlight.learn.learners import DropoutLearner, Learner, LowRankLearner, MeanFieldLearner, Schedule
from flawlight.learn.models import Batches, draw_again, endless, restored, seeded, trainable
from flawlight.learn.posteriors import Posterior, Samples
from flawlight.progress import Progress, silent
from flawlight.settings import Method

_LEARNERS: dict[Method, type[Learner]] = {
    "point": Learner,
    "bayesian": MeanFieldLearner,
    "low-rank": LowRankLearner,
    "dropout": DropoutLearner,
    "ensemble": Learner,
    "langevin": LangevinLearner,
    "laplace": LaplaceLearner,
}

_CHECK_EVERY, _FEWEST_CHECKS = 50, 8  # steps, and the checks that it takes to see a trend in a noisy loss
_WORTHWHILE = 0.97  # of the held-out loss must be reached by training twice as long, for less is only noise


def learn(
    build: Callable[[torch.Generator], nn.Module] | nn.Module,
    batches: Batches,
    method: Method,
    schedule: Schedule,
    seed: int = 0,
    progress: Progress = silent,
    held_out: Iterable[Any] = (),
) -> Posterior:
    """Learn a posterior over the trainable parameters of any module, under the prior N(0, 1).

    Frozen parameters stay as they are, shared ones stay shared, and the module itself is left unchanged.

    Args:
        build: The objective, or a function that makes it from a generator. The objective is a module that,
            called on a batch, gives the mean negative log-likelihood of an observation. If the members of an
            ensemble would all start alike, each after the first has its trainable parameters drawn again.
        batches: A `DataLoader` or list, which is gone through as often as needed, or a function that gives
            the next batch from a NumPy generator. A tuple or list is the objective's arguments, and a dict
            its keyword arguments.
        method: "point", "bayesian", "low-rank", "dropout", "ensemble", "langevin" or "laplace".
        schedule: How long and how fast to train.
        seed: Fixes every random choice, also those that the module and the batches take from the global
            generators of torch, NumPy and Python. Those generators are put back afterwards.
        progress: Told how many steps are done.
        held_out: Batches that are not trained on. Once their loss stops falling, the rate is wound down and
            training ends early. The two Langevin methods keep their whole length.

    Returns:
        A `MeanField` for "bayesian", a `LowRank` for "low-rank", and otherwise `Samples`.

    Raises:
        ValueError: If the method is unknown, there is nothing to learn, or the loss is not one number.
        FloatingPointError: If the loss becomes infinite or NaN.

    Examples:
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
    if method not in _LEARNERS:
        raise ValueError(f"unknown method {method!r}: choose from {', '.join(_LEARNERS)}")
    generator = torch.Generator().manual_seed(seed)
    members = schedule.members if method == "ensemble" else 1
    posteriors: list[Posterior] = []
    first_start: list[Tensor] = []
    with seeded(seed):
        stream, checks = endless(batches, np.random.default_rng(seed)), list(held_out)
        for member in range(members):
            objective = build if isinstance(build, nn.Module) else build(generator)
            with restored(objective):
                start = [value.detach().clone() for value in trainable(objective).values()]
                if member and all(map(torch.equal, start, first_start)):
                    draw_again(objective)
                first_start = first_start or start
                learner = _LEARNERS[method](objective, schedule, generator)
                for share in _train(learner, stream, checks):
                    progress("Learning", int((member + share) * schedule.steps), members * schedule.steps)
                posteriors.append(learner.posterior())
    return posteriors[0] if members == 1 else Samples(tuple(one.draws(1)[0] for one in posteriors))


def _train(learner: Learner, batches: Iterator[Any], held_out: list[Any]) -> Iterator[Fraction]:
    """Take the steps, and yield the share that is done after each."""
    step, losses = 0, []
    while step < learner.schedule.steps:
        if held_out and step % _CHECK_EVERY == 0 and 0 < step < learner.schedule.steps / 2:
            losses.append(_mean_loss(learner, held_out))
            if _has_stalled(losses):
                learner.wind_down(step)
        with torch.enable_grad():
            loss = learner.loss(learner.draw(), next(batches))
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise ValueError("the module must return its loss on a batch, as a tensor of one number")
            if not loss.isfinite():
                raise FloatingPointError(f"training diverged at step {step + 1}")
            learner.update(loss, step)
        step += 1
        yield Fraction(step, learner.schedule.steps)


def _has_stalled(losses: list[float]) -> bool:
    """Return whether the second half of the training so far has gained nothing worthwhile on the first."""
    half = len(losses) // 2
    return len(losses) >= _FEWEST_CHECKS and min(losses[half:]) > _WORTHWHILE * min(losses[:half])


@torch.no_grad()
def _mean_loss(learner: Learner, batches: list[Any]) -> float:
    modes = {part: part.training for part in learner.objective.modules()}
    learner.objective.eval()
    losses = [float(learner.loss(learner.named(learner.values), batch)) for batch in batches]
    for part, training in modes.items():
        part.training = training
    return float(np.mean(losses))
