"""A variational circuit's expectations as a differentiable function of its inputs and angles."""

import math

import numpy as np
import psutil
import torch
from torch import Tensor

from flawlight.circuits.ansatz import Ansatz, decoded_ansatz
from flawlight.errors import InputError
from flawlight.kernels import variational
from flawlight.nn import gpu_circuit
from flawlight.nn.operators import Arrays, GpuKernel, Pair, register_kernel
from flawlight.nn.torch_circuit import GROUP, expectations_torch

_CPU = torch.device("cpu")
_SURELY_FREE = 1 << 28  # bytes; asking the system takes longer than a small circuit does


def expectations(ansatz: Ansatz, inputs: Tensor, angles: Tensor) -> Tensor:
    """Return each observable's expectation: by a compiled kernel on a CPU or a GPU, or else by plain torch.

    Args:
        ansatz: The circuit.
        inputs: The angles of its data gates, with shape (sample, gate).
        angles: The circuit's own, with shape (layer, rotation) and the inputs' type.

    Raises:
        InputError: If the states would not fit in memory.
    """
    return _expect(ansatz.code, inputs, angles)


def check_memory(ansatz: Ansatz, state_bytes: int, states: int, device: torch.device) -> None:
    """Raise InputError if this many states, of `state_bytes` for each of 2^qubits entries, would not fit."""
    needed = states * state_bytes << ansatz.qubits
    if needed < _SURELY_FREE or device.type not in ("cpu", "cuda"):
        return
    is_gpu = device.type == "cuda"
    room = (
        torch.cuda.get_device_properties(device).total_memory if is_gpu else psutil.virtual_memory().available
    )
    if needed > room:
        raise InputError(
            f"{ansatz.qubits} qubits need {needed / 1e9:,.1f} GB for this batch, and {room / 1e9:.1f} GB "
            "are free: use fewer qubits or a smaller batch"
        )


def _forward(code: str, inputs: np.ndarray, angles: np.ndarray, keep: bool) -> Arrays:
    ansatz, threads = decoded_ansatz(code), min(torch.get_num_threads(), len(inputs))
    if ansatz.is_chain:
        states = len(inputs) + 4 * threads if keep else 2 * threads
    else:  # each is complex
        states = 2 * (len(inputs) + 2 * threads if keep else threads)
    check_memory(ansatz, angles.itemsize, states, _CPU)
    return variational.expectations(ansatz, inputs, angles, threads, keep)


def _adjoint(
    code: str, inputs: np.ndarray, angles: np.ndarray, states: np.ndarray, grad: np.ndarray
) -> Arrays:
    return variational.gradients(decoded_ansatz(code), inputs, angles, states, grad, torch.get_num_threads())


def _gpu_forward(code: str, inputs: Tensor, angles: Tensor, keep: bool) -> Pair:
    """The gradient needs the kept states, a copy, the copy's gradient, and under half as much for sums."""
    ansatz = decoded_ansatz(code)
    if inputs.device != angles.device:
        raise RuntimeError(f"the inputs are on {inputs.device}, and the angles on {angles.device}")
    states = len(inputs) * (1 if ansatz.is_chain else 2) * (4 if keep else 2)
    check_memory(ansatz, angles.element_size(), states, angles.device)
    found, kept = gpu_circuit.expectations(ansatz, inputs, angles)
    return found, kept if keep else kept.new_empty(0, len(kept)).T


def _gpu_adjoint(code: str, inputs: Tensor, angles: Tensor, states: Tensor, grad: Tensor) -> Pair:
    return gpu_circuit.gradients(decoded_ansatz(code), inputs, angles, states, grad)


def _twin(code: str, inputs: Tensor, angles: Tensor) -> Tensor:
    """Autograd keeps a state for each pass of each layer."""
    ansatz = decoded_ansatz(code)
    passes = math.ceil(ansatz.qubits / GROUP) + 2 if ansatz.is_chain else 2 * len(ansatz.gates)
    learning = torch.is_grad_enabled() and (inputs.requires_grad or angles.requires_grad)
    if isinstance(samples := inputs.shape[0], int):  # a trace or an export leaves it open
        check_memory(
            ansatz, angles.element_size(), samples * (6 + learning * passes * ansatz.depth), angles.device
        )
    return expectations_torch(ansatz, inputs, angles)


def _sizes(code: str, inputs: int) -> tuple[int, int]:
    ansatz = decoded_ansatz(code)
    return len(ansatz.observables), variational.state_size(ansatz)


_on_gpu = GpuKernel(_gpu_forward, _gpu_adjoint, gpu_circuit.can_run)
_expect = register_kernel("z_expectations", _forward, _adjoint, _twin, _sizes, _on_gpu)
