"""Statistics that a few defects cannot move."""

import numpy as np

_SAMPLE = 1_000_000
_SD_PER_MAD = 1.4826  # for a normal distribution


def robust_sd(values: np.ndarray) -> float:
    """Estimate the standard deviation from the median absolute deviation."""
    return float(_SD_PER_MAD * np.median(np.abs(values - np.median(values))))


def sample(values: np.ndarray) -> np.ndarray:
    """Return at most a million of the values, and the same ones on every call."""
    flat = values.reshape(-1)
    if flat.size <= _SAMPLE:
        return flat
    return flat[np.random.RandomState(0).randint(flat.size, size=_SAMPLE)]
