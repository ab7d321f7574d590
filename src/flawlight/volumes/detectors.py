"""Each detector that a recipe can name: how it is trained, and how it scores."""

import torch

from flawlight.learn import Posterior, Samples
from flawlight.progress import Progress
from flawlight.volumes.blocks import Block
from flawlight.volumes.contrast import ContrastScorer
from flawlight.volumes.network_scorer import NetworkScorer
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.reconstruction import AutoencoderScorer, train_autoencoder
from flawlight.volumes.scoring import Scorer
from flawlight.volumes.teaching import teach

AUTOENCODER_STEPS = 600


def train(blocks: list[Block], recipe: Recipe, progress: Progress) -> tuple[Recipe, Posterior]:
    """The posterior, and the recipe with its open choices filled in."""
    if recipe.detector == "contrast":
        return recipe, Samples(({"spread": torch.tensor([ContrastScorer.fit(blocks).spread])},))
    steps = recipe.steps or (
        AUTOENCODER_STEPS if recipe.is_autoencoder else min(1900 + 8 * len(blocks), 3600)
    )
    posterior = (train_autoencoder if recipe.is_autoencoder else teach)(blocks, recipe, steps, progress)
    return recipe.model_copy(update={"steps": steps, "layers": recipe.layer_kind}), posterior


def make_scorer(posterior: Posterior, recipe: Recipe, device: str = "cpu") -> Scorer:
    """Only the default network uses a device other than the CPU."""
    if recipe.detector == "contrast":
        return ContrastScorer(float(posterior.draws(1)[0]["spread"]))
    return (
        AutoencoderScorer(posterior, recipe)
        if recipe.is_autoencoder
        else NetworkScorer(posterior, recipe, device)
    )
