"""Make a compiled kernel an ordinary torch operator."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

Pair = tuple[Tensor, Tensor]
Arrays = tuple[np.ndarray, np.ndarray]

KERNEL_TYPES = (torch.float32, torch.float64)

# Amplitudes in a batch. With fewer, a GPU takes longer to start each layer of gates than the kernel takes.
_WORTH_A_GPU = 1 << 20
_HAS_TRITON = find_spec("triton") is not None


class GpuKernel(NamedTuple):
    """A kernel in Triton. It takes tensors where the CPU's takes arrays, and its states are transposed."""

    forward: Callable[[str, Tensor, Tensor, bool], Pair]
    adjoint: Callable[[str, Tensor, Tensor, Tensor, Tensor], Pair]
    can_run: Callable[[], bool]


def register_kernel(
    name: str,
    forward: Callable[[str, np.ndarray, np.ndarray, bool], Arrays],
    adjoint: Callable[[str, np.ndarray, np.ndarray, np.ndarray, np.ndarray], Arrays],
    twin: Callable[[str, Tensor, Tensor], Tensor],
    sizes: Callable[[str, int], tuple[int, int]],
    gpu: GpuKernel | None = None,
) -> Callable[[str, Tensor, Tensor], Tensor]:
    """Register the operators `flawlight::NAME` and `flawlight::NAME_adjoint`.

    The kernel maps `x` to a result, row by row, under the angles of the circuit that a code stands for. It
    gives values and first derivatives on a CPU, also under `vmap`, `grad`, `torch.compile` and
    `torch.export`. The twin serves devices with no kernel, forward mode, higher derivatives, compiled
    transforms, traces and ONNX.

    Args:
        name: The operator's name.
        forward: Takes the code, x, the angles and whether to keep the states. Gives the result and the
            states, which have a row for each row of x, and no columns unless they are kept.
        adjoint: Takes the code, x, the angles, the states and the result's gradient. Gives the gradients for
            x and for the angles.
        twin: Takes the code, x and the angles, and gives the result by torch operations alone.
        sizes: Takes the code and x's number of columns, and gives those of the result and of kept states.
        gpu: The same kernel for CUDA, if there is one.

    Returns:
        A function with the twin's arguments and result, which takes the fastest way that is open.
    """

    def run(code: str, x: Tensor, angles: Tensor, keep: bool) -> Pair:
        if gpu and angles.is_cuda:
            return gpu.forward(code, x, angles, keep)
        result, states = forward(code, x.numpy(force=True), angles.detach().numpy(), keep)
        return torch.from_numpy(result), torch.from_numpy(states)

    def run_adjoint(code: str, x: Tensor, angles: Tensor, states: Tensor, grad: Tensor) -> Pair:
        if not states.shape[1]:  # a transform or a trace hid that a gradient would be wanted
            states = run(code, x, angles, True)[1]
        if gpu and angles.is_cuda:
            return gpu.adjoint(code, x, angles, states, grad)
        for_x, for_angles = adjoint(code, *(one.numpy(force=True) for one in (x, angles, states, grad)))
        return torch.from_numpy(for_x), torch.from_numpy(for_angles)

    def shapes(code: str, x: Tensor, angles: Tensor, keep: bool) -> Pair:
        result, states = sizes(code, x.shape[1])
        kept = x.new_empty(x.shape[0], states if keep else 0)
        return x.new_empty(x.shape[0], result), x.new_empty(kept.shape[::-1]).T if x.is_cuda else kept

    def adjoint_shapes(code: str, x: Tensor, angles: Tensor, states: Tensor, grad: Tensor) -> Pair:
        return x.new_empty(x.shape), angles.new_empty(angles.shape)

    def twin_adjoint(code: str, x: Tensor, angles: Tensor, grad: Tensor) -> Pair:
        return torch.func.vjp(lambda *both: twin(code, *both), x, angles)[1](grad)

    def save(ctx: Any, inputs: tuple, output: Pair) -> None:
        ctx.code = inputs[0]
        ctx.save_for_backward(inputs[1], inputs[2], output[1])
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, grad: Tensor | None, _: None) -> tuple:
        if grad is None:
            return None, None, None, None
        x, angles, states = ctx.saved_tensors
        if _in_forward_mode():
            return None, *twin_adjoint(ctx.code, x, angles, grad), None
        return None, *call_adjoint(ctx.code, x, angles, states, grad), None

    def save_adjoint(ctx: Any, inputs: tuple, output: Pair) -> None:
        ctx.code = inputs[0]
        ctx.save_for_backward(inputs[1], inputs[2], inputs[4])

    def second_backward(ctx: Any, *grads: Tensor) -> tuple:
        pull_back = torch.func.vjp(lambda *three: twin_adjoint(ctx.code, *three), *ctx.saved_tensors)[1]
        for_x, for_angles, for_grad = pull_back(grads)
        return None, for_x, for_angles, None, for_grad

    def run_twin(code: str, x: Tensor, angles: Tensor, keep: bool) -> Pair:
        return twin(code, x, angles), x.new_empty(x.shape[0], 0)

    def run_twin_adjoint(code: str, x: Tensor, angles: Tensor, states: Tensor, grad: Tensor) -> Pair:
        return twin_adjoint(code, x, angles, grad)

    call = _operator(name, "bool keep", run, run_twin, shapes, save, backward)
    call_adjoint = _operator(
        f"{name}_adjoint",
        "Tensor states, Tensor grad",
        run_adjoint,
        run_twin_adjoint,
        adjoint_shapes,
        save_adjoint,
        second_backward,
    )

    # torch.compile cannot follow the twin's NumPy planning, but it can look inside an operator that calls it.
    torch.library.define(f"flawlight::{name}_twin", "(str code, Tensor x, Tensor angles) -> Tensor")
    for key in ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition"):
        torch.library.impl(f"flawlight::{name}_twin", key, twin)
    twin_operator = getattr(torch.ops.flawlight, f"{name}_twin").default

    def has_kernel(angles: Tensor) -> bool:
        """No compiler or transform can follow `can_run`, so on a GPU those get the twin."""
        if gpu and angles.is_cuda and _HAS_TRITON:
            is_followed = torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()
            return not is_followed and gpu.can_run()
        return angles.is_cpu

    def fastest(code: str, x: Tensor, angles: Tensor) -> Tensor:
        if angles.dtype not in KERNEL_TYPES:  # rounding to 16 bits after every gate would ruin the result
            return fastest(code, x.float(), angles.float()).to(angles.dtype)
        if torch.jit.is_tracing() or _is_for_onnx():  # neither can hold a call of the kernel
            return twin(code, x, angles)
        needs_twin = not has_kernel(angles) or _in_forward_mode()
        if torch.compiler.is_compiling() and (needs_twin or torch._C._are_functorch_transforms_active()):
            return twin_operator(code, x, angles)
        if angles.is_cuda and len(x) * sizes(code, x.shape[1])[1] < _WORTH_A_GPU and _may_copy():
            return fastest(code, x.cpu(), angles.cpu()).to(x.device)
        if needs_twin:
            return twin(code, x, angles)
        return call(code, x, angles, torch.is_grad_enabled() and (x.requires_grad or angles.requires_grad))[0]

    return fastest


def _in_forward_mode() -> bool:
    """An operator cannot be given a forward-mode rule, and torch would take its derivative to be zero."""
    return forward_ad._current_level >= 0


def _is_for_onnx() -> bool:
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def _may_copy() -> bool:
    """A copy to the CPU and back cannot be part of a compiled or captured graph."""
    return not (
        _in_forward_mode() or torch.compiler.is_compiling() or torch.cuda.is_current_stream_capturing()
    )


def _operator(
    name: str,
    more_arguments: str,
    run: Callable[..., Pair],
    run_twin: Callable[..., Pair],
    shapes: Callable[..., Pair],
    save: Callable[..., None],
    formula: Callable[..., tuple],
) -> Callable[..., Pair]:
    """Register one operator, and return a function that calls it."""
    qualified = f"flawlight::{name}"
    torch.library.define(
        qualified, f"(str code, Tensor x, Tensor angles, {more_arguments}) -> (Tensor, Tensor)"
    )
    torch.library.impl(qualified, ("cpu", "cuda"), run)
    torch.library.register_fake(qualified, shapes)
    operator = getattr(torch.ops.flawlight, name).default

    class Recorded(torch.autograd.Function):
        """Gives the formula to a way of computing the results: the operator, or the kernel itself."""

        @staticmethod
        def forward(ctx: Any, compute: Callable[..., Pair], *arguments: Any) -> Pair:
            results = compute(*arguments)
            save(ctx, arguments, results)
            return results

        @staticmethod
        def backward(ctx: Any, *grads: Tensor) -> tuple:
            return None, *formula(ctx, *grads)

    def without_autograd(*arguments: Any) -> Pair:
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def with_autograd(*arguments: Any) -> tuple[Tensor, ...]:
        """An exported program calls the operator itself, which must then know when the twin is needed."""
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        if _in_forward_mode() or any(map(torch._C._functorch.is_gradtrackingtensor, tensors)):
            return tuple(result.contiguous() for result in run_twin(*arguments))
        is_learning = torch.is_grad_enabled() and any(one.requires_grad for one in tensors)
        return Recorded.apply(without_autograd, *arguments) if is_learning else without_autograd(*arguments)

    torch.library.impl(qualified, "Autograd", with_autograd)

    @torch.library.register_vmap(qualified)
    def _(info: Any, dims: tuple, *arguments: Any) -> tuple[tuple[Tensor, ...], tuple[int, int]]:
        batched = [
            one if dim is None else one.movedim(dim, 0) for one, dim in zip(arguments, dims, strict=True)
        ]
        if dims[2] is None and not name.endswith(
            "adjoint"
        ):  # the angles are shared, so all are rows of one call
            code, x, *rest = batched
            results = operator(code, x.flatten(0, 1), *rest)
            return tuple(result.unflatten(0, x.shape[:2]) for result in results), (0, 0)
        each = [
            operator(*(one if dim is None else one[index] for one, dim in zip(batched, dims, strict=True)))
            for index in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*each, strict=True))), (0, 0)

    class Transformed(torch.autograd.Function):
        """`torch.func` does not use an operator's own autograd formula, but takes the same one from here."""

        generate_vmap_rule = True
        forward = staticmethod(lambda *arguments: operator(*arguments))
        setup_context = staticmethod(save)
        backward = staticmethod(formula)

    def call(*arguments: Any) -> Pair:
        if torch._C._are_functorch_transforms_active():
            return Transformed.apply(*arguments)
        if torch.compiler.is_compiling() or not _can_read(arguments):
            return operator(*arguments)
        # Going round the dispatcher saves a quarter of a small circuit's time.
        return Recorded.apply(run, *arguments) if torch.is_grad_enabled() else run(*arguments)

    return call


def _can_read(arguments: tuple) -> bool:
    """Return whether the tensors hold their own values, and nothing is recording what is done with them."""
    for one in arguments:
        if isinstance(one, Tensor) and not (type(one) in (Tensor, Parameter) and torch._C._has_storage(one)):
            return False
    return not torch._C._len_torch_dispatch_stack()
