"""The models of the Deep SVDD study, and one run of one of them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F

from flawlight.images.edges import edge_features
from flawlight.images.nearest import fit_nearest
from flawlight.images.recipe import SvddRecipe
from flawlight.images.svdd import distances, networks_of, train_svdd
from flawlight.progress import silent
from flawlight.studies.digits import as_tensor, svdd_inputs

HEADS = {"QHDNN": "circuit", "DNN": "linear", "no circuit": "none"}
NEIGHBOURS = ("nearest pixels", "nearest edges")


@dataclass(frozen=True)
class Setting:
    """One model of the study. The defaults are the paper's best."""

    network: str = "QHDNN"
    qubits: int = 16
    depth: int = 16
    ansatz: str = "dressed"
    training_images: int = 300
    epochs: int = 10
    placement: str = "last"
    objective: str = "one-class"

    @property
    def recipe(self) -> SvddRecipe:
        """The recipe of a network. The nearest-neighbour controls have none."""
        names = "qubits", "depth", "ansatz", "epochs", "placement", "objective"
        shared = {name: getattr(self, name) for name in names}
        return SvddRecipe.model_validate({"head": HEADS[self.network], "method": "point", **shared})


def settings(quick: bool) -> dict[str, list[Setting]]:
    """Return Table 1 and each sweep. A quick study has circuits half as wide, and the ends of each range."""
    narrow, wide = (Setting(qubits=n, depth=n) for n in ((4, 8) if quick else (8, 16)))
    table = [replace(size, network=name) for size in (narrow, wide) for name in HEADS]
    depths = (6, 8) if quick else (12, 16, 20)
    sizes, epochs = ((250, 300), (8, 10)) if quick else ((250, 300, 450), (8, 10, 16))
    return {
        "table-1": table + [Setting(name, 0, 0, "", 300, 0, "", "") for name in NEIGHBOURS],
        "ansatz": [replace(wide, ansatz=name) for name in ("dressed", "real-amplitude", "bellman", "ladder")],
        "depth": [replace(wide, depth=depth) for depth in depths],
        "training_images": [replace(wide, training_images=size) for size in sizes],
        "epochs": [
            replace(one, epochs=count) for one in table if one.network != "no circuit" for count in epochs
        ],
        "placement": [replace(narrow, placement=place) for place in ("last", "features")],
        "objective": [
            replace(narrow, network=name, objective=kind)
            for name in HEADS
            for kind in ("one-class", "geometric")
        ],
    }


def scores(setting: Setting, sound: np.ndarray, test: np.ndarray, seed: int) -> np.ndarray:
    """Return the test images' anomaly scores, from a model that has learnt the sound ones."""
    if setting.network == "nearest pixels":
        ours, theirs = (F.normalize(as_tensor(images).flatten(1)) for images in (sound, test))
        return 1 - (theirs @ ours.T).amax(dim=1).numpy()
    if setting.network == "nearest edges":
        detector, _ = fit_nearest(as_tensor(sound).split(1), np.arange(len(sound)), 28, None, seed, silent)
        features = torch.cat([edge_features(chunk) for chunk in as_tensor(test).split(200)])
        return detector.banks["edges"].distances(features).numpy()
    training, others = svdd_inputs(sound, test)
    posterior = train_svdd(training, setting.recipe, seed)
    return distances(networks_of(posterior, setting.recipe, training.shape[1:]), others)[0]
