"""A Gaussian over a vector of parameters, with a few directions in which they move together.

With D the diagonal of standard deviations and F the (rank, parameter) `factor`, the covariance is
D (1 + F^T F) D. A rank of 0 is the first paper's mean field.
"""

import torch
from torch import Tensor


def first_factor(rank: int, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Return a factor to start from. Its rows have about a length of 1, since a zero one would never move."""
    return torch.randn(rank, len(like), generator=generator).to(like) / len(like) ** 0.5


def gaussian_draw(mean: Tensor, log_sd: Tensor, factor: Tensor, noise: Tensor) -> Tensor:
    """Return a draw, from standard normal `noise` for each parameter and then for each direction."""
    own, shared = noise.split([len(mean), len(factor)])
    return torch.addcmul(mean, log_sd.exp(), own + shared @ factor if len(factor) else own)


def log_volume(log_sd: Tensor, factor: Tensor) -> Tensor:
    """Return half the logarithm of the covariance's determinant, which is the entropy less a constant."""
    if not len(factor):
        return log_sd.sum()
    inner = torch.eye(len(factor)).to(factor) + factor @ factor.T
    return log_sd.sum() + torch.linalg.cholesky(inner).diagonal().log().sum()


def variances(log_sd: Tensor, factor: Tensor) -> Tensor:
    """Return each parameter's variance."""
    return (2 * log_sd).exp() * (1 + factor.square().sum(dim=0))


def gaussian_kl(mean: Tensor, log_sd: Tensor, factor: Tensor) -> Tensor:
    """Return the divergence from N(0, 1) on every parameter. At rank 0 that is the first paper's Eq. 5."""
    return (variances(log_sd, factor).sum() + mean.square().sum() - len(mean)) / 2 - log_volume(
        log_sd, factor
    )
