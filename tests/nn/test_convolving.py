"""The fast convolutions against torch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from flawlight.kernels.cells import compress
from flawlight.nn.convolving import add_halved, convolve


def drawn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("shape", "outputs", "padding"),
    [
        ((2, 8, 4, 8, 5), 16, 1),
        ((1, 16, 6, 10, 9), 32, 0),
        ((1, 32, 10, 14, 11), 16, -2),
        ((2, 8, 5, 8, 7), 16, 1),  # this and the next are left to torch
        ((1, 3, 10, 10, 9), 5, -2),
    ],
)
def test_a_convolution_and_its_gradients_equal_torchs(shape, outputs, padding, relu):
    x, weight, bias = given = [
        one.requires_grad_() for one in drawn(shape, (outputs, shape[1], 3, 3, 3), outputs)
    ]
    fast = convolve(x, weight / 20, bias, 1, padding, relu)
    slow = F.conv3d(F.pad(x, [padding] * 6), weight / 20, bias)
    slow = slow.relu() if relu else slow
    torch.testing.assert_close(fast, slow, atol=1e-4, rtol=0)
    (grad,) = drawn(slow.shape)
    gradients = [torch.autograd.grad(y, given, grad) for y in (fast, slow)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_filters_for_other_channels_are_an_error():
    with pytest.raises(RuntimeError):
        convolve(*drawn((1, 8, 4, 4, 4), (16, 16, 3, 3, 3), 16), 1, 1)


@pytest.mark.parametrize("outputs", [5, 16, 32])
def test_a_halving_convolution_is_added_in_place(outputs):
    total, x, weight, bias = drawn((2, 3, 4, 5, outputs), (2, 3, 8, 8, 12), (outputs, 2, 2, 2, 2), outputs)
    total, x = total.movedim(-1, 1), x[:, 1:, 2:, :, 1:-1]
    expected = total + F.conv3d(x, weight, bias, 2).relu()
    add_halved(total, x, weight, bias)
    torch.testing.assert_close(total, expected)


def test_the_compressed_channels_equal_numpys():
    residual = np.sinh(np.linspace(-9, 9, 1001, dtype=np.float32))
    floor, channels = -np.abs(np.roll(residual, 300)), np.empty((3, len(residual)), np.float32)
    compress(residual, floor, channels)
    plain = np.array([residual, residual - residual.clip(floor, 0), floor]).clip(-1000, 1000)
    np.testing.assert_allclose(channels, 2 * np.arcsinh(plain / 4), atol=2e-6)
