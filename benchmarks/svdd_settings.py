"""The searches that chose Deep SVDD's settings, on held-out training images. Each head gets 16 trials.

python benchmarks/svdd_settings.py HEAD FOLDER...

HEAD is circuit, linear or none. With the word ansatz in its place, it tries 16 other circuits.
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from flawlight.images.recipe import SvddRecipe
from flawlight.studies.digits import Digits, load_digits
from flawlight.studies.svdd_runs import ENTANGLERS, layer_of, trained_scores

HEAD_RATES = (1e-3, 1e-2, 3e-2, 1e-1)
GRIDS = {
    "circuit": {"head_rate": HEAD_RATES, "start_angles": (0.01, 0.2), "start_scale": (0.25, 0.5)},
    "linear": {"head_rate": HEAD_RATES, "rate": (1e-3, 3e-3), "start_scale": (0.25, 0.5)},
    "none": {"rate": (3e-4, 1e-3, 3e-3, 1e-2), "start_scale": (0.25, 0.5), "centre_margin": (0.3, 0.5)},
}
SEED = 100  # the study's are below this


def ansatz_trials() -> Iterator[tuple[str, dict]]:
    for values in itertools.product(ENTANGLERS, (("ry",), ("rz", "ry", "rx")), (False, True)):
        yield str(values), {"ansatz": layer_of(8, *values), "depth": 2 if values[2] else 8}


def trials(head: str) -> Iterator[tuple[str, dict]]:
    for values in itertools.product(*GRIDS[head].values()):
        settings = dict(zip(GRIDS[head], values, strict=True))
        yield str(settings), {"head": head, **settings}


def figures(data: Digits, label: int, recipe: SvddRecipe) -> list[float]:
    run = trained_scores(recipe, data.sound(label, 300, SEED), data.test, SEED + label)
    auc = 100 * roc_auc_score(data.test_labels != label, run["scores"])
    return [auc, run.get("moved", np.nan), run.get("likeness", np.nan)]


def main(head: str, *folders: str) -> None:
    sets = [data.for_tuning(1500) for data in load_digits([Path(folder) for folder in folders])]
    print(f"| Trial | {' | '.join(data.name for data in sets)} | Mean | Angles moved | Likeness |")
    for name, settings in ansatz_trials() if head == "ansatz" else trials(head):
        recipe = SvddRecipe.model_validate({"method": "point", **settings})
        found = np.array([[figures(data, label, recipe) for label in data.classes] for data in sets])
        means = *found[..., 0].mean(axis=1), *found.mean(axis=(0, 1))
        print(f"| {name} | {' | '.join(f'{one:.2f}' for one in means)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
