"""The first paper's Figures 7 and 8: how well a device runs one orthogonal layer."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from flawlight.backends import Backend, Shots, UnaryTask
from flawlight.circuits import orthogonal_circuit, random_angles
from flawlight.io.outputs import OutputFolder
from flawlight.io.tables import write_csv
from flawlight.progress import Progress, silent
from flawlight.studies.flawed_block import SLICE, flawed_part, slices_figure
from flawlight.studies.pages import COLOURS, write_study

SHOTS = (1000, 10_000)

_WIRES = 8
_CLEAR = 0.1  # entries smaller than this need not have the right sign


def run_study(
    out: Path,
    *,
    device: Callable[[int], Backend],
    quick: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Measure one layer's fidelity on a device, and write results.csv, the plots and a page.

    Args:
        out: The folder to write.
        device: Makes the back end for a number of shots.
        quick: Whether to use only two inputs of each kind.
        force: Whether to replace an earlier study.
        progress: Told how much is done.

    Returns:
        The page's path.
    """
    folder = OutputFolder(out, "study", ("figure-7.png", "figure-8.png", "results.csv", "report.html"), force)
    folder.check()
    backends = {(one.name, shots): one for shots in SHOTS for one in (Shots(shots), device(shots))}
    rng, (_, scan, box), count = np.random.default_rng(0), flawed_part(), 2 if quick else _WIRES
    block, angles = scan.grey[box].astype(float), random_angles(_WIRES, _WIRES, "pyramid", rng)[None]
    rows = block[SLICE].reshape(_WIRES, 2, _WIRES, 2).mean(axis=(1, 3))
    inputs = np.concatenate([rng.normal(size=(count, _WIRES)), rows[(_WIRES - count) // 2 :][:count]])
    inputs /= np.linalg.norm(inputs, axis=1, keepdims=True)
    circuit = orthogonal_circuit(_WIRES, _WIRES, "pyramid")
    plain, signed = (UnaryTask(circuit, inputs, angles, "parallel", form) for form in (False, True))
    y = signed.vectors(signed.ideal())[0]
    tables: list[pl.DataFrame] = []
    for (name, shots), backend in backends.items():
        progress("Running circuits", len(tables), len(backends))
        backend.expect(2 * len(inputs), 2)
        shares = backend.run(plain)
        sizes, found = plain.vectors(shares)[0], signed.vectors(backend.run(signed))[0]
        columns = {
            "inputs": np.repeat(["random", "slice"], count),
            "input": np.tile(np.arange(count), 2),
            "backend": name,
            "shots": shots,
            "fidelity": (sizes * abs(y)).sum(axis=1) ** 2,
            "noise_floor": abs(y).sum(axis=1) ** 2 / _WIRES,
            "kept": plain.kept(shares)[0],
            "signed_fidelity": (found * y).sum(axis=1) ** 2,
            "wrong_signs": ((found * y <= 0) & (abs(y) > _CLEAR)).sum(axis=1),
        }
        tables.append(pl.DataFrame(columns))
    table = pl.concat(tables)
    means = table.group_by("inputs", "backend", "shots", maintain_order=True).agg(
        pl.col("fidelity", "noise_floor", "kept", "signed_fidelity").mean(), pl.col("wrong_signs").sum()
    )
    with folder.writing() as staging:
        write_csv(staging / "results.csv", table, float_precision=5)
        figures = {"figure-7": slices_figure(block), "figure-8": _figure(table)}
        write_study(
            staging,
            "fidelity.html",
            figures,
            title="Fidelity of an orthogonal layer",
            rows=means.sort("inputs", maintain_order=True).to_dicts(),
            count=count,
            slice=SLICE,
            quick=quick,
        )
    return out / "report.html"


def _figure(table: pl.DataFrame) -> Figure:
    figure = Figure((11, 6), layout="constrained")
    panels = figure.subplots(2, 2, width_ratios=(2, 1))
    for (each, mean), ((inputs,), group) in zip(
        panels, table.group_by("inputs", maintain_order=True), strict=True
    ):
        for index, ((name, shots), line) in enumerate(
            group.group_by("backend", "shots", maintain_order=True)
        ):
            label = f"{name}, {shots:,} shots"
            each.plot(line["input"], line["fidelity"], "o-", color=COLOURS[index], label=label)
            mean.errorbar(
                label.replace(", ", "\n"),
                line["fidelity"].mean(),
                line["fidelity"].std(),
                fmt="o",
                color=COLOURS[index],
            )
        each.plot(line["input"], line["noise_floor"], "x--", color="#777777", label="pure noise")
        each.set(title=f"{inputs} inputs", xlabel="input", ylabel="fidelity", xticks=line["input"].to_list())
        mean.set(title="mean and standard deviation")
        mean.tick_params(axis="x", labelsize=8)
    figure.legend(*each.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure
