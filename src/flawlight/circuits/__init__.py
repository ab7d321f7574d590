"""Circuits of RBS gates as frozen data."""

from flawlight.circuits.circuit import Circuit
from flawlight.circuits.layouts import Layout, orthogonal_circuit, random_angles

__all__ = ["Circuit", "Layout", "orthogonal_circuit", "random_angles"]
