"""Every choice that shapes a model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from flawlight.learn import Method
from flawlight.nn.layers import LayerKind


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: Literal["network", "contrast"] = "network"
    layers: LayerKind = "pyramid"
    method: Method = "bayesian"
    steps: int | None = Field(None, ge=1)
    """Training steps. None chooses them from the amount of material."""
    draws: int = Field(8, ge=1, le=256)
    seed: int = Field(0, ge=0, lt=2**32)

    def describe(self) -> str:
        if self.detector == "contrast":
            return "local contrast"
        layers = "plain" if self.layers == "plain" else f"orthogonal ({self.layers})"
        return f"{self.detector} with {layers} layers, {self.method} learning, seed {self.seed}"
