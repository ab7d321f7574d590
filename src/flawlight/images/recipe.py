"""Every choice that shapes an image model."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, field_validator, model_validator
from torch import nn

from flawlight.circuits.ansatz import Ansatz, AnsatzName
from flawlight.circuits.gates import Operation
from flawlight.learn import Method
from flawlight.nn.svdd import Head
from flawlight.nn.variational import MOST_QUBITS

_DESCRIPTIONS = {
    "nearest": "nearest sound patches and images, in pretrained features",
    "edges": "nearest sound images, by the directions of their edges",
}

_TUNED = {
    "circuit": {"rate": 1e-3, "start_scale": 0.25},
    "none": {"rate": 1e-3, "start_scale": 0.25},
    "linear": {"rate": 3e-3, "head_rate": 1e-3, "start_scale": 0.5},
    "orthogonal": {"rate": 3e-3, "start_scale": 0.5},
    "own": {"rate": 3e-3, "start_scale": 0.5},
    "geometric": {"rate": 1e-2, "start_scale": 0.25},
}

OWN_PARTS = ("head", "network", "backbone")
"""The choices for which a user can give a module."""

# These name parts of Deep SVDD, so they choose it. A general option, such as the method, does not.
_CHOOSE_SVDD = {"head", "network", "ansatz", "qubits", "depth", "placement", "objective"}


class SvddRecipe(BaseModel):
    """The choices that only Deep SVDD has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    head: Head | Literal["own"] = "circuit"
    network: Literal["own"] | None = None
    """None is Deep SVDD's own feature layers."""
    modules: dict[str, InstanceOf[nn.Module]] = Field({}, exclude=True, repr=False)
    """The module for each choice that is "own". A model file holds no code."""
    ansatz: AnsatzName | tuple[Operation, ...] = "dressed"
    qubits: int = Field(8, ge=1, le=MOST_QUBITS)
    """The width of the head, whether or not it is a circuit."""
    depth: int | None = Field(None, ge=0, le=1000)
    """None is as deep as it is wide, which gives the circuit as many parameters as the linear head."""
    placement: Literal["last", "features"] = "last"
    """Whether the head replaces the last linear layer or the second convolution."""
    objective: Literal["one-class", "soft-boundary", "geometric"] = "one-class"
    nu: float = Field(0.1, gt=0, le=1)
    """The share of sound images that the soft boundary leaves outside."""
    method: Method = "bayesian"
    pretraining: int = Field(10, ge=0, le=100_000)
    """Epochs as an autoencoder."""
    epochs: int = Field(10, ge=1, le=100_000)
    """Of fine-tuning."""
    rate: float | None = Field(None, gt=0)
    """Adam's. None takes the one that suits the head."""
    head_rate: float | None = Field(None, gt=0)
    """Adam's for the head's own angles or weights. None suits the head too."""
    start_angles: float | None = Field(None, ge=0)
    """The standard deviation of a circuit's angles when training starts."""
    start_scale: float | None = Field(None, gt=0)
    """The root mean square of the head's inputs when fine-tuning starts. None suits the head too."""
    centre_margin: float = Field(0.5, ge=0)
    """The least size of each of the centre's entries. A network with no bias could reach 0 by dying."""
    shots: int | None = Field(None, ge=1, le=10**12)
    """If set, the circuit is fine-tuned by parameter shift, with this many shots for each expectation."""
    noise: bool = False
    """Whether the circuit is fine-tuned through the gate noise of the `noisy` back end."""
    draws: int = Field(8, ge=1, le=256)

    @model_validator(mode="before")
    @classmethod
    def _own_parts(cls, values: dict[str, Any]) -> dict[str, Any]:
        modules = {name: values[name] for name in OWN_PARTS if isinstance(values.get(name), nn.Module)}
        return values | dict.fromkeys(modules, "own") | {"modules": modules} if modules else values

    def tuned(self, name: Literal["rate", "head_rate", "start_angles", "start_scale"]) -> float:
        """Return the setting as given, or else as benchmarks/svdd_settings.py chose it for the head."""
        best = _TUNED["geometric" if self.objective == "geometric" else self.head]
        if (given := getattr(self, name)) is not None:
            return given
        return best.get(name) or (0.01 if name == "start_angles" else self.tuned("rate"))


class ImageRecipe(SvddRecipe):
    """Every choice that shapes an image model. `ImageDetector` describes them."""

    detector: Literal["nearest", "edges", "svdd", "pretrained-svdd"] = "nearest"
    false_alarms: float | None = Field(None, gt=0, lt=1)
    """None is 0.05, or the least rate that the number of sound images supports."""
    backbone: str = "facebook/dinov2-small"
    """A DINOv2 model on the Hugging Face hub, a folder that holds one, or "own" for a module."""
    size: int | None = Field(None, ge=28, le=1400)
    """The backbone sees about size x size pixels. None is four times the images' own size, up to 448."""
    seed: int = Field(0, ge=0, lt=2**32)

    @field_validator("detector", "head", "ansatz", "placement", "objective", "method", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _implied_detector(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {"detector": "svdd"} | values if values.keys() & _CHOOSE_SVDD else values

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        options = {name: field for name, field in SvddRecipe.model_fields.items() if name != "modules"}
        changed = [name for name, field in options.items() if getattr(self, name) != field.default]
        if changed and not self.is_svdd:
            raise ValueError(
                f"{changed[0]} is an option of Deep SVDD, and the detector is {self.detector}; leave it out, "
                "or choose the detector svdd or pretrained-svdd"
            )
        if Ansatz.of(self.ansatz, self.qubits, 1).features > self.qubits:
            raise ValueError(f"a data gate of the head can take only the features 0 to {self.qubits - 1}")
        if self.shots and self.head not in ("circuit", "orthogonal", "own"):
            raise ValueError(f"shots need a circuit, and the {self.head} head has none")
        if "backbone" in self.modules and not self.is_pretrained:
            raise ValueError(
                f"the detector {self.detector} has no backbone; choose nearest or pretrained-svdd"
            )
        if self.noise and (self.shots or self.head not in ("circuit", "own")):
            raise ValueError("training through noise needs the circuit head, and cannot also have shots")
        if self.placement == "features" and (self.detector != "svdd" or self.network):
            raise ValueError(
                "placement=features replaces a convolution, so it needs the detector svdd with its own layers"
            )
        if self.objective == "geometric" and self.detector != "svdd":
            raise ValueError("objective=geometric turns and shifts pixels, so it needs the detector svdd")
        return self

    @property
    def is_svdd(self) -> bool:
        """Whether the detector is a trained network, with any of the objectives."""
        return self.detector not in _DESCRIPTIONS

    @property
    def is_pretrained(self) -> bool:
        """Whether the detector uses a backbone."""
        return self.detector in ("nearest", "pretrained-svdd")

    def stored(self) -> dict[str, Any]:
        """Return the choices that this detector uses."""
        return self.model_dump(mode="json", exclude=set() if self.is_svdd else set(SvddRecipe.model_fields))

    def describe(self) -> str:
        """Return the detector in a few words, for a report."""
        if not self.is_svdd:
            return _DESCRIPTIONS[self.detector]
        circuit = (
            f"a {self.ansatz if isinstance(self.ansatz, str) else 'custom'} circuit of {self.qubits} qubits"
        )
        heads = {"circuit": circuit, "none": "no head", "own": "a custom head"}
        head = heads.get(self.head, f"the {self.head} head")
        inputs = "pretrained features" if self.is_pretrained else "pixels"
        is_geometric = self.objective == "geometric"
        kind = "a classifier of geometric transformations" if is_geometric else f"{self.objective} Deep SVDD"
        return f"{kind} on {inputs}, with {head} ({self.method})"
