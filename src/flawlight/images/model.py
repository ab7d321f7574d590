"""A fitted image detector, and its file."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flawlight.errors import InputError
from flawlight.images.backbone import Backbone
from flawlight.images.nearest import Nearest
from flawlight.images.reading import Reading
from flawlight.images.recipe import ImageRecipe
from flawlight.images.sphere import Sphere
from flawlight.images.tones import Tones
from flawlight.io.failures import expecting
from flawlight.io.modelfile import read_model, write_model
from flawlight.io.photos.sets import Item
from flawlight.stats.conformal import Conformal


@dataclass(frozen=True)
class ImageModel:
    recipe: ImageRecipe
    tones: Tones
    detector: Nearest | Sphere
    rule: Conformal
    images: int
    """How many sound images it was fitted on."""

    def read(self, item: Item) -> Reading:
        photo = item.read()
        image, overshoot = self.tones.apply(photo, item.name)
        found = self.detector.read(image)
        if not np.isfinite(found.score):
            raise InputError(f"{item.name}: its score is not a number")
        return self.lit(found, overshoot, self.tones.faintness(photo))

    def lit(self, found: Reading, overshoot: float, faintness: float) -> Reading:
        """With what the image's brightness adds. A faint image scores above every sound one."""
        score = found.score + overshoot
        if faintness:
            return replace(found, score=max(score, float(self.rule.sound.max())) + faintness, whole=True)
        return replace(found, score=score)

    def save(self, path: Path, force: bool) -> None:
        description = {
            "kind": "image",
            "recipe": self.recipe.stored(),
            "tones": self.tones.model_dump(),
            "false_alarms": self.rule.rate,
            "images": self.images,
            "backbone_fingerprint": self.detector.backbone and self.detector.backbone.fingerprint,
        }
        write_model(path, description, self.detector.arrays() | {"sound_scores": self.rule.sound}, force)

    @staticmethod
    def load(path: Path, backbone: str | None = None) -> "ImageModel":
        parts, arrays = read_model(path, "image")
        with expecting(path, "the model"):
            recipe = ImageRecipe(**parts["recipe"] | ({"backbone": backbone} if backbone else {}))
            tones, rule = (
                Tones(**parts["tones"]),
                Conformal(arrays.pop("sound_scores"), parts["false_alarms"]),
            )
            features = backbone_for(recipe, tones)
            if features and features.fingerprint != parts["backbone_fingerprint"]:
                raise InputError(f"{recipe.backbone}: is not the backbone that {path} was fitted with")
            detector = (
                Sphere.restore(arrays, features, recipe)
                if recipe.is_svdd
                else Nearest.restore(arrays, features)
            )
            return ImageModel(recipe, tones, detector, rule, parts["images"])


def backbone_for(recipe: ImageRecipe, tones: Tones) -> Backbone | None:
    size = recipe.size or int(np.clip(4 * tones.side, 56, 448))
    return Backbone(recipe.backbone, size) if recipe.is_pretrained else None
