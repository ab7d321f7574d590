"""The arithmetic of a turn of one qubit, which Numba compiles for a CPU and Triton for a GPU.

A turn is a unit quaternion (w, x, y, z), which stands for the matrix w - i (x X + y Y + z Z). A pair is the
real and the imaginary part of an amplitude where the qubit is 0, and then those of its partner where it is 1.
"""

from typing import Any

Numbers = tuple[Any, ...]
"""The annotations quote this name, because Triton would refuse it as a global variable."""


def product(later: "Numbers", earlier: "Numbers") -> "Numbers":
    """Return the one turn that equals two."""
    a, b, c, d = later
    w, x, y, z = earlier
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y + c * w + d * x - b * z,
        a * z + d * w + b * y - c * x,
    )


def turned(pair: "Numbers", turn: "Numbers") -> "Numbers":
    """Return a pair after a turn."""
    a, ai, b, bi = pair
    w, x, y, z = turn
    return (
        w * a + z * ai - y * b + x * bi,
        w * ai - z * a - y * bi - x * b,
        w * b - z * bi + y * a + x * ai,
        w * bi + z * b + y * ai - x * a,
    )


def torque(pair: "Numbers", gradient: "Numbers") -> "Numbers":
    """Return a pair's share of the derivatives by further turns about X, Y and Z."""
    a, ai, b, bi = pair
    p, pi, q, qi = gradient
    return (
        p * bi - pi * b + q * ai - qi * a,
        q * a + qi * ai - p * b - pi * bi,
        p * ai - pi * a - q * bi + qi * b,
    )


def torque_before(after: "Numbers", turn: "Numbers") -> "Numbers":
    """Return the three derivatives as they were before a turn. They turn as a vector does."""
    x, y, z = after
    a, b, c, d = turn
    p, q, r = 2 * (d * y - c * z), 2 * (b * z - d * x), 2 * (c * x - b * y)
    return x + a * p - c * r + d * q, y + a * q - d * p + b * r, z + a * r - b * q + c * p
