"""Bayesian learning for any torch module: one training loop, and the posteriors that it gives."""

from flawlight.learn.langevin import pruned_share
from flawlight.learn.learners import Schedule
from flawlight.learn.loop import learn
from flawlight.learn.posteriors import LowRank, MeanField, Posterior, Samples, frozen_copies, load_posterior
from flawlight.settings import Method

__all__ = [
    "LowRank",
    "MeanField",
    "Method",
    "Posterior",
    "Samples",
    "Schedule",
    "frozen_copies",
    "learn",
    "load_posterior",
    "pruned_share",
]
