"""Any module with a Gaussian posterior over its parameters, for a training loop of one's own."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Normal
from torch.func import functional_call

from flawlight.learn.gaussian import first_factor, gaussian_draw, log_volume, variances
from flawlight.learn.models import other_names, trainable
from flawlight.learn.posteriors import MeanField, State, gaussian

Prior = Distribution | Mapping[str, Distribution] | Callable[[str, Tensor], Distribution] | None

_SWAPPING = threading.RLock()  # a draw takes the parameters' place in the module for the length of a call


class Bayesian(nn.Module):
    """Calls a module with parameters that are drawn afresh each time, in training and in eval mode.

    Add ``kl() / observations`` to the mean negative log-likelihood, and optimise `parameters()`. The module's
    own parameters are the means. Those that are frozen when it is wrapped are not drawn.

    Args:
        module: Any module. It is kept as `module`, and not copied.
        prior: A torch distribution for every parameter, a dict of them by the parameters' names, or a
            function that gives one for a name and the parameter. Whatever has none gets N(0, 1).
        family: "mean-field" draws each parameter by itself. "low-rank" adds directions in which they all move
            together.
        rank: The number of those directions.
        start_sd: The standard deviation at which each parameter starts.

    Raises:
        ValueError: If there is nothing to learn, the family is unknown, or a prior fits no parameter.

    Examples:
        >>> model, x = Bayesian(nn.Linear(3, 1), prior=Normal(0.0, 0.5)), torch.ones(5, 3)
        >>> (model(x).square().mean() + model.kl() / len(x)).backward()
        >>> with model.fixed(seed=1):
        ...     torch.equal(model(x), model(x))
        True
    """

    def __init__(
        self,
        module: nn.Module,
        prior: Prior = None,
        family: Literal["mean-field", "low-rank"] = "mean-field",
        *,
        rank: int = 4,
        start_sd: float = 0.01,
    ) -> None:
        super().__init__()
        if family not in ("mean-field", "low-rank"):
            raise ValueError(f"unknown family {family!r}: choose mean-field or low-rank")
        if rank < 1 or not start_sd > 0:
            raise ValueError(f"rank and start_sd must be above 0, not {rank} and {start_sd}")
        if not (parameters := trainable(module)):
            raise ValueError(
                "the module has no parameter that requires a gradient, so there is nothing to learn"
            )
        self.module, self.family, self.priors = module, family, _priors(prior, parameters)
        self.sizes = [value.numel() for value in parameters.values()]
        self.slots = other_names(module, parameters, each_slot_once=True)
        self.log_sd = nn.Parameter(torch.full_like(self._mean().detach(), math.log(start_sd)))
        self.factor = nn.Parameter(first_factor(rank, self.log_sd.detach())) if family == "low-rank" else None
        self.noise: Tensor | None = None
        """The standard normal numbers that `fixed` holds."""

    def forward(self, *arguments: Any, **options: Any) -> Any:
        """Return the module's result under one draw. Calls from several threads take turns."""
        drawn = self._named(self._draw())
        drawn |= {name: drawn[first] for name, first in self.slots.items()}
        with nullcontext() if torch.compiler.is_compiling() else _SWAPPING:
            return functional_call(self.module, drawn, arguments, options, tie_weights=False)

    def kl(self) -> Tensor:
        """Return the divergence of the posterior from the prior, summed over the parameters.

        It is exact for normal priors. For any other it is an unbiased estimate from one draw.
        """
        factor, is_normal = self._factor(), all(isinstance(one, Normal) for one in self.priors.values())
        means, spreads = self._named(self._mean()), self._named(variances(self.log_sd, factor))
        drawn = means if is_normal else self._named(self._draw())
        total = -log_volume(self.log_sd, factor) - sum(self.sizes) * math.log(2 * math.pi * math.e) / 2
        for name, prior in self.priors.items():
            if isinstance(prior, Normal):
                there = Normal(prior.loc.to(total), prior.scale.to(total), validate_args=False)
                total = total + (spreads[name] / (2 * there.variance) - there.log_prob(means[name])).sum()
            else:
                total = total - prior.log_prob(drawn[name]).sum()
        return total

    @contextmanager
    def fixed(self, seed: int | None = 0) -> Iterator[None]:
        """Inside the block, every call uses the draw that the `seed` gives, or the means if it is None."""
        before, size = self.noise, len(self.log_sd) + len(self._factor())
        generator = torch.Generator().manual_seed(seed or 0)
        self.noise = torch.randn(size, generator=generator).to(self.log_sd) * (seed is not None)
        try:
            yield
        finally:
            self.noise = before

    @torch.no_grad()
    def posterior(self) -> MeanField:
        """Return a copy of the posterior as it stands, which can be saved, and whose draws fit `module`."""
        with _SWAPPING:
            entries = self.module.state_dict().items()
            mean = {name: value.clone() for name, value in entries if isinstance(value, Tensor)}
            sd, tied = self.log_sd.exp(), other_names(self.module, self.priors)
        return gaussian(mean, self._named(sd), tied, [self._named(row) for row in sd * self._factor()])

    def _means(self) -> list[Tensor]:
        with nullcontext() if torch.compiler.is_compiling() else _SWAPPING:
            parameters = dict(self.module.named_parameters())
        return [parameters[name] for name in self.priors]

    def _mean(self) -> Tensor:
        return torch.cat([value.flatten() for value in self._means()])

    def _factor(self) -> Tensor:
        return self.log_sd.new_zeros(0, len(self.log_sd)) if self.factor is None else self.factor

    def _draw(self) -> Tensor:
        factor, noise = self._factor(), self.noise
        if noise is None:
            noise = torch.randn(len(self.log_sd) + len(factor), dtype=factor.dtype, device=factor.device)
        return gaussian_draw(self._mean(), self.log_sd, factor, noise)

    def _named(self, vector: Tensor) -> State:
        pieces = zip(self.priors, self._means(), vector.split(self.sizes), strict=True)
        return {name: piece.view(like.shape).to(like.dtype) for name, like, piece in pieces}

    def extra_repr(self) -> str:
        """Return the settings, for printing."""
        return f"family={self.family!r}"


def _priors(prior: Prior, parameters: State) -> dict[str, Distribution]:
    if isinstance(prior, Mapping) and (unknown := sorted(prior.keys() - parameters.keys())):
        raise ValueError(f"the prior names {unknown[0]!r}, and the parameters are {', '.join(parameters)}")
    priors = {}
    for name, value in parameters.items():
        one = (
            prior.get(name)
            if isinstance(prior, Mapping)
            else prior(name, value)
            if callable(prior)
            else prior
        )
        one = Normal(0.0, 1.0) if one is None else one
        if not isinstance(one, Distribution):
            raise ValueError(f"a prior must be a torch distribution, such as Normal(0.0, 0.1), not {one!r}")
        shape = one.batch_shape + one.event_shape
        if len(shape) > value.dim() or any(
            a not in (1, b) for a, b in zip(shape[::-1], value.shape[::-1], strict=False)
        ):
            raise ValueError(f"the prior of {name} has shape {tuple(shape)}, and it has {tuple(value.shape)}")
        priors[name] = one
    return priors
