"""Forward plus backward time of OrthoLinear beside nn.Linear and torch's orthogonal parametrizations."""

from collections.abc import Callable

import torch
from timing import median_seconds
from torch import Tensor, nn
from torch.nn.utils.parametrizations import orthogonal

from flawlight.nn import OrthoLinear
from flawlight.nn.matrix import circuit_matrix_torch

BATCH = 128


def step(layer: nn.Module, x: Tensor, forward: Callable[[], Tensor] | None = None) -> Callable[[], object]:
    """Return one pass that gives the gradients for the input and the parameters. It has been run once."""
    grad, wanted = torch.ones_like(x), (x, *layer.parameters())

    def run() -> object:
        return torch.autograd.grad(forward() if forward else layer(x), wanted, grad)

    run()
    return run


def compare(width: int) -> None:
    x, pyramid = torch.randn(BATCH, width, requires_grad=True), OrthoLinear(width, width, "pyramid")
    peers = {
        f"{name}{'' if trivial else ' without trivialization'}": step(
            orthogonal(nn.Linear(width, width, bias=False), orthogonal_map=name, use_trivialization=trivial),
            x,
        )
        for name in ("cayley", "matrix_exp", "householder")
        for trivial in (True, False)
    }
    trial = median_seconds(peers, rounds=1 if width > 128 else 5)
    calls = {name: peers[name] for name in sorted(peers, key=trial.__getitem__)[:2]} | {
        "pyramid": step(pyramid, x),
        "butterfly": step(OrthoLinear(width, width, "butterfly"), x),
        "linear": step(nn.Linear(width, width), x),
    }
    times = median_seconds(calls, rounds=9)
    best = min(peers.keys() & times.keys(), key=times.__getitem__)
    blocks = step(pyramid, x, lambda: x @ circuit_matrix_torch(pyramid.circuit, pyramid.angles).T)
    times |= median_seconds({"pyramid in plain torch": blocks}, rounds=1)
    print(
        f"{width:4}: pyramid {times[best] / times['pyramid']:.1f}x as fast as {best}; "
        f"butterfly {times['butterfly'] / times['linear']:.2f}x the time of nn.Linear; microseconds:",
        {name: round(seconds * 1e6) for name, seconds in times.items()},
    )


if __name__ == "__main__":
    print(f"batch {BATCH}, {torch.get_num_threads()} threads, median of 9 interleaved rounds")
    for width in (64, 128, 512, 1024):
        compare(width)
