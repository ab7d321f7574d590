"""Bayesian learning for any torch module: one training loop, and the posteriors that it gives."""

from flawlight.learn.loop import Method, Schedule, learn
from flawlight.learn.posteriors import MeanField, Posterior, Samples, frozen_copies

__all__ = ["MeanField", "Method", "Posterior", "Samples", "Schedule", "frozen_copies", "learn"]
