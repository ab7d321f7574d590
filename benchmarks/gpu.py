"""How many times as fast a GPU is as this machine's CPU: for layers, for learning and for inspecting.

Usage: gpu.py
"""

from collections.abc import Callable

import numpy as np
import torch
from timing import median_seconds
from torch import nn

from flawlight import VolumeDetector
from flawlight.nn import OrthoLinear, VariationalCircuit
from flawlight.simulate import simulate_scan

LAYERS = {
    "Pyramid of 128 wires, batch 256": (lambda: OrthoLinear(128, 128, "pyramid"), (256, 128)),
    "Butterfly of 1,024 wires, batch 4,096": (lambda: OrthoLinear(1024, 1024), (4096, 1024)),
    "Circuit of 4 qubits, batch 256": (lambda: VariationalCircuit(4, 6), (256, 4)),
    "Circuit of 16 qubits, batch 64": (lambda: VariationalCircuit(16, 4), (64, 16)),
}


def compare(name: str, on: Callable[[str], Callable[[], object]], rounds: int) -> None:
    """Time the call that `on` gives for each device, after one round to warm up."""
    calls = {device: on(device) for device in ("cpu", "cuda")}
    median_seconds(calls, 1)
    cpu, gpu = median_seconds(calls, rounds).values()
    print(f"{name}: {cpu:.3g} s on the CPU and {gpu:.3g} s on the GPU, {cpu / gpu:.1f}x", flush=True)


def step(layer: nn.Module, shape: tuple[int, int], device: str) -> Callable[[], None]:
    layer, x = layer.to(device), torch.randn(shape, device=device)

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
    large = np.pad(part, [(0, 0), (0, 384), (0, 384)], "symmetric")
    compare("Inspecting 96x480x480", lambda device: lambda: detector.inspect(large, device=device), 1)


if __name__ == "__main__":
    main()
