"""A layer's circuits on a back end, with gradients by the parameter-shift rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flawlight.backends import Backend, ExpectationTask, UnaryTask
from flawlight.circuits import Ansatz, Circuit
from flawlight.circuits.loaders import LoaderKind
from flawlight.circuits.programs import variational_program

# (shift, weight): f'(t) is the sum of weight * (f(t + shift) - f(t - shift)).
_PAULI_RULE = ((math.pi / 2, 0.5),)
_RBS_RULE = ((math.pi / 4, 1.0), (math.pi / 2, (1 - math.sqrt(2)) / 2))
_CONTROLLED_RULE = tuple((2 * shift, weight / 2) for shift, weight in _RBS_RULE)  # half the frequencies
_RULES = {"rbs": _RBS_RULE} | dict.fromkeys(("crx", "cry", "crz"), _CONTROLLED_RULE)


@dataclass
class Binding:
    """Sends a share of the circuits of the layers that hold it to a back end, and counts them."""

    backend: Backend
    fraction: float = 1.0
    loader: LoaderKind = "parallel"
    layers: tuple[str, ...] = ()
    seen: int = 0
    """Circuits that could have run there. A zero vector has no circuit."""
    run: int = 0
    kept: list[float] = field(default_factory=list)
    """For each orthogonal circuit, the share of its shots that post-selection kept."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or pickled layer is exact: no block would ever take it off the back end."""
        return type(None), ()

    def choose(self, x: Tensor, usable: Tensor) -> Tensor:
        """Return which of the inputs `x` (..., features) go to the back end, as indices of flattened rows."""
        rows = usable.flatten().nonzero()[:, 0]
        return (
            rows[torch.linspace(0, len(rows) - 1, self.quota(len(rows))).round().long()]
            if len(rows)
            else rows
        )

    def quota(self, circuits: int) -> int:
        """Count this many more circuits as seen, and return how many of them are to run on the back end."""
        self.seen += circuits
        count = min(max(math.floor(self.fraction * self.seen + 1e-6) - self.run, 0), circuits)
        self.run += count
        return count

    def account(self) -> dict[str, Any]:
        """Return what ran where, for a summary."""
        return {
            "name": self.backend.name,
            "shots": self.backend.shots,
            "layers": list(self.layers),
            "circuits": self.run,
            "of_circuits": self.seen,
            "shots_kept": float(np.mean(self.kept)) if self.kept else None,
        }

    def orthogonal(
        self, circuit: Circuit, angles: Tensor, x: Tensor, exact: Tensor, weight: int = 1
    ) -> Tensor:
        """Return `exact` (..., outputs), with the chosen rows replaced by the back end's."""
        return self._mixed(_Orthogonal, (circuit, weight), angles, x, exact, x.any(dim=-1))

    def variational(self, ansatz: Ansatz, angles: Tensor, x: Tensor, exact: Tensor) -> Tensor:
        """Return `exact` (sample, observable), with the chosen rows replaced by the back end's."""
        return self._mixed(_Variational, ansatz, angles, x, exact, x.new_ones(len(x), dtype=torch.bool))

    def _mixed(
        self, function: Any, circuit: Any, angles: Tensor, x: Tensor, exact: Tensor, usable: Tensor
    ) -> Tensor:
        rows = self.choose(x, usable & x.isfinite().all(dim=-1))
        if not len(rows):
            return exact
        found = function.apply(x[None].flatten(0, -2)[rows], angles, circuit, self)
        return exact.reshape(-1, exact.shape[-1]).index_copy(0, rows, found).view(exact.shape)

    def vectors(self, circuit: Circuit, weight: int, x: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Return the outputs by tomography, with shape (setting, input, outputs)."""
        states, nonzero = math.comb(circuit.wires, weight), x.any(axis=1)
        inputs, outputs = (circuit.inputs, circuit.outputs) if weight == 1 else (range(states),) * 2
        padded, result = np.zeros((len(x), states)), np.zeros((len(angles), len(x), len(outputs)))
        padded[:, inputs] = x
        if nonzero.any() and len(angles):
            task = UnaryTask(circuit, padded[nonzero], angles, self.loader, weight=weight)
            shares = self.backend.run(task)
            self.kept += task.kept(shares).ravel().tolist() if len(angles) == 1 else []
            result[:, nonzero] = task.vectors(shares)[..., outputs]
        return result


def shifts(gates: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return how to shift the angles of some `gates`, and how to weigh the results into their derivatives.

    Both have shape (term, gate), and a term shifts one gate.
    """
    terms = sorted(
        (order, -sign, at, sign * shift, sign * weight)
        for at, gate in enumerate(gates)
        for order, (shift, weight) in enumerate(_RULES.get(gate, _PAULI_RULE))
        for sign in (1, -1)
    )
    *_, shifted, steps, weights = map(np.array, zip(*terms, strict=True))
    chosen = np.eye(len(gates))[shifted]
    return steps[:, None] * chosen, weights[:, None] * chosen


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


class _Gradients(torch.autograd.Function):
    """Ties measured gradients to all that they depend on, so that differentiating them always raises.

    Torch's `once_differentiable` does not: it lets them pass for constants, which gives wrong results.
    """

    @staticmethod
    def forward(ctx: Any, rule: Callable[..., tuple], *arguments: Any) -> tuple:
        return rule(*arguments)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple:
        raise NotImplementedError(
            "a back end gives first derivatives only; take second derivatives, as for a gradient penalty "
            "or a Hessian, from a forward pass outside on_backend"
        )


def _first_order(rule: Callable[..., tuple]) -> Callable[..., tuple]:
    """Make a `backward` of a rule that also takes the saved tensors."""
    return lambda ctx, grad: _Gradients.apply(rule, ctx, grad, *ctx.saved_tensors)


class _Orthogonal(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, angles: Tensor, layer: tuple[Circuit, int], binding: Binding) -> Tensor:
        ctx.save_for_backward(x, angles)
        ctx.layer, ctx.binding = layer, binding
        return torch.from_numpy(binding.vectors(*layer, _array(x), _array(angles)[None])[0]).to(x)

    @staticmethod
    @_first_order
    def backward(ctx: Any, grad: Tensor, x: Tensor, angles: Tensor) -> tuple[Tensor | None, ...]:
        (circuit, weight), for_x, for_angles = ctx.layer, None, None
        if ctx.needs_input_grad[0]:
            undone = ctx.binding.vectors(circuit.transposed, weight, _array(grad), _array(angles)[None, ::-1])
            for_x = torch.from_numpy(undone[0]).to(x)
        if ctx.needs_input_grad[1] and circuit.gates:
            steps, weights = shifts(["rbs"] * len(angles))
            y = ctx.binding.vectors(circuit, weight, _array(x), _array(angles) + steps)
            for_angles = torch.from_numpy((y * _array(grad)).sum(axis=(1, 2)) @ weights).to(angles)
        return for_x, for_angles, None, None


class _Variational(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, angles: Tensor, ansatz: Ansatz, binding: Binding) -> Tensor:
        ctx.save_for_backward(x, angles)
        ctx.ansatz, ctx.backend = ansatz, binding.backend
        task = ExpectationTask(ansatz, _array(x), _array(angles)[None])
        return torch.from_numpy(ctx.backend.run(task)[0]).to(x)

    @staticmethod
    @_first_order
    def backward(ctx: Any, grad: Tensor, x: Tensor, angles: Tensor) -> tuple[Tensor | None, ...]:
        slots = {step.slot: step.name for step in variational_program(ctx.ansatz).steps}
        gates, loads = [slots[slot] for slot in range(x.shape[1] + angles.numel())], x.shape[1]
        for_x, for_angles = None, None
        if ctx.needs_input_grad[0] and loads:
            steps, weights = shifts(gates[:loads])
            inputs = (_array(x) + steps[:, None]).reshape(-1, loads)
            z = ctx.backend.run(ExpectationTask(ctx.ansatz, inputs, _array(angles)[None]))
            totals = (z.reshape(len(steps), *grad.shape) * _array(grad)).sum(axis=2)
            for_x = torch.from_numpy(totals.T @ weights).to(x)
        if ctx.needs_input_grad[1] and angles.numel():
            steps, weights = shifts(gates[loads:])
            settings = _array(angles) + steps.reshape(-1, *angles.shape)
            z = ctx.backend.run(ExpectationTask(ctx.ansatz, _array(x), settings))
            totals = (z * _array(grad)).sum(axis=(1, 2)) @ weights
            for_angles = torch.from_numpy(totals).to(angles).view_as(angles)
        return for_x, for_angles, None, None
