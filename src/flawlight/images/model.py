"""A fitted image detector, and its file."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from flawlight.errors import InputError
from flawlight.images.album import Album
from flawlight.images.backbone import Backbone, OwnBackbone
from flawlight.images.conditions import Conditions
from flawlight.images.heat import filled
from flawlight.images.nearest import Nearest
from flawlight.images.reading import Reading
from flawlight.images.recipe import ImageRecipe
from flawlight.images.sphere import Sphere
from flawlight.images.tones import Tones
from flawlight.images.trials import Trials
from flawlight.io.failures import expecting
from flawlight.io.modelfile import read_model, write_model
from flawlight.io.photos.sets import Item
from flawlight.stats.conformal import Conformal, supported_rate

_FAINT = "It is badly lit, or shows no part: it has far less contrast than any sound image."


@dataclass(frozen=True)
class ImageModel:
    """Everything that was learnt from the sound images.

    Attributes:
        recipe: The choices that it was fitted with.
        tones: The sound images' range of brightness.
        detector: Scores an image once that is scaled.
        rule: The sound images' own scores, which give the threshold and p-values.
        images: How many sound images it was fitted on.
        album: Small pictures of them, if the detector can tell which is nearest to an image.
        conditions: The sound images' light and focus. A model from release 0.3 has none.
        trials: What implanted spots scored, if the detector makes heat maps.
    """

    recipe: ImageRecipe
    tones: Tones
    detector: Nearest | Sphere
    rule: Conformal
    images: int
    album: Album = field(default_factory=Album)
    conditions: Conditions | None = None
    trials: Trials | None = None

    def read(self, item: Item) -> Reading:
        """Read and score one image.

        Raises:
            InputError: If it cannot be read, or its values are on another scale than the sound images'.
        """
        photo = item.read()
        image, overshoot = self.tones.apply(photo, item.name)
        found = self.read_scaled(image, overshoot)
        if not np.isfinite(found.score):
            raise InputError(f"{item.name}: its score is not a number")
        faintness = self.tones.faintness(photo)
        doubt = (self.conditions.doubt(photo) if self.conditions else "") or _FAINT * bool(faintness)
        return self.lit(replace(found, doubt=doubt, checksum=photo.checksum), overshoot, faintness)

    def read_scaled(self, image: Tensor, overshoot: float = 0) -> Reading:
        """Return the detector's own reading of an `image` and its `overshoot`, from `Tones.apply`."""
        if isinstance(self.detector, Nearest):
            found = self.detector.read(image, self.rule.threshold - overshoot)
        else:
            found = self.detector.read(image)
        shape = image.shape[2], image.shape[3]
        heat = filled(found, self.rule.threshold) if np.isfinite(found.score) else None
        return replace(found, heat=heat, patches=found.heat, shape=shape)

    def at_rate(self, false_alarms: float | None) -> "ImageModel":
        """Return the model with its threshold set for another share of `false_alarms`, if one is given.

        Raises:
            InputError: If that is no share, or the sound images were too few for it.
        """
        if false_alarms is None:
            return self
        if not 0 < false_alarms < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, not {false_alarms}")
        return replace(
            self, rule=Conformal(self.rule.sound, supported_rate(false_alarms, len(self.rule.sound)))
        )

    def lit(self, found: Reading, overshoot: float, faintness: float) -> Reading:
        """Return a reading with what the image's brightness adds. A faint image scores above every sound one.

        Args:
            found: The detector's reading.
            overshoot: From `Tones.apply`.
            faintness: From `Tones.faintness`.
        """
        score = found.score + overshoot
        if faintness:
            return replace(found, score=max(score, float(self.rule.sound.max())) + faintness, whole=True)
        return replace(found, score=score)

    def save(self, path: Path, force: bool) -> None:
        """Write the model as one safetensors file. The backbone is named in it, and not stored.

        Raises:
            InputError: If the file exists, unless it is a model and `force` is set.
        """
        description = {
            "kind": "image",
            "recipe": self.recipe.stored(),
            "tones": self.tones.model_dump(),
            "false_alarms": self.rule.rate,
            "images": self.images,
            "backbone_fingerprint": self.detector.backbone and self.detector.backbone.fingerprint,
            "album": self.album.names,
            "conditions": self.conditions and self.conditions.model_dump(),
        }
        arrays = self.detector.arrays() | self.album.arrays() | {"sound_scores": self.rule.sound}
        arrays |= {f"trial_{name}": one for name, one in vars(self.trials).items()} if self.trials else {}
        write_model(path, description, arrays, force)

    @staticmethod
    def load(path: Path, backbone: str | nn.Module | None = None, device: str = "cpu") -> "ImageModel":
        """Read a model, and its backbone.

        Args:
            path: The model's file.
            backbone: Where the pretrained model is now, if it has moved, or the user's own module.
            device: Where the backbone and the search for neighbours run.

        Raises:
            InputError: If the file is not a whole image model, or the backbone is not the one that it names.
        """
        parts, arrays = read_model(path, "image")
        with expecting(path, "the model"):
            recipe = ImageRecipe(**parts["recipe"] | ({} if backbone is None else {"backbone": backbone}))
            tones = Tones(**parts["tones"])
            rule = Conformal(arrays.pop("sound_scores"), parts["false_alarms"])
            album = Album.restore(parts.get("album", []), arrays)
            conditions = Conditions(**parts["conditions"]) if parts.get("conditions") else None
            tried = [arrays.pop(name) for name in ("trial_widths", "trial_scores") if name in arrays]
            features = backbone_for(recipe, tones, device)
            if features and features.fingerprint != parts["backbone_fingerprint"]:
                raise InputError(
                    f"{recipe.backbone}: is not the backbone that {path} was fitted with; give that one, as "
                    "--backbone or in Python, or fit the model again"
                )
            detector = (
                Sphere.restore(arrays, features, recipe)
                if recipe.is_svdd
                else Nearest.restore(arrays, features)
            )
            return ImageModel(
                recipe,
                tones,
                detector,
                rule,
                parts["images"],
                album,
                conditions,
                Trials(*tried) if tried else None,
            )


def backbone_for(recipe: ImageRecipe, tones: Tones, device: str) -> Backbone | None:
    """Return the recipe's backbone on a device, if it uses one, at a size that suits the sound images."""
    size = recipe.size or int(np.clip(4 * tones.side, 56, 448))
    if not recipe.is_pretrained:
        return None
    if "backbone" in recipe.modules:
        return OwnBackbone(recipe.modules["backbone"], size, device)
    if recipe.backbone == "own" and not Path(recipe.backbone).is_dir():
        raise InputError(
            "the model has a backbone of your own, which its file does not hold; load it in Python, with "
            "ImageDetector.load(path, backbone=module)"
        )
    return Backbone(recipe.backbone, size, device)
