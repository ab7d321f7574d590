"""The papers' layers as ordinary torch modules."""

from flawlight.nn.orthogonal import OrthoConv3d, OrthoLinear
from flawlight.nn.stages import DropoutSite
from flawlight.nn.variational import VariationalCircuit

__all__ = ["DropoutSite", "OrthoConv3d", "OrthoLinear", "VariationalCircuit"]
