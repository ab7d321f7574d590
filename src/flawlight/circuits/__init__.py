"""Circuits as frozen data."""

from flawlight.circuits.ansatz import Ansatz, AnsatzName
from flawlight.circuits.circuit import Circuit
from flawlight.circuits.layouts import Layout, orthogonal_circuit, random_angles

__all__ = ["Ansatz", "AnsatzName", "Circuit", "Layout", "orthogonal_circuit", "random_angles"]
