"""The models of the Deep SVDD study, and one run of one of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from flawlight.circuits.gates import Operation
from flawlight.images.bank import Bank
from flawlight.images.edges import edge_features
from flawlight.images.recipe import SvddRecipe
from flawlight.images.svdd import build_svdd, distances, networks_of, train_svdd
from flawlight.nn import VariationalCircuit
from flawlight.studies.digits import as_tensor, svdd_inputs
from flawlight.studies.keeping import Run

HEADS = {"QHDNN": "circuit", "DNN": "linear", "no circuit": "none"}
CIRCUITS = ("QHDNN", "QHDNN, trained", "QHDNN, searched")
ENTANGLERS = ("cx", "cz", "crx", "rbs")
NEIGHBOURS = ("nearest pixels", "nearest edges")

_PROBES = 200  # inputs, which give a correlation to about 0.01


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
        # The best in benchmarks/svdd_settings.py: of the circuits that moved, and of its other ansätze.
        own: dict[str, Any] = {
            "QHDNN, trained": {"head_rate": 0.1, "start_angles": 0.2},
            "QHDNN, searched": {"ansatz": layer_of(self.qubits, "cz", ["ry"], reloads=False)},
        }
        head = HEADS.get(self.network, "circuit")
        return SvddRecipe.model_validate(
            {"head": head, "method": "point", **shared} | own.get(self.network, {})
        )


def layer_of(qubits: int, entangler: str, turns: Sequence[str], reloads: bool) -> tuple[Operation, ...]:
    """Return one layer from the family that the search over ansätze tries.

    Args:
        qubits: The number of wires.
        entangler: The gate between each wire and the next, in a ring.
        turns: The rotations that follow on each wire.
        reloads: Whether each wire is then turned by its feature again.
    """
    wires = range(qubits)
    ring = [(entangler, wire, (wire + 1) % qubits) for wire in wires]
    again = [("data", "ry", wire, wire) for wire in wires if reloads]
    return *ring, *((turn, wire) for turn in turns for wire in wires), *again


def settings(quick: bool) -> dict[str, list[Setting]]:
    """Return Table 1 and each sweep. A quick study has circuits half as wide, and the ends of each range."""
    narrow, wide = (Setting(qubits=n, depth=n) for n in ((4, 8) if quick else (8, 16)))
    table = [replace(size, network=name) for size in (narrow, wide) for name in HEADS]
    depths = (6, 8) if quick else (12, 16, 20)
    sizes, epochs = ((250, 300), (8, 10)) if quick else ((250, 300, 450), (8, 10, 16))
    return {
        "table-1": [replace(narrow, network=name) for name in CIRCUITS[1:]]
        + table
        + [Setting(name, 0, 0, "", 300, 0, "", "") for name in NEIGHBOURS],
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


def scores(setting: Setting, sound: np.ndarray, test: np.ndarray, seed: int) -> Run:
    """Return the test images' anomaly scores, from a model that has learnt the sound ones."""
    if setting.network == "nearest pixels":
        ours, theirs = (F.normalize(as_tensor(images).flatten(1)) for images in (sound, test))
        return {"scores": 1 - (theirs @ ours.T).amax(dim=1).numpy()}
    if setting.network == "nearest edges":
        bank = Bank(edge_features(as_tensor(sound)).half().float(), torch.arange(len(sound)))
        features = torch.cat([edge_features(chunk) for chunk in as_tensor(test).split(200)])
        return {"scores": bank.distances(features).numpy()}
    return trained_scores(setting.recipe, sound, test, seed)


def trained_scores(recipe: SvddRecipe, sound: np.ndarray, test: np.ndarray, seed: int) -> Run:
    """Return a network's `scores`, and what its circuit learnt, if it has one.

    `moved` is the root mean square of the change in the angles. `likeness` is the correlation between the
    circuit's outputs after training and before, on standard normal inputs.
    """
    training, others = svdd_inputs(sound, test)
    networks = networks_of(train_svdd(training, recipe, seed), recipe, training.shape[1:])
    run = {"scores": distances(networks, others).mean(axis=0)}
    first = build_svdd(recipe, training.shape[1:], torch.Generator().manual_seed(seed)).requires_grad_(False)
    for before, after in zip(first.modules(), networks[0].modules(), strict=True):
        if isinstance(before, VariationalCircuit) and isinstance(after, VariationalCircuit):
            x = torch.randn(_PROBES, before.in_features, generator=torch.Generator().manual_seed(0))
            start, end = ((one - one.mean(dim=0)).flatten() for one in (before(x), after(x)))
            run["moved"] = (after.angles - before.angles).square().mean().sqrt().numpy()
            run["likeness"] = F.cosine_similarity(start, end, dim=0).numpy()
    return run
