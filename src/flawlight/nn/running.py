"""A layer's circuits on a back end, with gradients by the parameter-shift rules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flawlight.backends import Backend, ExpectationTask, UnaryTask
from flawlight.circuits import Ansatz, Circuit
from flawlight.circuits.loaders import LoaderKind

# (shift, weight): f'(t) is the sum of weight * (f(t + shift) - f(t - shift)).
_RY_RULE = ((math.pi / 2, 0.5),)
_RBS_RULE = ((math.pi / 4, 1.0), (math.pi / 2, (1 - math.sqrt(2)) / 2))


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

    def orthogonal(self, circuit: Circuit, angles: Tensor, x: Tensor, exact: Tensor) -> Tensor:
        """Return `exact` (..., outputs), with the chosen rows replaced by the back end's."""
        return self._mixed(_Orthogonal, circuit, angles, x, exact, x.any(dim=-1))

    def variational(self, ansatz: Ansatz, angles: Tensor, x: Tensor, exact: Tensor) -> Tensor:
        """Return `exact` (sample, wire), with the chosen rows replaced by the back end's."""
        return self._mixed(
            _Variational, ansatz, angles, x, exact, torch.ones_like(x[..., 0], dtype=torch.bool)
        )

    def _mixed(
        self, function: Any, circuit: Any, angles: Tensor, x: Tensor, exact: Tensor, usable: Tensor
    ) -> Tensor:
        rows = self.choose(x, usable & x.isfinite().all(dim=-1))
        if not len(rows):
            return exact
        found = function.apply(x.reshape(-1, x.shape[-1])[rows], angles, circuit, self)
        return exact.reshape(-1, exact.shape[-1]).index_copy(0, rows, found).view(exact.shape)

    def vectors(self, circuit: Circuit, x: np.ndarray, angles: np.ndarray) -> np.ndarray:
        """Return the outputs by tomography, with shape (setting, input, outputs)."""
        padded, nonzero = np.zeros((len(x), circuit.wires)), x.any(axis=1)
        padded[:, circuit.inputs] = x
        result = np.zeros((len(angles), len(x), len(circuit.outputs)))
        if nonzero.any() and len(angles):
            task = UnaryTask(circuit, padded[nonzero], angles, self.loader)
            shares = self.backend.run(task)
            self.kept += task.kept(shares).ravel().tolist() if len(angles) == 1 else []
            result[:, nonzero] = task.vectors(shares)[..., circuit.outputs]
        return result


def shifts(values: np.ndarray, rule: tuple[tuple[float, float], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return copies (term, n, ..., n) of `values` (..., n) with one entry shifted, and each term's weight."""
    terms = np.array([(sign * shift, sign * weight) for shift, weight in rule for sign in (1, -1)])
    steps = terms[:, 0, None, None] * np.eye(values.shape[-1])
    return values + np.expand_dims(steps, tuple(range(2, values.ndim + 1))), terms[:, 1]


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
    def forward(ctx: Any, x: Tensor, angles: Tensor, circuit: Circuit, binding: Binding) -> Tensor:
        ctx.save_for_backward(x, angles)
        ctx.circuit, ctx.binding = circuit, binding
        return torch.from_numpy(binding.vectors(circuit, _array(x), _array(angles)[None])[0]).to(x)

    @staticmethod
    @_first_order
    def backward(ctx: Any, grad: Tensor, x: Tensor, angles: Tensor) -> tuple[Tensor | None, ...]:
        circuit, for_x, for_angles = ctx.circuit, None, None
        if ctx.needs_input_grad[0]:
            for_x = torch.from_numpy(
                ctx.binding.vectors(circuit.transposed, _array(grad), _array(angles)[None, ::-1])[0]
            ).to(x)
        if ctx.needs_input_grad[1] and circuit.gates:
            settings, weights = shifts(_array(angles), _RBS_RULE)
            y = ctx.binding.vectors(circuit, _array(x), settings.reshape(-1, len(angles)))
            for_angles = torch.from_numpy(
                weights @ (y * _array(grad)).sum(axis=(1, 2)).reshape(len(weights), -1)
            ).to(angles)
        return for_x, for_angles, None, None


class _Variational(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, angles: Tensor, ansatz: Ansatz, binding: Binding) -> Tensor:
        ctx.save_for_backward(x, angles)
        ctx.ansatz, ctx.backend = ansatz, binding.backend
        return torch.from_numpy(
            ctx.backend.run(ExpectationTask(ansatz, _array(x), _array(angles)[None]))[0]
        ).to(x)

    @staticmethod
    @_first_order
    def backward(ctx: Any, grad: Tensor, x: Tensor, angles: Tensor) -> tuple[Tensor | None, ...]:
        for_x, for_angles = None, None
        if ctx.needs_input_grad[0]:
            inputs, weights = shifts(_array(x), _RY_RULE)
            z = ctx.backend.run(
                ExpectationTask(ctx.ansatz, inputs.reshape(-1, x.shape[1]), _array(angles)[None])
            )
            for_x = torch.from_numpy(
                np.einsum("t,tnsw,sw->sn", weights, z.reshape(inputs.shape), _array(grad))
            ).to(x)
        if ctx.needs_input_grad[1] and angles.numel():
            has_rbs = any(name == "rbs" for name, *_ in ctx.ansatz.gates)  # that rule is exact for RY too
            settings, weights = shifts(_array(angles).ravel(), _RBS_RULE if has_rbs else _RY_RULE)
            z = ctx.backend.run(ExpectationTask(ctx.ansatz, _array(x), settings.reshape(-1, *angles.shape)))
            totals = weights @ (z * _array(grad)).sum(axis=(1, 2)).reshape(len(weights), -1)
            for_angles = torch.from_numpy(totals).to(angles).view_as(angles)
        return for_x, for_angles, None, None
