"""The papers' layers as ordinary torch modules."""

from flawlight.nn.binding import on_backend
from flawlight.nn.compound import CompoundLinear
from flawlight.nn.exporting import export
from flawlight.nn.orthogonal import OrthoConv3d, OrthoLinear
from flawlight.nn.stages import DropoutSite
from flawlight.nn.variational import VariationalCircuit

__all__ = [
    "CompoundLinear",
    "DropoutSite",
    "OrthoConv3d",
    "OrthoLinear",
    "VariationalCircuit",
    "export",
    "on_backend",
]
