"""Stochastic gradient Langevin dynamics, under a Gaussian prior or a Laplace prior that prunes."""

import numpy as np
import torch
from torch import Tensor, nn

from flawlight.learn.learners import Learner, Schedule
from flawlight.learn.posteriors import Posterior, Samples

_BURN_IN = 0.75  # the share of the steps in which Adam finds a mode
_STEP = 0.05  # of the schedule's rate


class LangevinLearner(Learner):
    """Adam finds a mode, and a Langevin chain then samples around it.

    With U the negative log posterior, each step is  -h dU + sqrt(2 h) noise.  The step sizes h come
    from Adam's gradient scales and are then frozen, because ones that move would bias the chain.
    """

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        self.burn_in = max(int(_BURN_IN * schedule.steps), 1)
        self.keep_at = set(
            np.linspace(schedule.steps, self.burn_in, schedule.samples, endpoint=False).astype(int)
        )
        self.sizes = torch.zeros_like(self.values)
        self.kept: list[Tensor] = []

    def update(self, loss: Tensor, step: int) -> None:
        """Take a step of Adam during the burn-in, and a Langevin step after it."""
        loss = loss + self.smooth_prior() / self.schedule.observations
        if step < self.burn_in:
            rate = self.schedule.rate_at(step / self.burn_in)
            self.descend(loss, rate)
            self.shrink(rate)
            if step == self.burn_in - 1:
                self.sizes = self.step_sizes()
        else:
            (gradient,) = torch.autograd.grad(loss + self.sharp_prior(), self.values)
            drift = self.sizes * self.schedule.observations * gradient
            self.values.data += (2 * self.sizes).sqrt() * self.noise() - drift.clamp(*self.limits)
        if step + 1 in self.keep_at:
            self.kept.append(self.values.detach().clone())

    def wind_down(self, step: int) -> None:
        """Do nothing: a chain keeps its whole length, because its samples are taken at set steps."""

    @property
    def limits(self) -> tuple[float, float]:
        """One freak batch must not throw the chain far."""
        return -self.schedule.rate, self.schedule.rate

    def gradient_scales(self) -> Tensor:
        """Return the root mean square of each parameter's recent gradients."""
        adam = self.optimiser.state[self.values]
        decay = self.optimiser.defaults["betas"][1]
        return (adam["exp_avg_sq"] / (1 - decay ** float(adam["step"]))).sqrt() + 1e-12

    def step_sizes(self) -> Tensor:
        """Return each parameter's h."""
        sizes = _STEP * self.schedule.rate / (self.schedule.observations * self.gradient_scales())
        return sizes.clamp(max=self.schedule.rate**2 / 8)  # a parameter with no gradient must not leap

    def smooth_prior(self) -> Tensor:
        """Return the negative log prior, less the part that has no gradient at zero."""
        return self.values.square().sum() / 2

    def sharp_prior(self) -> Tensor | float:
        """Return the part of the prior, for each observation, that `shrink` applies in the burn-in."""
        return 0.0

    def shrink(self, rate: float) -> None:
        """Do nothing, since a Gaussian prior needs no proximal step."""

    def posterior(self) -> Posterior:
        """Return the samples that were kept from the chain."""
        return Samples(self.states([self.named(values) for values in self.kept]))


class LaplaceLearner(LangevinLearner):
    """A Laplace prior on the angles, or else on the weight matrices, or else on every parameter.

    Proximal steps set some to exactly zero, where an RBS gate does nothing and can be left out of
    the circuit. Those stay at zero while the chain samples the rest.
    """

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        covered = prunable(list(self.parameters))
        flags = [torch.full((value.numel(),), name in covered) for name, value in self.parameters.items()]
        self.sparse = torch.cat(flags).to(self.values)

    def smooth_prior(self) -> Tensor:
        """Return the Gaussian prior's cost for the parameters that are not to be sparse."""
        return (self.values.square() * (1 - self.sparse)).sum() / 2

    def sharp_prior(self) -> Tensor:
        """Return the Laplace prior's cost for the parameters that are to be sparse."""
        return self.schedule.sparsity * (self.values.abs() * self.sparse).sum()

    @torch.no_grad()
    def shrink(self, rate: float) -> None:
        """Pull the sparse parameters towards zero, which sets the smallest to exactly zero."""
        pull = self.sparse * (rate * self.schedule.sparsity / self.gradient_scales()).clamp(max=2 * rate)
        self.values.copy_(self.values.sign() * (self.values.abs() - pull).clamp(min=0))

    def step_sizes(self) -> Tensor:
        """Return the chain's step sizes, which are zero for a parameter that was pruned."""
        return super().step_sizes() * ((self.values != 0) | (self.sparse == 0))


def prunable(names: list[str]) -> list[str]:
    """Return the parameters that the Laplace prior covers: the angles, or else the weights, or else all."""
    angles, weights = ([name for name in names if name.split(".")[-1] == end] for end in ("angles", "weight"))
    return angles or weights or names


def pruned_share(posterior: Posterior) -> float:
    """Return the share of a posterior's angles that are exactly zero, or else of its weights, or of all."""
    (state,) = posterior.draws(1)
    values = [state[name].flatten() for name in prunable(list(state))]
    return float((torch.cat(values) == 0).float().mean())
