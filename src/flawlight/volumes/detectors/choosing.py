"""Each detector that a recipe can name: how it is trained, and how it scores."""

from contextlib import nullcontext

import torch

from flawlight.kernels.threads import one_thread
from flawlight.learn import Posterior, Samples
from flawlight.progress import Progress
from flawlight.volumes.detectors.autoencoder import AutoencoderScorer, train_autoencoder
from flawlight.volumes.detectors.contrast import ContrastScorer
from flawlight.volumes.detectors.network import design_for, most_steps, teach
from flawlight.volumes.detectors.network_scorer import ModuleScorer, NetworkScorer
from flawlight.volumes.detectors.scorer import Scorer
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.crops import Crop

AUTOENCODER_STEPS = 600


def train(
    crops: list[Crop], recipe: Recipe, progress: Progress, is_kept: bool = False, device: str = "cpu"
) -> tuple[Recipe, Posterior]:
    """Return the recipe with its open choices filled in, and the posterior that it learns from the crops."""
    if recipe.detector == "contrast":
        return recipe, Samples(({"spread": torch.tensor([ContrastScorer.fit(crops).spread])},))
    design = None if recipe.is_autoencoder else design_for(crops)
    recipe = recipe.model_copy(update={"layers": recipe.layer_kind, "network": design})
    steps = recipe.steps or (AUTOENCODER_STEPS if recipe.is_autoencoder else most_steps(crops, is_kept))
    # A network of the user's own may be large enough to gain from torch's threads.
    with nullcontext() if recipe.own_network else one_thread():
        if recipe.is_autoencoder:
            posterior = train_autoencoder(crops, recipe, steps, progress)
        else:
            posterior = teach(crops, recipe, steps, progress, device)
    return recipe.model_copy(update={"steps": steps}), posterior


def make_scorer(posterior: Posterior, recipe: Recipe, device: str = "cpu") -> Scorer:
    """Return the scorer of a trained detector. Only the default network uses a device other than the CPU."""
    if recipe.detector == "contrast":
        return ContrastScorer(float(posterior.draws(1)[0]["spread"]))
    if recipe.own_network:
        return ModuleScorer(posterior, recipe)
    return (
        AutoencoderScorer(posterior, recipe)
        if recipe.is_autoencoder
        else NetworkScorer(posterior, recipe, device)
    )
