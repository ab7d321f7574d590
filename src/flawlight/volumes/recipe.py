"""Every choice that shapes a model."""

from importlib import import_module
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flawlight.circuits.layouts import LayerKind
from flawlight.settings import Method

Detector = Literal["network", "contrast", "fnn", "qfnn", "3d-cnn", "3d-qcnn"]

_LAYERS: dict[Detector, LayerKind] = {"network": "pyramid", "qfnn": "butterfly", "3d-qcnn": "butterfly"}
_METHODS = {
    "point": "a point estimate",
    "bayesian": "mean-field Bayesian learning",
    "low-rank": "low-rank Bayesian learning",
    "dropout": "Monte Carlo dropout",
    "ensemble": "an ensemble",
    "langevin": "Langevin dynamics",
    "laplace": "a Laplace prior",
}


class NetworkDesign(BaseModel):
    """How a network was built and what it was taught, which is how it must be run."""

    model_config = ConfigDict(
        frozen=True, extra="ignore"
    )  # format 3 also held settings for rules that are gone

    normalised: bool = False
    """Whether its stages have batch normalisation."""
    high_pass: float = Field(0.0, ge=0, le=1)
    """The share of the surrounding grey value that is taken off its input."""
    skin: int = Field(2, ge=0, le=2)
    """How many voxels of skin it was not taught to see into."""


class Recipe(BaseModel):
    """The choices that shape a model: its detector, its layers, and how it is learnt."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    detector: Detector = "network"
    layers: LayerKind | None = None
    """None takes the detector's own: pyramid for the network, butterfly for qfnn and 3d-qcnn."""
    method: Method = "bayesian"
    score: Literal["peak", "error"] = "peak"
    """What a block is judged by: its most suspicious voxel, or an autoencoder's mean squared error."""
    variational: bool = False
    """Whether an autoencoder's latent space is variational."""
    steps: int | None = Field(None, ge=1, le=10**7)
    """Training steps. None chooses them from the detector and the amount of material."""
    tempering: float = Field(1.0, gt=0, exclude_if=lambda share: share == 1)
    """What a voxel that the default network is shown counts for, against the prior."""
    draws: int = Field(8, ge=1, le=256)
    seed: int = Field(0, ge=0, lt=2**32)
    network: NetworkDesign | None = Field(None, exclude_if=lambda design: design is None)
    """Training fills it in. A stored network that has none has the first design, `NetworkDesign()`."""
    own_network: str | None = Field(None, exclude_if=lambda digest: digest is None)
    """If the network is the user's own module, a digest of the weights that it started from."""
    module: Any = Field(None, exclude=True)
    """That module. A model file holds no code, so it is given again when the model is loaded."""

    @field_validator("detector", "layers", "method", "score", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("module")
    @classmethod
    def _is_a_network(cls, value: Any) -> Any:
        if value is not None and not isinstance(value, import_module("torch.nn").Module):
            raise ValueError("Input should be an instance of Module")
        return value

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.own_network and self.detector != "network":
            raise ValueError(
                f"a network of your own takes the place of the default one, not of {self.detector}"
            )
        if not self.is_autoencoder and (self.variational or self.score == "error"):
            raise ValueError("variational and score=error need an autoencoder: fnn, qfnn, 3d-cnn or 3d-qcnn")
        if (
            self.detector != "network"
            and self.layers
            and (self.layers != "plain") != (self.detector in _LAYERS)
        ):
            raise ValueError(f"the {self.detector} detector cannot have {self.layers} layers")
        return self

    @property
    def is_autoencoder(self) -> bool:
        """Whether the detector is one of the first paper's autoencoders."""
        return self.detector not in ("network", "contrast")

    @property
    def layer_kind(self) -> LayerKind:
        """The kind of layer that was chosen, or else the detector's own."""
        return self.layers or _LAYERS.get(self.detector, "plain")

    @property
    def design(self) -> NetworkDesign:
        """How the network was built and taught, which is the first design if the recipe does not say."""
        return self.network or NetworkDesign()

    def describe(self) -> str:
        """Return the detector, its layers and its method in words, for a report."""
        if self.detector == "contrast":
            return "local contrast"
        if self.own_network:
            return f"custom network taught by implants, with {_METHODS[self.method]}"
        name = f"{self.detector.upper()} autoencoder" if self.is_autoencoder else "network taught by implants"
        layers = "plain" if self.layer_kind == "plain" else f"orthogonal ({self.layer_kind})"
        return f"{'variational ' * self.variational}{name}, with {layers} layers and {_METHODS[self.method]}"
