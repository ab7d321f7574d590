"""What a back end is asked to do: one circuit, for every input under every setting of its angles.

A task can be answered in three ways: exactly, by native sampling, or from a device's measured bits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flawlight.circuits import Ansatz, Circuit
from flawlight.circuits.loaders import Loader, LoaderKind
from flawlight.circuits.programs import Program, unary_program, variational_program
from flawlight.errors import InputError
from flawlight.kernels import variational
from flawlight.kernels.givens import rotated

Outcomes = tuple[np.ndarray, np.ndarray]
"""One circuit's distinct outcomes as (outcome, wire) bits, and the share of the shots that gave each."""

_AMPLITUDES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class UnaryTask:
    """Answered by (setting, input, branch, wire): the share of all shots that had only that wire set.

    The branch is the ancilla's bit. Without `signed` there is no ancilla, and one branch.
    """

    circuit: Circuit
    inputs: np.ndarray
    """(input, wire). None may be zero."""
    angles: np.ndarray
    """(setting, gate)."""
    loader: LoaderKind = "parallel"
    signed: bool = True

    @property
    def qubits(self) -> int:
        """The circuit's width: its wires, and an ancilla if the signs are read."""
        return self.circuit.wires + self.signed

    @property
    def program(self) -> Program:
        """The gates of the loader and the layer, with slots for their angles."""
        return unary_program(self.circuit, Loader(self.loader, self.circuit.wires), self.signed)

    @property
    def rows(self) -> np.ndarray:
        """Return the values for the program's slots: a row for each setting of the angles and each input."""
        return _every_pair(self._loaded[0], self.angles)

    @cached_property
    def _loaded(self) -> tuple[np.ndarray, np.ndarray]:
        return Loader(self.loader, self.circuit.wires).angles(self.inputs)

    def ideal(self) -> np.ndarray:
        """Return the exact shares."""
        n, states = self.circuit.wires, self.inputs / self._loaded[1][:, None]
        y = np.array([rotated(self.circuit.code, states, one) for one in self.angles.astype(float)])
        return (
            np.stack([(y + sign / np.sqrt(n)) / 2 for sign in (1, -1)] if self.signed else [y], axis=2) ** 2
        )

    def sampled(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Return the outcomes as so many `shots` would estimate them."""
        ideal = self.ideal()
        return _sample(ideal.reshape(*ideal.shape[:2], -1), shots, rng).reshape(ideal.shape)

    def measured(self, each: Iterable[Outcomes]) -> np.ndarray:
        """Return the outcomes from the bits that `each` circuit gave, leaving out the shots in error."""
        n, shares = self.circuit.wires, []
        for bits, weights in each:
            kept = weights * (bits[:, :n].sum(axis=1) == 1)
            shares.append(
                [
                    (kept * branch) @ bits[:, :n]
                    for branch in ((~bits[:, n], bits[:, n]) if self.signed else (1,))
                ]
            )
        return np.reshape(shares, (len(self.angles), len(self.inputs), -1, n))

    def vectors(self, shares: np.ndarray) -> np.ndarray:
        """Return the layer's output on every wire, with signs if the task is `signed`.

        Noise shrinks the estimate, so it is given the length of its input, which the layer keeps.

        Args:
            shares: The task's outcomes, from a back end.

        Raises:
            InputError: If a circuit's shots were all dropped, or cancelled out.
        """
        y = shares[..., 0, :] - shares[..., 1, :] if self.signed else np.sqrt(shares[..., 0, :].clip(0))
        lengths = np.linalg.norm(y, axis=-1, keepdims=True)
        if not lengths.all():
            if self.kept(shares).all():
                cause = "the shots of one circuit cancelled out, which leaves its output with no direction"
            else:
                cause = "no shot was kept by post-selection in one of the circuits"
            raise InputError(f"{cause}; use more shots or a less noisy back end")
        return y / lengths * self._loaded[1][:, None]

    @staticmethod
    def kept(shares: np.ndarray) -> np.ndarray:
        """Return, for each circuit, the share of its shots that post-selection kept."""
        return shares.sum(axis=(-2, -1))


@dataclass(frozen=True)
class ExpectationTask:
    """Answered by (setting, input, wire): the expectation of Z."""

    ansatz: Ansatz
    inputs: np.ndarray
    """(input, wire), as angles."""
    angles: np.ndarray
    """(setting, layer, rotation)."""

    @property
    def qubits(self) -> int:
        """The circuit's width."""
        return self.ansatz.qubits

    @property
    def program(self) -> Program:
        """The gates of the circuit, with slots for its inputs and its angles."""
        return variational_program(self.ansatz)

    @property
    def rows(self) -> np.ndarray:
        """Return the values for the program's slots: a row for each setting of the angles and each input."""
        return _every_pair(self.inputs, self.angles.reshape(len(self.angles), -1))

    def ideal(self) -> np.ndarray:
        """Return the exact <Z> of each wire, with shape (setting, input, wire)."""
        return np.array([variational.expectations(self.ansatz, self.inputs, one)[0] for one in self.angles])

    def sampled(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Whole outcomes are drawn, so the wires' errors are correlated as they are on a device."""
        bits, z = variational.wire_bits(self.ansatz), np.empty((len(self.angles), *self.inputs.shape))
        step = max(_AMPLITUDES_AT_ONCE >> (bits.max() + 1), 1)
        for setting, angles in enumerate(self.angles):
            for start in range(0, len(self.inputs), step):
                states = variational.expectations(
                    self.ansatz, self.inputs[start : start + step], angles, keep_states=True
                )[1]
                shares = _sample(states.astype(float) ** 2, shots, rng)
                for wire in np.argsort(-bits):  # the top bit first
                    low, high = np.split(shares, 2, axis=1)
                    z[setting, start : start + step, wire], shares = (low - high).sum(axis=1), low + high
        return z

    def measured(self, each: Iterable[Outcomes]) -> np.ndarray:
        """Return the <Z> of each wire, from the bits that `each` circuit gave."""
        return np.reshape([weights @ (1 - 2 * bits) for bits, weights in each], (-1, *self.inputs.shape))


Task = UnaryTask | ExpectationTask


def _every_pair(inputs: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.hstack([np.tile(inputs, (len(angles), 1)), angles.repeat(len(inputs), axis=0)]).astype(float)


def _sample(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(shots, probabilities / probabilities.sum(axis=-1, keepdims=True)) / shots
