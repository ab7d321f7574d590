"""The papers' layers as ordinary torch modules."""

from flawlight.nn.bayesian import Bayesian
from flawlight.nn.binding import on_backend
from flawlight.nn.compound import CompoundLinear
from flawlight.nn.exporting import export
from flawlight.nn.noise import simulated_noise
from flawlight.nn.orthogonal import OrthoConv2d, OrthoConv3d, OrthoLinear
from flawlight.nn.pennylane import to_pennylane
from flawlight.nn.stages import DropoutSite
from flawlight.nn.variational import VariationalCircuit

__all__ = [
    "Bayesian",
    "CompoundLinear",
    "DropoutSite",
    "OrthoConv2d",
    "OrthoConv3d",
    "OrthoLinear",
    "VariationalCircuit",
    "export",
    "on_backend",
    "simulated_noise",
    "to_pennylane",
]
