"""Each detector that a recipe can name: how it is trained, and how it scores."""

import torch

from flawlight.learn import Posterior, Samples
from flawlight.progress import Progress
from flawlight.volumes.blocks import Block
from flawlight.volumes.contrast import ContrastScorer
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.scoring import NetworkScorer, Scorer
from flawlight.volumes.teaching import teach


def train(blocks: list[Block], recipe: Recipe, progress: Progress) -> tuple[Recipe, Posterior]:
    """The posterior, and the recipe with its open choices filled in."""
    if recipe.detector == "contrast":
        return recipe, Samples(({"spread": torch.tensor([ContrastScorer.fit(blocks).spread])},))
    steps = recipe.steps or min(1800 + 4 * len(blocks), 4000)
    posterior = teach(blocks, recipe.layers, recipe.method, steps, recipe.seed, progress)
    return recipe.model_copy(update={"steps": steps}), posterior


def make_scorer(posterior: Posterior, recipe: Recipe) -> Scorer:
    if recipe.detector == "contrast":
        return ContrastScorer(float(posterior.draws(1)[0]["spread"]))
    return NetworkScorer(posterior, recipe)
