"""Ways to turn gradients into a posterior: a point estimate, variational inference, and dropout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from flawlight.learn.gaussian import first_factor, gaussian_draw, gaussian_kl
from flawlight.learn.models import arguments_of, other_names, trainable
from flawlight.learn.posteriors import Posterior, Samples, State, gaussian

_SD_TRAVEL = 8.0  # in natural logarithms


@dataclass(frozen=True)
class Schedule:
    """How long and how fast `learn` trains, and the settings of its methods.

    Attributes:
        steps: The number of batches, for each member of an ensemble.
        observations: How many observations the data hold. The prior's term in the loss is divided by this.
        rate: Adam's greatest learning rate.
        start_sd: The standard deviation at which a Gaussian posterior starts.
        samples: The number of states that dropout and Langevin dynamics keep.
        members: The size of an ensemble.
        dropout: The share of channels that are dropped.
        sparsity: The Laplace prior's weight for each observation. Its scale is 1 / (sparsity * observations).
        boost: Gives, for a parameter's name, how many times the rate it learns at. Angles often need a rate
            of their own.
        rank: The number of directions in which a low-rank posterior's parameters move together.

    Raises:
        ValueError: If a count or a rate is not positive, or dropout is not from 0 to below 1.
    """

    steps: int
    observations: float
    rate: float = 3e-3
    start_sd: float = 2e-3
    samples: int = 8
    members: int = 4
    dropout: float = 0.1
    sparsity: float = 1e-5
    boost: Callable[[str], float] | None = None
    rank: int = 4

    def __post_init__(self) -> None:
        for name in ("steps", "observations", "rate", "start_sd", "samples", "members", "rank"):
            if not getattr(self, name) > 0:
                raise ValueError(f"the schedule's {name} must be above 0, not {getattr(self, name)}")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"the schedule's dropout must be from 0 to below 1, not {self.dropout}")

    def rate_at(self, done: float) -> float:
        """Return the rate at a share of the steps: a warm-up, a plateau, and a fall over the second half."""
        return self.rate * min(1, 0.02 + done / 0.03, 0.02 + (1 - done) / 0.5)


class Learner:
    """A point estimate by Adam. The trainable parameters are held in one vector, outside the module.

    Frozen parameters and buffers stay in the module, which may update its buffers as it runs.
    """

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        self.objective, self.schedule, self.generator = objective, schedule, generator
        self.parameters = trainable(objective)
        if not self.parameters:
            raise ValueError(
                "the module has no parameter that requires a gradient, so there is nothing to learn"
            )
        self.lengths = [value.numel() for value in self.parameters.values()]
        self.slots = other_names(objective, self.parameters, each_slot_once=True)
        flat = torch.cat([value.detach().flatten() for value in self.parameters.values()])
        self.values = flat.to(torch.promote_types(flat.dtype, torch.float32)).requires_grad_()
        self.optimiser = torch.optim.Adam([self.values], betas=(0.9, 0.99), fused=True)
        boosts = torch.tensor([schedule.boost(name) if schedule.boost else 1.0 for name in self.parameters])
        self.boosts = boosts.repeat_interleave(torch.tensor(self.lengths)).to(self.values)

    def named(self, vector: Tensor) -> State:
        """Cut a vector into tensors with the trainable parameters' names, shapes and types."""
        pieces = zip(self.parameters.items(), vector.split(self.lengths), strict=True)
        return {name: piece.view(like.shape).to(like.dtype) for (name, like), piece in pieces}

    def states(self, drawn: list[State]) -> tuple[State, ...]:
        """Complete each draw to a state dict, with the module's other tensors as they are now."""
        entries = self.objective.state_dict().items()
        rest = {name: value.clone() for name, value in entries if isinstance(value, Tensor)}
        names = other_names(self.objective, drawn[0])
        return tuple(rest | one | {name: one[first] for name, first in names.items()} for one in drawn)

    def loss(self, drawn: State, batch: Any) -> Tensor:
        """Return the objective on a batch, with the drawn tensors in place of its own."""
        drawn = drawn | {name: drawn[first] for name, first in self.slots.items()}
        return functional_call(self.objective, drawn, *arguments_of(batch), tie_weights=False)

    def noise(self, more: int = 0) -> Tensor:
        """Return a standard normal number for each trainable parameter, and so many `more`."""
        numbers = torch.randn(len(self.values) + more, generator=self.generator, dtype=self.values.dtype)
        return numbers.to(self.values)

    def draw(self) -> State:
        """Return the tensors at which to take the next gradient."""
        return self.named(self.values)

    def update(self, loss: Tensor, step: int) -> None:
        """Take one step, given the loss at the last draw."""
        self.descend(loss, self.schedule.rate_at(step / self.schedule.steps))

    def wind_down(self, step: int) -> None:
        """Shorten the schedule, so that the rate falls from here and reaches 0 in half as many steps."""
        self.schedule = replace(self.schedule, steps=step + step // 2)

    def descend(self, loss: Tensor, rate: float) -> None:
        """Take one step of Adam, with the gradient clipped to unit length."""
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group.get("boost", 1)
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.values, 1.0)
        before = self.values.detach().clone()
        self.optimiser.step()
        self.values.data.addcmul_(self.values.data - before, self.boosts - 1)

    def posterior(self) -> Posterior:
        """Return what has been learnt."""
        return Samples(self.states([self.named(self.values.detach())]))


class MeanFieldLearner(Learner):
    """Variational inference: maximises the ELBO by the reparametrisation trick."""

    has_factor = False

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        self.log_sd = torch.full_like(self.values, math.log(schedule.start_sd)).requires_grad_()
        rank = schedule.rank if self.has_factor else 0
        self.factor = first_factor(rank, self.values, generator).requires_grad_(bool(rank))
        # However short the training, the deviations must be able to travel from their start to the prior's.
        boost = max(1, _SD_TRAVEL / (schedule.rate * schedule.steps))
        spreads = [self.log_sd, self.factor]
        self.optimiser.add_param_group({"params": spreads, "boost": min(boost, 0.1 / schedule.rate)})

    def draw(self) -> State:
        """Return parameters drawn from the Gaussian as it stands."""
        return self.named(gaussian_draw(self.values, self.log_sd, self.factor, self.noise(len(self.factor))))

    def update(self, loss: Tensor, step: int) -> None:
        """Take a step on the ELBO, which is the `loss` plus the divergence from the prior."""
        divergence = gaussian_kl(self.values, self.log_sd, self.factor)
        super().update(loss + divergence / self.schedule.observations, step)

    def posterior(self) -> Posterior:
        """Return the Gaussian that was learnt."""
        (mean,) = self.states([self.named(self.values.detach())])
        sd, tied = self.log_sd.detach().exp(), other_names(self.objective, self.parameters)
        return gaussian(mean, self.named(sd), tied, [self.named(row) for row in sd * self.factor.detach()])


class LowRankLearner(MeanFieldLearner):
    """The same, with a few directions in which the parameters move together."""

    has_factor = True


class DropoutLearner(Learner):
    """Monte Carlo dropout. A network marks where it goes with buffers named `keep`, as `DropoutSite` does."""

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        self.sites = {name: ones for name, ones in objective.named_buffers() if name.split(".")[-1] == "keep"}
        if not self.sites:
            raise ValueError(
                "the method dropout needs a flawlight.nn.DropoutSite where channels are to be dropped"
            )

    def masks(self) -> State:
        """Return a new mask for each site."""
        share = 1 - self.schedule.dropout
        return {
            name: (torch.rand(ones.shape, generator=self.generator) < share).to(ones) / share
            for name, ones in self.sites.items()
        }

    def draw(self) -> State:
        """Return the parameters with a fresh mask for each dropout site."""
        return super().draw() | self.masks()

    def posterior(self) -> Posterior:
        """Return samples that share the parameters and differ in their masks."""
        state = self.named(self.values.detach())
        return Samples(self.states([state | self.masks() for _ in range(self.schedule.samples)]))
