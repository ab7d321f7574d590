"""Forward plus backward time of OrthoLinear beside nn.Linear and torch's orthogonal parametrizations."""

import statistics
import time

import torch
from torch import nn
from torch.nn.utils.parametrizations import orthogonal

from flawlight.nn import OrthoLinear

BATCH = 128


def seconds(layer: nn.Module, x: torch.Tensor, budget: float = 0.05) -> float:
    grad = torch.ones_like(x)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < budget:
        layer.zero_grad()
        x.grad = None
        layer(x).backward(grad)
        count += 1
    return elapsed / count


def main() -> None:
    print(f"batch {BATCH}, {torch.get_num_threads()} threads, median of 15 interleaved rounds")
    for width in (64, 128, 512):
        peers = {
            f"{name}{'' if trivial else ', no trivialization'}": orthogonal(
                nn.Linear(width, width, bias=False), orthogonal_map=name, use_trivialization=trivial
            )
            for name in ("cayley", "matrix_exp", "householder")
            for trivial in (True, False)
        }
        layers = {
            "linear": nn.Linear(width, width),
            "pyramid": OrthoLinear(width, width, "pyramid"),
            "butterfly": OrthoLinear(width, width, "butterfly"),
            **peers,
        }
        x = torch.randn(BATCH, width, requires_grad=True)
        rounds = [{name: seconds(layer, x) for name, layer in layers.items()} for _ in range(16)][1:]
        times = {name: statistics.median(one[name] for one in rounds) for name in layers}
        best = min(peers, key=times.__getitem__)
        print(
            f"{width:4}: pyramid {times[best] / times['pyramid']:.2f}x as fast as {best}; "
            f"butterfly {times['butterfly'] / times['linear']:.2f}x the time of nn.Linear; microseconds:",
            {name: round(times[name] * 1e6) for name in ("linear", "butterfly", "pyramid", best)},
        )


if __name__ == "__main__":
    main()
