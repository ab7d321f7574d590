"""How many times as fast a GPU is as this machine's CPU: for layers, for learning and for inspecting.

Usage: gpu.py, or `OMP_NUM_THREADS=4 taskset -c 0-3 python gpu.py` to compare with 4 cores
"""

from collections.abc import Callable

import numpy as np
import torch
from timing import median_seconds
from torch import nn

from flawlight import VolumeDetector
from flawlight.nn import OrthoLinear, VariationalCircuit
from flawlight.simulate import simulate_scan

RING = [
    *(("data", "ry", wire, wire) for wire in range(16)),
    *((name, wire) for name in ("rz", "rx") for wire in range(16)),
    *(("cx", wire, (wire + 1) % 16) for wire in range(16)),
]
LAYERS = {
    "Pyramid of 128 wires, batch 256": (lambda: OrthoLinear(128, 128, "pyramid"), (256, 128)),
    "Butterfly of 1,024 wires, batch 4,096": (lambda: OrthoLinear(1024, 1024), (4096, 1024)),
    "Circuit of 4 qubits, batch 256": (lambda: VariationalCircuit(4, 6), (256, 4)),
    "Circuit of 16 qubits, batch 64": (lambda: VariationalCircuit(16, 4), (64, 16)),
    "Circuit of 16 qubits, batch 256": (lambda: VariationalCircuit(16, 4), (256, 16)),
    "The same at depth 16": (lambda: VariationalCircuit(16, 16), (256, 16)),
    "RZ, RX and a ring of CNOTs with re-uploading, 16 qubits, batch 256": (
        lambda: VariationalCircuit(16, 4, RING, encoding=None),
        (256, 16),
    ),
}


def compare(name: str, on: Callable[[str], Callable[[], object]], rounds: int) -> None:
    """Time the call that `on` gives for each device, after one round to warm up."""
    calls = {device: on(device) for device in ("cpu", "cuda")}
    median_seconds(calls, 1)
    cpu, gpu = median_seconds(calls, rounds).values()
    print(f"{name}: {cpu:.3g} s on the CPU and {gpu:.3g} s on the GPU, {cpu / gpu:.1f}x", flush=True)


def step(layer: nn.Module, shape: tuple[int, int], device: str) -> Callable[[], None]:
    layer, x = layer.to(device), torch.randn(shape, device=device, requires_grad=True)

    def forward_and_backward() -> None:
        layer(x).square().sum().backward()
        torch.cuda.synchronize()

    return forward_and_backward


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, against {torch.get_num_threads()} threads")
    for name, (build, shape) in LAYERS.items():
        compare(name, lambda device, build=build, shape=shape: step(build(), shape, device), 5)
    part, detector = simulate_scan(defects=0).scan.read(), VolumeDetector(steps=300)
    compare("Fitting, 300 steps", lambda device: lambda: detector.fit(part, device=device), 1)
    large = np.pad(part, [(0, 204), (0, 672), (0, 672)], "symmetric")
    compare("Inspecting 300x768x768", lambda device: lambda: detector.inspect(large, device=device), 1)


if __name__ == "__main__":
    main()
