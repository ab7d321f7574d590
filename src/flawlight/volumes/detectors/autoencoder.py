"""Anomaly detection by reconstruction: the paper's autoencoders, their training and their two scores."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from flawlight.arrays.blocks import BLOCK, whole_blocks
from flawlight.arrays.boxes import Box, sides
from flawlight.arrays.filters import padded
from flawlight.learn import Posterior, Schedule, frozen_copies, learn
from flawlight.nn.autoencoders import convolutional, feed_forward
from flawlight.nn.layers import Layers
from flawlight.progress import Progress
from flawlight.volumes.recipe import NetworkDesign, Recipe
from flawlight.volumes.training.crops import IGNORED, Crop

_BATCH = 32
_SMOOTHING = 0.7  # voxels
_EVEN_ODDS = 4.0  # the smoothed error over its learnt scale, where the probability is a half


class ReconstructionObjective(nn.Module):
    """Computes the negative log-likelihood per voxel, under two Gaussian models.

    The reconstruction has one variance everywhere, so it minimises the paper's squared error. The
    scale output then learns how large the smoothed residual is at each voxel.
    """

    unit: Tensor
    """The contrast between air and material, in units of the noise."""

    def __init__(self, recipe: Recipe, generator: torch.Generator, unit: float = 1.0) -> None:
        super().__init__()
        build = feed_forward if recipe.detector in ("fnn", "qfnn") else convolutional
        self.network = build(Layers(recipe.layer_kind, generator), recipe.variational)
        self.register_buffer("unit", torch.tensor([unit]))

    def forward(self, residual: Tensor, weight: Tensor, generator: torch.Generator) -> Tensor:
        """Return the loss for a batch of blocks, in which each voxel counts by its `weight`."""
        error, log_scale, latent_kl = self.errors(residual, generator)
        variance = (weight * error.square()).sum() / weight.sum().clamp(min=1)
        scale_loss = (smoothed_blocks(error.detach()) * (-log_scale).exp()).square() / 2 + log_scale
        # Half the log of the mean squared error is the likelihood at the best variance.
        error_loss = weight.mean() * (variance + 1e-8).log() / 2
        return error_loss + (weight * scale_loss).mean() + latent_kl.mean() / BLOCK**3

    def errors(
        self, residual: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the reconstruction error, its log scale and the latent KL. Air is -1 and material is 0."""
        grey = (residual / self.unit).clamp(-2, 5)
        mean, log_scale, latent_kl = self.network(2 * grey, generator)
        return grey - mean / 2, log_scale.clamp(-6, 6) - 3, latent_kl


def smoothed_blocks(blocks: Tensor) -> Tensor:
    """Smooth each block with a Gaussian, and subtract its mean along z to remove rings and streaks."""
    offsets = torch.arange(BLOCK) - torch.arange(BLOCK)[:, None]
    kernel = F.normalize((-((offsets / _SMOOTHING) ** 2) / 2).exp(), p=1).to(blocks)
    planes = kernel @ blocks @ kernel.T
    return ((kernel - 1 / BLOCK) @ planes.flatten(-2)).reshape(blocks.shape)


def train_autoencoder(crops: list[Crop], recipe: Recipe, steps: int, progress: Progress) -> Posterior:
    """Train an autoencoder to reconstruct blocks cut from the crops, and return its posterior.

    Args:
        crops: The sound material.
        recipe: Which autoencoder, and how it is learnt.
        steps: The number of training steps.
        progress: Told how many are done.
    """
    unit = float(np.median([crop.contrast or 20.0 for crop in crops]))
    latent_noise = torch.Generator().manual_seed(recipe.seed)

    def batches(rng: np.random.Generator) -> tuple:
        blocks = [_crop(crops[index], rng) for index in rng.integers(len(crops), size=_BATCH)]
        residual, weight = (np.stack(arrays)[:, None] for arrays in zip(*blocks, strict=True))
        return torch.from_numpy(residual).float(), torch.from_numpy(weight).float(), latent_noise

    # Crops overlap, so only about half of each one's voxels are new.
    voxels = min(sum(crop.zones.size for crop in crops) / 2, steps * _BATCH * BLOCK**3)
    rate = 1e-3 if recipe.detector in ("fnn", "qfnn") else 1.5e-2
    schedule = Schedule(steps, voxels, rate, samples=recipe.draws, sparsity=1e-3)
    return learn(
        lambda generator: ReconstructionObjective(recipe, generator, unit),
        batches,
        recipe.method,
        schedule,
        recipe.seed,
        progress,
    )


def _crop(source: Crop, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cut a random block from a crop and flip it at random. Return its residual and its voxels' weights."""
    start = rng.integers(np.maximum(np.array(source.zones.shape) - BLOCK, 0) + 1)
    crop = source[tuple(map(slice, start, start + BLOCK))]
    flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
    return np.flip(padded(crop.residual, BLOCK), flips), np.flip(padded(crop.zones, BLOCK) < IGNORED, flips)


class AutoencoderScorer:
    """Scores a scan by how badly the draws of a trained autoencoder reconstruct it."""

    stride = BLOCK
    design = NetworkDesign()

    def __init__(self, posterior: Posterior, recipe: Recipe) -> None:
        objective = ReconstructionObjective(recipe, torch.Generator())
        self.objectives = frozen_copies(objective, posterior.draws(recipe.draws, recipe.seed))
        self.networks = [draw.network for draw in self.objectives]
        self.name, self.by_error = recipe.detector, recipe.score == "error"

    def maps(
        self, residual: np.ndarray, floor: np.ndarray, part: np.ndarray, inner: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and standard deviation of the draws' probabilities in `inner`."""
        draws = self.draws(whole_blocks(residual, inner))[:, *map(slice, sides(inner))]
        return draws.mean(axis=0), draws.std(axis=0)

    def draws(self, residual: np.ndarray, floor: np.ndarray | None = None) -> np.ndarray:
        """Return each draw's probabilities, from its smoothed error over its learnt scale."""
        blocks, grid = _split(residual)
        maps = []
        for draw in self.objectives:
            error, log_scale, _ = draw.errors(blocks)
            logits = smoothed_blocks(error).abs_() / log_scale.exp_() - _EVEN_ODDS
            whole = logits.sigmoid_().reshape(*grid, BLOCK, BLOCK, BLOCK).permute(0, 3, 1, 4, 2, 5)
            maps.append(whole.reshape(*(BLOCK * n for n in grid))[tuple(map(slice, residual.shape))].numpy())
        return np.stack(maps)

    def block_errors(self, residual: np.ndarray) -> np.ndarray:
        """Return the paper's block score: the log mean squared error of the draws' average reconstruction."""
        blocks, grid = _split(residual)
        error = sum(draw.errors(blocks)[0] for draw in self.objectives) / len(self.objectives)
        return (torch.as_tensor(error).square().flatten(1).mean(dim=1) + 1e-12).log().reshape(grid).numpy()


def _split(residual: np.ndarray) -> tuple[Tensor, tuple[int, ...]]:
    """Return the residual as a batch of blocks, and the number of blocks along each axis."""
    whole = torch.from_numpy(padded(residual.astype(np.float32), BLOCK))
    blocks = whole.unfold(0, BLOCK, BLOCK).unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK)
    return blocks.reshape(-1, 1, BLOCK, BLOCK, BLOCK), tuple(blocks.shape[:3])
