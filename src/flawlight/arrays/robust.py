"""Statistics that a few defects cannot move."""

import numpy as np

_SAMPLE = 1_000_000


def robust_sd(values: np.ndarray) -> float:
    return float(1.4826 * np.median(np.abs(values - np.median(values))))


def sample(values: np.ndarray) -> np.ndarray:
    """At most a million of the values, always the same ones."""
    flat = values.reshape(-1)
    if flat.size <= _SAMPLE:
        return flat
    return flat[np.random.RandomState(0).randint(flat.size, size=_SAMPLE)]
