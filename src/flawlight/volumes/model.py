"""A fitted detector, and its file."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from flawlight.io.failures import reading
from flawlight.io.modelfile import read_model, write_model
from flawlight.io.volume import Spacing
from flawlight.learn import Posterior
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.volumes.calibrating import Calibration
from flawlight.volumes.cavities import Outline
from flawlight.volumes.likeness import Traits
from flawlight.volumes.recipe import Recipe


class References(BaseModel):
    """What is kept of the reference scans besides the network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    names: tuple[str, ...] = ()
    traits: tuple[Traits, ...] = ()
    spacing: Spacing | None = None
    """The first scan's voxel size, if every scan had one."""
    cavities: tuple[Outline, ...] = ()
    """The cavities that all of them share: in millimetres if `spacing` is known, else in voxels."""


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    posterior: Posterior
    references: References
    calibration: Calibration

    def save(self, path: Path, force: bool) -> None:
        parts = {
            name: value.model_dump(mode="json") for name, value in vars(self).items() if name != "posterior"
        }
        write_model(path, {"kind": "volume", **parts}, to_arrays(self.posterior), force)

    @staticmethod
    def load(path: Path) -> "Model":
        parts, arrays = read_model(path, "volume")
        with reading(path, "the model"):
            recipe, references = Recipe(**parts["recipe"]), References(**parts["references"])
            return Model(recipe, from_arrays(arrays), references, Calibration(**parts["calibration"]))
