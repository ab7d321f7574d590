"""A fitted detector, and its file.

A saved result holds a model without its weights, so torch is imported only where the weights are used.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from flawlight.io.failures import expecting
from flawlight.io.modelfile import model_checksum, read_model, write_model
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.nominal.references import References
from flawlight.volumes.nominal.shape import Nominal
from flawlight.volumes.propose.artefacts import Artefact
from flawlight.volumes.propose.calibration import Calibration
from flawlight.volumes.propose.candidates import Candidates
from flawlight.volumes.propose.false_calls import FalseCalls
from flawlight.volumes.recipe import Recipe

if TYPE_CHECKING:
    from flawlight.learn import Posterior

_NOMINAL = "nominal/"  # the start of its arrays' names in the file


@dataclass(frozen=True)
class Model:
    """All that an inspection needs to know of sound material."""

    recipe: Recipe
    posterior: "Posterior"
    references: References
    calibration: Calibration
    false_calls: FalseCalls | None = None
    """A model of format 1 has none, and nor has one that learnt from the inspected scan."""
    differences: tuple[str, ...] = ()
    """How the scan that it was adapted to is unlike its references."""
    file_checksum: str | None = None
    """That of the file that it came from, which an older format or another calibration would not give."""
    nominal: Nominal | None = None
    """The part's drawing, or the mean shape of references that show one part."""
    artefacts: tuple[Artefact, ...] = ()
    """What inspectors dismissed in more than one of its references."""
    sigmas: tuple[float, ...] = ()
    """From `called_from`. A model of format 3 or older has none."""
    _scorers: dict[str, Scorer] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 that its file holds."""
        return self.file_checksum or model_checksum(*self._stored())

    def call(self, candidates: Candidates) -> Candidates:
        """Give the candidates their probabilities, and call those that the rate of false calls allows."""
        return self.calibration.apply(candidates, self.least_score)

    @property
    def least_score(self) -> float:
        """What a call needs, besides being likelier than not, for the rate of false calls."""
        return self.false_calls.least_score if self.false_calls else 0.0

    @property
    def pruned_share(self) -> float | None:
        """The share of the angles or weights that a Laplace prior has made zero, if it had one."""
        from flawlight.learn import pruned_share

        return pruned_share(self.posterior) if self.recipe.method == "laplace" else None

    def scorer(self, device: str = "cpu") -> Scorer:
        """Return the trained detector, ready to score on the `device`."""
        from flawlight.volumes.detectors.choosing import make_scorer

        if device not in self._scorers:
            self._scorers[device] = make_scorer(self.posterior, self.recipe, device)
        return self._scorers[device]

    def save(self, path: Path, force: bool) -> None:
        """Write the model to `path`. `force` allows an earlier model there to be replaced."""
        write_model(path, *self._stored(), force)

    def _stored(self) -> tuple[dict, dict]:
        from flawlight.learn.posteriors import to_arrays

        parts = {
            name: getattr(self, name).model_dump(mode="json", exclude_unset=name == "references")
            for name in ("recipe", "references", "calibration", "false_calls")
            if getattr(self, name)
        }
        if self.artefacts:
            parts["artefacts"] = [one.model_dump(mode="json") for one in self.artefacts]
        arrays = to_arrays(self.posterior)
        if self.nominal:
            parts["nominal"], shape = self.nominal.stored()
            arrays |= {_NOMINAL + name: array for name, array in shape.items()}
        return {"kind": "volume", "sigmas": list(self.sigmas), **parts}, arrays

    @staticmethod
    def load(path: Path) -> "Model":
        """Read the model at `path`.

        Raises:
            InputError: If the file is missing, damaged, or not a model of scans.
        """
        from flawlight.learn.posteriors import from_arrays, updated
        from flawlight.volumes.detectors.segmenter import blind_to_the_band

        parts, arrays = read_model(path, "volume")
        with expecting(path, "the model"):
            recipe, references = Recipe(**parts["recipe"]), References(**parts["references"])
            false_calls = FalseCalls(**parts["false_calls"]) if "false_calls" in parts else None
            calibration, checksum = Calibration(**parts["calibration"]), model_checksum(parts, arrays)
            names = [name for name in arrays if name.startswith(_NOMINAL)]
            shape = {name.removeprefix(_NOMINAL): arrays.pop(name) for name in names}
            nominal = Nominal.from_stored(parts["nominal"], shape) if shape else None
            artefacts = tuple(Artefact(**one) for one in parts.get("artefacts", ()))
            posterior, sigmas = from_arrays(arrays), tuple(map(float, parts.get("sigmas", ())))
            if "sigmas" not in parts and recipe.detector == "network" and not recipe.own_network:
                posterior = updated(posterior, lambda _: blind_to_the_band())
            return Model(
                recipe,
                posterior,
                references,
                calibration,
                false_calls,
                (),
                checksum,
                nominal,
                artefacts,
                sigmas,
            )
