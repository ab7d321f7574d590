"""A fitted detector, and its file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from flawlight.io.failures import reading
from flawlight.io.modelfile import model_checksum, read_model, write_model
from flawlight.io.volume import Spacing
from flawlight.learn import Posterior
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.volumes.calls.calibration import Calibration
from flawlight.volumes.calls.false_calls import FalseCalls
from flawlight.volumes.detectors.choosing import Scorer, make_scorer
from flawlight.volumes.nominal.cavities import Outline
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scan.traits import Traits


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
    false_calls: FalseCalls | None = None
    """A model of format 1 has none."""

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 that its file holds."""
        return model_checksum(*self._stored())

    @cached_property
    def scorer(self) -> Scorer:
        return make_scorer(self.posterior, self.recipe)

    def save(self, path: Path, force: bool) -> None:
        write_model(path, *self._stored(), force)

    def _stored(self) -> tuple[dict, dict]:
        parts = {
            name: getattr(self, name).model_dump(mode="json")
            for name in ("recipe", "references", "calibration", "false_calls")
            if getattr(self, name)
        }
        return {"kind": "volume", **parts}, to_arrays(self.posterior)

    @staticmethod
    def load(path: Path) -> "Model":
        parts, arrays = read_model(path, "volume")
        with reading(path, "the model"):
            recipe, references = Recipe(**parts["recipe"]), References(**parts["references"])
            false_calls = FalseCalls(**parts["false_calls"]) if "false_calls" in parts else None
            return Model(
                recipe, from_arrays(arrays), references, Calibration(**parts["calibration"]), false_calls
            )
