"""Every choice that shapes an image model."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flawlight.circuits import AnsatzName
from flawlight.learn import Method
from flawlight.nn.svdd import Head
from flawlight.nn.variational import MOST_QUBITS

_DESCRIPTIONS = {
    "nearest": "nearest sound patches and images, in pretrained features",
    "edges": "nearest sound images, by the directions of their edges",
}


class SvddRecipe(BaseModel):
    """The choices that only Deep SVDD has."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    head: Head = "circuit"
    ansatz: AnsatzName = "dressed"
    qubits: int = Field(8, ge=1, le=MOST_QUBITS)
    """The width of the head, whether or not it is a circuit."""
    depth: int | None = Field(None, ge=0, le=1000)
    """None is as deep as it is wide, which gives the circuit as many parameters as the linear head."""
    placement: Literal["last", "features"] = "last"
    """Whether the head replaces the last linear layer or the second convolution."""
    objective: Literal["one-class", "soft-boundary"] = "one-class"
    nu: float = Field(0.1, gt=0, le=1)
    """The share of sound images that the soft boundary leaves outside."""
    method: Method = "bayesian"
    pretraining: int = Field(10, ge=0, le=100_000)
    """Epochs as an autoencoder."""
    epochs: int = Field(10, ge=1, le=100_000)
    rate: float | None = Field(None, gt=0)
    """Adam's. None takes the one that suits the head."""
    start_scale: float | None = Field(None, gt=0)
    """The root mean square of the head's inputs when fine-tuning starts. None suits the head too."""
    centre_margin: float = Field(0.5, ge=0)
    """The least size of each of the centre's entries. A network with no bias could reach 0 by dying."""
    shots: int | None = Field(None, ge=1, le=10**12)
    """If set, the circuit is fine-tuned by parameter shift, with this many shots for each expectation."""
    draws: int = Field(8, ge=1, le=256)

    def tuned(self, name: Literal["rate", "start_scale"]) -> float:
        """As benchmarks/svdd_settings.py chose it for the head, unless it was given."""
        best = (
            {"rate": 1e-3, "start_scale": 0.25}
            if self.head in ("circuit", "none")
            else {"rate": 3e-3, "start_scale": 0.5}
        )
        return getattr(self, name) or best[name]


class ImageRecipe(SvddRecipe):
    detector: Literal["nearest", "edges", "svdd", "pretrained-svdd"] = "nearest"
    false_alarms: float | None = Field(None, gt=0, lt=1)
    """None is 0.05, or the least rate that the number of sound images supports."""
    backbone: str = "facebook/dinov2-small"
    """A DINOv2 model on the Hugging Face hub, or a folder that holds one."""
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
        return {"detector": "svdd"} | values if values.keys() & SvddRecipe.model_fields.keys() else values

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        changed = [
            name for name, field in SvddRecipe.model_fields.items() if getattr(self, name) != field.default
        ]
        if changed and not self.is_svdd:
            raise ValueError(f"{changed[0]} needs the detector svdd or pretrained-svdd")
        if self.shots and self.head not in ("circuit", "orthogonal"):
            raise ValueError(f"shots need a circuit, and the {self.head} head has none")
        if self.placement == "features" and self.detector != "svdd":
            raise ValueError("placement=features replaces a convolution, so it needs the detector svdd")
        return self

    @property
    def is_svdd(self) -> bool:
        return self.detector not in _DESCRIPTIONS

    @property
    def is_pretrained(self) -> bool:
        return self.detector in ("nearest", "pretrained-svdd")

    def stored(self) -> dict[str, Any]:
        """The choices that this detector uses."""
        return self.model_dump(mode="json", exclude=set() if self.is_svdd else set(SvddRecipe.model_fields))

    def describe(self) -> str:
        if not self.is_svdd:
            return _DESCRIPTIONS[self.detector]
        circuit = f"a {self.ansatz} circuit of {self.qubits} qubits"
        head = {"circuit": circuit, "none": "no head"}.get(self.head, f"the {self.head} head")
        inputs = "pretrained features" if self.is_pretrained else "pixels"
        return f"{self.objective} Deep SVDD on {inputs}, with {head} ({self.method})"
