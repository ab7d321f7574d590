"""The first paper's Figure 9: the error that a device leaves in a trained autoencoder."""

import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from flawlight.arrays.blocks import BLOCK
from flawlight.arrays.boxes import tiles
from flawlight.arrays.morphology import dilated
from flawlight.backends import Backend
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.learn.posteriors import from_arrays, to_arrays
from flawlight.nn.running import Binding
from flawlight.progress import Progress, silent
from flawlight.stats.conformal import Conformal
from flawlight.studies.flawed_block import SLICE, flawed_part, slices_figure
from flawlight.studies.keeping import kept, runs_folder
from flawlight.studies.pages import COLOURS, write_study
from flawlight.volumes.detectors.autoencoder import (
    AutoencoderScorer,
    ReconstructionObjective,
    smoothed_blocks,
)
from flawlight.volumes.detectors.choosing import train
from flawlight.volumes.recipe import Recipe
from flawlight.volumes.training.crops import cut_crops

_ORDERS = 10  # random choices of which circuits count as run on the device
_PANELS = {
    "mse_layer": "(a) the layer",
    "mse_block": "(b) the convolution block",
    "mse_autoencoder": "(c) the autoencoder",
}


def run_study(
    out: Path, *, backend: Backend, quick: bool = False, force: bool = False, progress: Progress = silent
) -> Path:
    """Run more and more of an autoencoder's circuits on a device, and write the errors and a page.

    Args:
        out: The folder to write.
        backend: The device.
        quick: Whether to train only briefly, and run fewer circuits.
        force: Whether to replace an earlier study.
        progress: Told how much is done.

    Returns:
        The page's path.
    """
    folder = OutputFolder(out, "study", ("figure-7.png", "figure-9.png", "results.csv", "report.html"), force)
    folder.check()
    (part, scan, box), rng = flawed_part(), np.random.default_rng(0)
    recipe, flawed = (
        Recipe(detector="3d-qcnn", method="point", steps=24 if quick else None),
        dilated(part.mask > 0, 2),
    )
    weights = kept(
        runs_folder(out, quick) / "autoencoder.npz",
        lambda: to_arrays(train(cut_crops(scan, flawed, 100, rng), recipe, progress)[1]),
    )
    (model,) = AutoencoderScorer(from_arrays(weights), recipe).objectives
    sound = [one for one in tiles(flawed.shape, BLOCK) if scan.part[one].any() and not flawed[one].any()]
    block, *others = (torch.from_numpy(scan[one].residual())[None, None] for one in (box, *sound))
    threshold = Conformal(np.array([_score(model, one)[0] for one in others]), 0.05).threshold

    stage = model.network.encoder[0]  # type: ignore[index]
    grey = F.pad(2 * (block / model.unit).clamp(-2, 5), (0, 1) * 3, mode="replicate")
    patches = grey[0, 0].unfold(0, 2, 1).unfold(1, 2, 1).unfold(2, 2, 1).flatten(3)  # stride 1
    exact, rows = patches @ stage.conv.weight.flatten(1).T, slice(6, 8) if quick else slice(BLOCK)
    progress("Running circuits", 0, 1)
    start, binding, device = time.perf_counter(), Binding(backend), exact.clone()
    device[SLICE, rows] = binding.orthogonal(
        stage.conv.circuit, stage.conv.angles, patches[SLICE, rows], exact[SLICE, rows]
    )
    seconds = time.perf_counter() - start
    table = _mixtures(model, block, exact, device, threshold, np.random.default_rng(0))
    with folder.writing() as staging:
        write_csv(staging / "results.csv", table)
        write_study(
            staging,
            "hardware_fraction.html",
            {"figure-7": slices_figure(scan.grey[box]), "figure-9": _figure(table, threshold)},
            title="A device inside the autoencoder",
            rows=table.to_dicts(),
            account=binding.account(),
            seconds=seconds,
            threshold=threshold,
            slice=SLICE,
            orders=_ORDERS,
            quick=quick,
        )
    return out / "report.html"


def _score(model: ReconstructionObjective, block: Tensor) -> tuple[float, Tensor]:
    """The peak score, and the reconstruction error."""
    error, log_scale, _ = model.errors(block)
    return float((smoothed_blocks(error).abs() / log_scale.exp()).max()), error


def _mixtures(
    model: ReconstructionObjective,
    block: Tensor,
    exact: Tensor,
    device: Tensor,
    threshold: float,
    rng: np.random.Generator,
) -> pl.DataFrame:
    stage = model.network.encoder[0]  # type: ignore[index]
    ran, gain = (device != exact).any(dim=-1).nonzero(), stage.log_gain.exp().flatten()
    true_score, true_error = _score(model, block)
    rows = []
    for order in (rng.permutation(len(ran)) for _ in range(_ORDERS)):
        for fraction in np.linspace(0, 1, 9):
            chosen, mixed = tuple(ran[order[: round(fraction * len(ran))]].T), exact.clone()
            mixed[chosen] = device[chosen]
            change = (mixed - exact) * gain
            strided = change[::2, ::2, ::2].movedim(-1, 0)
            with stage.register_forward_hook(lambda _, __, output, add=strided: output + add):
                score, error = _score(model, block)
            squares = (mixed - exact)[SLICE].square(), change.square(), (error - true_error).square()
            called = {"score": score, "calls_changed": float((score > threshold) != (true_score > threshold))}
            rows.append(
                {"fraction": fraction, "circuits": len(chosen[0])}
                | {name: float(one.mean()) for name, one in zip(_PANELS, squares, strict=True)}
                | called
            )
    return pl.DataFrame(rows).group_by("fraction", "circuits", maintain_order=True).mean()


def _figure(table: pl.DataFrame, threshold: float) -> Figure:
    figure = Figure((12, 3), layout="constrained")
    for axes, (column, title) in zip(
        figure.subplots(1, 4), (_PANELS | {"score": "(d) the block's score"}).items(), strict=True
    ):
        axes.plot(100 * table["fraction"], table[column], "o-", color=COLOURS[0])
        axes.set(
            title=title,
            xlabel="circuits on the device (%)",
            ylabel=None if column == "score" else "mean squared error",
        )
        axes.ticklabel_format(axis="y", scilimits=(-2, 3))
    axes.axhline(threshold, color=COLOURS[1], label="called above this")
    axes.set_ylim(0, 1.2 * max(threshold, table["score"].to_numpy().max()))
    axes.legend(frameon=False)
    return figure
