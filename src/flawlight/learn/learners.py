"""Ways to turn gradients into a posterior: a point estimate, mean-field inference, and dropout."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from flawlight.learn.posteriors import MeanField, Posterior, Samples, State

_SD_TRAVEL = 8.0  # in natural logarithms


@dataclass(frozen=True)
class Schedule:
    steps: int
    observations: float
    """How many observations the data hold. The prior's term in the loss is divided by this."""
    rate: float = 3e-3
    start_sd: float = 2e-3
    """Of the mean-field posterior."""
    samples: int = 8
    """States kept by dropout and by Langevin dynamics."""
    members: int = 4
    """Of an ensemble."""
    dropout: float = 0.1
    sparsity: float = 1e-5
    """The Laplace prior's weight for each observation: its scale is 1 / (sparsity * observations)."""

    def rate_at(self, done: float) -> float:
        """A short warm-up, a plateau, and a linear fall over the second half."""
        return self.rate * min(1, 0.02 + done / 0.03, 0.02 + (1 - done) / 0.5)


class Learner:
    """A point estimate by Adam. All parameters are held in one vector, outside the module."""

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        self.schedule, self.generator = schedule, generator
        self.shapes = {name: value.shape for name, value in objective.named_parameters()}
        self.buffers = dict(objective.named_buffers())
        self.values = nn.utils.parameters_to_vector(objective.parameters()).detach().requires_grad_()
        self.optimiser = torch.optim.Adam([self.values], betas=(0.9, 0.99), fused=True)

    def named(self, vector: Tensor) -> State:
        pieces = vector.split([shape.numel() for shape in self.shapes.values()])
        return {name: piece.view(self.shapes[name]) for name, piece in zip(self.shapes, pieces, strict=True)}

    def state(self, vector: Tensor) -> State:
        return self.named(vector) | self.buffers

    def noise(self) -> Tensor:
        return torch.randn(self.values.shape, generator=self.generator, dtype=self.values.dtype).to(
            self.values
        )

    def draw(self) -> State:
        """The state at which to take the next gradient."""
        return self.state(self.values)

    def update(self, loss: Tensor, step: int) -> None:
        self.descend(loss, self.schedule.rate_at(step / self.schedule.steps))

    def wind_down(self, step: int) -> None:
        """Shorten the schedule, so that the rate falls from here and reaches 0 in half as many steps."""
        self.schedule = replace(self.schedule, steps=step + step // 2)

    def descend(self, loss: Tensor, rate: float) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group.get("boost", 1)
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.values, 1.0)
        self.optimiser.step()

    def posterior(self) -> Posterior:
        return Samples((self.state(self.values.detach()),))


class MeanFieldLearner(Learner):
    """Variational inference: maximises the ELBO by the reparametrisation trick."""

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        self.log_sd = torch.full_like(self.values, math.log(schedule.start_sd)).requires_grad_()
        # However short the training, the deviations must be able to travel from their start to the prior's.
        boost = max(1, _SD_TRAVEL / (schedule.rate * schedule.steps))
        self.optimiser.add_param_group({"params": [self.log_sd], "boost": min(boost, 0.1 / schedule.rate)})

    def draw(self) -> State:
        return self.state(torch.addcmul(self.values, self.log_sd.exp(), self.noise()))

    def update(self, loss: Tensor, step: int) -> None:
        super().update(loss + gaussian_kl(self.values, self.log_sd) / self.schedule.observations, step)

    def posterior(self) -> Posterior:
        return MeanField(self.state(self.values.detach()), self.named(self.log_sd.detach().exp()))


class DropoutLearner(Learner):
    """Monte Carlo dropout. A network marks where it goes with buffers named `keep`, as `DropoutSite` does."""

    def __init__(self, objective: nn.Module, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(objective, schedule, generator)
        self.sites = {name: ones for name, ones in self.buffers.items() if name.split(".")[-1] == "keep"}
        if not self.sites:
            raise ValueError("dropout needs a network with a DropoutSite")

    def masks(self) -> State:
        share = 1 - self.schedule.dropout
        return {
            name: (torch.rand(ones.shape, generator=self.generator) < share).to(ones) / share
            for name, ones in self.sites.items()
        }

    def draw(self) -> State:
        return super().draw() | self.masks()

    def posterior(self) -> Posterior:
        state = self.state(self.values.detach())
        return Samples(tuple(state | self.masks() for _ in range(self.schedule.samples)))


def gaussian_kl(mean: Tensor, log_sd: Tensor) -> Tensor:
    """KL(N(mean, sd^2) || N(0, 1)) = (sd^2 + mean^2 - log sd^2 - 1) / 2, summed: the paper's Eq. 5."""
    return ((2 * log_sd).exp().sum() + mean.square().sum() - mean.numel()) / 2 - log_sd.sum()
