"""The search that chose Deep SVDD's settings: the same grid for each head, on held-out training images.

python benchmarks/svdd_settings.py HEAD FOLDER...
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from flawlight.images.recipe import SvddRecipe
from flawlight.images.svdd import distances, networks_of, train_svdd
from flawlight.studies.digits import Digits, load_digits, svdd_inputs

GRID = {"rate": (1e-3, 3e-3), "start_scale": (0.25, 0.5), "centre_margin": (0.1, 0.5)}
SEED = 100  # the study uses 0, 1 and 2


def auc(data: Digits, label: int, recipe: SvddRecipe) -> float:
    sound, others = svdd_inputs(data.sound(label, 300, SEED), data.test)
    networks = networks_of(train_svdd(sound, recipe, SEED + label), recipe, sound.shape[1:])
    return 100 * roc_auc_score(data.test_labels != label, distances(networks, others).mean(axis=0))


def main(head: str, *folders: str) -> None:
    sets = [data.for_tuning(1500) for data in load_digits([Path(folder) for folder in folders])]
    for values in itertools.product(*GRID.values()):
        settings = dict(zip(GRID, values, strict=True))
        recipe = SvddRecipe.model_validate({"head": head, "method": "point", **settings})
        means = {data.name: np.mean([auc(data, label, recipe) for label in data.classes]) for data in sets}
        print(head, settings, *(f"{name} {mean:.1f}" for name, mean in means.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
