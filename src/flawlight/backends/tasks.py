"""What a back end is asked to do: one circuit, for every input under every setting of its angles.

A task can be answered in three ways: exactly, by native sampling, or from a device's measured bits.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flawlight.circuits import Ansatz, Circuit
from flawlight.circuits.bases import Bases
from flawlight.circuits.compound import mixed_pairs, state_codes
from flawlight.circuits.loaders import Loader, LoaderKind
from flawlight.circuits.programs import Program, unary_program, variational_program
from flawlight.errors import InputError
from flawlight.kernels import variational
from flawlight.kernels.fusing import plan_of
from flawlight.kernels.givens import rotated

Outcomes = tuple[np.ndarray, np.ndarray]
"""One circuit's distinct outcomes as (outcome, wire) bits, and the share of the shots that gave each."""

_AMPLITUDES_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class UnaryTask:
    """Answered by (setting, input, branch, state): the share of all shots that gave that state.

    A state has `weight` wires set. With a weight of 1 it is a wire, and otherwise the gates are fermionic.
    The branch is the ancilla's bit. Without `signed` there is no ancilla, and one branch.
    """

    circuit: Circuit
    inputs: np.ndarray
    """(input, state). None may be zero."""
    angles: np.ndarray
    """(setting, gate)."""
    loader: LoaderKind = "parallel"
    signed: bool = True
    weight: int = 1

    @property
    def qubits(self) -> int:
        """The circuit's width: its wires, and an ancilla if the signs are read."""
        return self.circuit.wires + self.signed

    @property
    def program(self) -> Program:
        """The gates of the loader and the layer, with slots for their angles."""
        return unary_program(self.circuit, Loader(self.loader, self.circuit.wires, self.weight), self.signed)

    @property
    def rows(self) -> np.ndarray:
        """Return the values for the program's slots: a row for each setting of the angles and each input."""
        return _every_pair(self._loaded[0], self.angles)

    @cached_property
    def _loaded(self) -> tuple[np.ndarray, np.ndarray]:
        return Loader(self.loader, self.circuit.wires, self.weight).angles(self.inputs)

    def ideal(self) -> np.ndarray:
        """Return the exact shares."""
        n, states = self.inputs.shape[1], self.inputs / self._loaded[1][:, None]
        if self.weight == 1:
            y = np.array([rotated(self.circuit.code, states, one) for one in self.angles.astype(float)])
        else:
            y = np.tile(states, (len(self.angles), 1, 1))
            pairs = mixed_pairs(self.circuit.gates, self.circuit.wires, self.weight)
            for gate, angle in zip(self.circuit.gates, self.angles.T[:, :, None, None], strict=True):
                first, second, signs = pairs[gate]
                a, b, cos, sin = y[..., first], y[..., second], np.cos(angle), signs * np.sin(angle)
                y[..., first], y[..., second] = cos * a + sin * b, cos * b - sin * a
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
        if self.weight > 1:
            codes = state_codes(n, self.weight)
            order = codes.argsort()
        for bits, weights in each:
            kept = bits[:, :n].sum(axis=1) == self.weight
            states = bits[kept, :n].argmax(axis=1)
            if self.weight > 1:
                states = order[np.searchsorted(codes, bits[kept, :n] @ (1 << np.arange(n)), sorter=order)]
            found = np.zeros((1 + self.signed, self.inputs.shape[1]))
            np.add.at(found, (bits[kept, n].astype(int) if self.signed else 0, states), weights[kept])
            shares.append(found)
        return np.reshape(shares, (len(self.angles), len(self.inputs), -1, self.inputs.shape[1]))

    def vectors(self, shares: np.ndarray) -> np.ndarray:
        """Return the layer's output in every state, with signs if the task is `signed`.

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
    """Answered by (setting, input, observable): its expectation.

    Observables that differ on a wire cannot be measured together, so each group of them takes a circuit.
    """

    ansatz: Ansatz
    inputs: np.ndarray
    """(input, data gate), as angles."""
    angles: np.ndarray
    """(setting, layer, rotation)."""

    @property
    def qubits(self) -> int:
        """The circuit's width."""
        return self.ansatz.qubits

    @cached_property
    def _bases(self) -> Bases:
        return Bases.of(self.ansatz.observables)

    @property
    def program(self) -> Program:
        """The gates of the circuit, with slots for its inputs, its angles and its bases."""
        return self._bases.after(variational_program(self.ansatz))

    @property
    def rows(self) -> np.ndarray:
        """Return the values for the program's slots: a row for each group, setting and input."""
        return _every_pair(
            _every_pair(self.inputs, self.angles.reshape(len(self.angles), -1)), self._bases.rows
        )

    def ideal(self) -> np.ndarray:
        """Return the exact expectations."""
        return np.array([variational.expectations(self.ansatz, self.inputs, one)[0] for one in self.angles])

    def sampled(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Whole outcomes are drawn, so the observables' errors are correlated as they are on a device."""
        as_z = [one.replace("X", "Z").replace("Y", "Z") for one in self.ansatz.observables]
        plan, rows = plan_of(self.program, as_z), self.rows
        odd = np.array([np.bitwise_count(np.arange(1 << plan.width) & one) & 1 for one in plan.paulis[:, 1]])
        step, found = max(_AMPLITUDES_AT_ONCE >> plan.width, 1), []
        for start in range(0, len(rows), step):
            shares = _sample(variational.probabilities(plan, rows[start : start + step]), shots, rng)
            found.append(np.stack([shares @ (1.0 - 2 * one) for one in odd], axis=1))
        return self._by_group(np.concatenate(found))

    def measured(self, each: Iterable[Outcomes]) -> np.ndarray:
        """Return the expectations, from the bits that `each` circuit gave."""
        wires = np.array([[letter != "I" for letter in one] for one in self.ansatz.observables], int)
        return self._by_group(np.array([weights @ (1 - 2 * (bits @ wires.T & 1)) for bits, weights in each]))

    def _by_group(self, parities: np.ndarray) -> np.ndarray:
        """Take each observable from its own group's circuits, out of (circuit, observable)."""
        groups = self._bases.groups
        parities = parities.reshape(-1, len(self.angles), len(self.inputs), len(groups))
        return np.moveaxis(parities[groups, :, :, range(len(groups))], 0, -1)


Task = UnaryTask | ExpectationTask


def _every_pair(inputs: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return np.hstack([np.tile(inputs, (len(angles), 1)), angles.repeat(len(inputs), axis=0)]).astype(float)


def _sample(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(shots, probabilities / probabilities.sum(axis=-1, keepdims=True)) / shots
