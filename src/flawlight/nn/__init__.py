"""Orthogonal layers as ordinary torch modules."""

from flawlight.nn.orthogonal import OrthoConv3d, OrthoLinear

__all__ = ["OrthoConv3d", "OrthoLinear"]
