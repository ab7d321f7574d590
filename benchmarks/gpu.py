"""How many times as fast a GPU is as this machine's CPU: for layers, for learning and for inspecting.

Usage: gpu.py [layers] [fit] [inspect]

To compare with 4 cores, put `OMP_NUM_THREADS=4 taskset -c 0-3` before the command.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import median_seconds
from torch import nn
from workloads import LargeJob, write_bar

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


def time_layers() -> None:
    for name, (build, shape) in LAYERS.items():
        compare(name, lambda device, build=build, shape=shape: step(build(), shape, device), 9)


def time_fitting() -> None:
    parts = [simulate_scan("channels", defects=0, seed=seed).scan for seed in range(3)]
    detector = VolumeDetector(steps=600)
    compare(
        "Fitting on three scans, 600 steps", lambda device: partial(detector.fit, parts, device=device), 3
    )


def time_inspecting() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_bar(coupon := Path(folder, "coupon.tif"), (128, 192, 192), is_porous=False)
        write_bar(bar := Path(folder, "bar.tif"), LargeJob.shape)
        detector = VolumeDetector().fit(coupon, any_shape=True)
        compare("Inspecting a porous bar", lambda device: partial(detector.inspect, bar, device=device), 3)


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, against {torch.get_num_threads()} threads")
    parts = {"layers": time_layers, "fit": time_fitting, "inspect": time_inspecting}
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
