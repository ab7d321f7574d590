"""How much of an inspection runs on a back end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flawlight.backends.choosing import get_backend
from flawlight.backends.native import Backend, Exact
from flawlight.errors import InputError

DEVICE_CIRCUITS, NATIVE_CIRCUITS = 256, 100_000


@dataclass(frozen=True)
class Mix:
    """A back end, with the share and the layers of a detector's circuits that are to run on it."""

    backend: Backend
    fraction: float | None = None
    circuits: int | None = None
    """The most to run. With neither this nor a fraction, a cap that takes a minute or two applies."""
    layers: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.fraction is not None and not 0 <= self.fraction <= 1:
            raise InputError(f"the fraction must be from 0 to 1, not {self.fraction}")
        if self.circuits is not None and self.circuits < 1:
            raise InputError(f"the number of circuits must be at least 1, not {self.circuits}")

    @staticmethod
    def of(
        backend: Any,
        shots: int | None,
        fraction: float | None,
        circuits: int | None,
        layers: Sequence[str] | None,
    ) -> "Mix | None":
        """Return the mix that a detector's options ask for, if any. Shots alone mean native sampling.

        Args:
            backend: A back end or its name, or None.
            shots: The shots for each circuit.
            fraction: The share of the circuits to run there.
            circuits: The most circuits to run there.
            layers: The names of the layers to run there.

        Raises:
            InputError: If a setting cannot be used, or is given without a back end.
        """
        if backend is None and shots is None:
            if fraction is not None or circuits is not None or layers:
                raise InputError("a fraction, a number of circuits or a choice of layers needs a back end")
            return None
        return Mix(
            get_backend("shots" if backend is None else backend, shots), fraction, circuits, layers or None
        )

    @property
    def cap(self) -> float:
        """The most circuits to send."""
        usual = NATIVE_CIRCUITS if isinstance(self.backend, Exact) else DEVICE_CIRCUITS
        return self.circuits or (usual if self.fraction is None else math.inf)

    def share(self, possible: int) -> float:
        """Return the share of the `possible` circuits to send."""
        self.portion(possible, "circuit")
        return min(1 if self.fraction is None else self.fraction, self.cap / max(possible, 1))

    def portion(self, count: int, noun: str) -> int:
        """Return how many of `count` the fraction allows. It rounds down, as the device may be a paid one.

        Raises:
            InputError: If that is none at all. The message calls each of them a `noun`.
        """
        allowed = count if self.fraction is None else math.floor(self.fraction * count + 1e-6)
        if count and self.fraction and not allowed:
            raise InputError(
                f"{100 * self.fraction:g} % of {count:,} is less than one {noun}, so nothing would run on "
                f"{self.backend.name}; give --fraction {math.ceil(1e4 / count) / 100:g}% or more"
            )
        return allowed
