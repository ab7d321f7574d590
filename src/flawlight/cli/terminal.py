"""Progress bars and summaries."""

import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rich.progress
from rich.console import Console

from flawlight.progress import Progress
from flawlight.wording import count

_EXIT_CODES = {"error": 2, "reject": 3, "review": 4}  # for several scans, the first of these that applies
_SHOWN: list[rich.progress.Progress] = []

LISTENERS: list[Progress] = []
"""Those that are told of all progress, with or without a terminal."""


def tell_listeners(stage: str, done: int, total: int) -> None:
    """Tell the `LISTENERS` that so much of a `stage` is `done`. A `total` of 0 has no end that is known."""
    for listener in LISTENERS:
        listener(stage, done, total)


def exit_code(verdicts: Collection[str | None]) -> int:
    """Return the code for some results' verdicts, among which "error" stands for one that has none."""
    return next((code for name, code in _EXIT_CODES.items() if name in verdicts), 0)


def printable(text: object) -> str:
    """Return text as one line, with any control character in it spelt out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def print_error(message: object) -> None:
    """Print a `message` as one line on the standard error."""
    print(f"error: {printable(message)}", file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print each of Python's warnings in the block as one line, without the place in the code."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"Warning: {printable(message)}", file=sys.stderr)
        yield


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Give a callback that shows a bar for each stage. A log gets no bars, only a terminal does."""
    console = Console(stderr=True)
    tasks: dict[str, rich.progress.TaskID] = {}
    with rich.progress.Progress(console=console, transient=True, disable=not console.is_terminal) as bars:

        def show(stage: str, done: int, total: int) -> None:
            tell_listeners(stage, done, total)
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        _SHOWN.append(bars)
        try:
            yield show
        finally:
            _SHOWN.pop()


@contextmanager
def bars_paused() -> Iterator[None]:
    """Hide the progress bars for a block, so that they do not draw over a question."""
    for bars in _SHOWN:
        bars.stop()
    yield
    for bars in _SHOWN:
        bars.start()


def print_summary(summary: dict[str, Any], report: Path) -> None:
    """Print an inspection's figures, warnings and verdict from its `summary`, and the `report`'s path."""
    kinds = ", ".join(f"{kind} {number:,}" for kind, number in summary["kinds"].items())
    print(
        f"{printable(summary['scan'])}: "
        f"{count(summary['defects'], 'defect' if summary['data'] == 'ct' else 'indication')}"
        + (f" ({kinds})" if kinds else "")
    )
    metric = summary["unit"] == "mm"
    if summary["data"] == "ct":
        from flawlight.report.document import key_figures

        print(*(f"{name}: {value}." for name, value in key_figures(summary)[1:]))
    if summary["designed_cavities"]:
        print(f"Cavities left out because every reference scan has them: {len(summary['designed_cavities'])}")
    if summary.get("artefacts"):
        print(f"Calls left out because inspectors dismissed others like them: {len(summary['artefacts'])}")
    if not metric:
        print("The voxel size is unknown, so lengths are in voxels. Give --voxel-size for millimetres.")
    if (pruned := summary["model"]["pruned_share"]) is not None:
        what = "weights" if summary["model"]["layers"] == "plain" else "gates"
        print(f"The Laplace prior pruned {pruned:.1%} of the {what}.")
    print_backend(summary["backend"], "call")
    if summary["revision"] > 1:
        print(
            f"Revision {summary['revision']}, with {count(len(summary['decisions']), 'decision')} in force."
        )
    for part in summary["parts"] if len(summary["parts"]) > 1 else ():
        place = "Part {part}, at x {x:.4g}, y {y:.4g}, z {z:.4g}".format(**part)
        figures = "not inspected"
        if part["porosity_percent"] is not None:
            figures = f"{count(part['defects'], 'defect')}, porosity {part['porosity_percent']:.3g} %"
        print(f"{place}: {', '.join(filter(None, (figures, part['verdict'])))}")
    for warning in (one for one in summary["warnings"] if one not in summary["reasons"]):
        print(f"Warning: {printable(warning)}")
    if summary["verdict"]:
        print(
            f"Verdict: {summary['verdict']}",
            *map(printable, summary["reasons"] + summary["notes"]),
            sep="\n  ",
        )
    print(f"Report: {printable(report)}")


def print_backend(account: dict[str, Any] | None, noun: str) -> None:
    """Print the `account` of what ran on a back end, if anything did. `noun` is what it ran for."""
    if account:
        shots = f" with {count(account['shots'], 'shot')} each" if account["shots"] else ""
        print(
            f"On {account['name']}: {account['circuits']:,} of {count(account['of_circuits'], 'circuit')}"
            f"{shots}, for {count(account['around'], noun)}, in the layers "
            f"{', '.join(account['layers'])}. The rest were exact. "
            f"That changed {count(account['changed'], 'call')}."
        )


def print_block_score(score: dict[str, Any]) -> None:
    """Print the main figures for blocks that `evaluate` gave."""
    names = {
        "precision": "precision",
        "recall": "recall",
        "f1": "F1",
        "ece": "ECE",
        "sda": "voxels in the smallest found",
        "luda": "in the largest missed",
    }
    figures = (f"{name} {score[key]:.3g}" for key, name in names.items() if score[key] is not None)
    print(f"In {count(score['count'], 'block')} of 16 voxels a side: {', '.join(figures)}")


def print_defect_score(score: dict[str, Any]) -> None:
    """Print the figures for single defects that `evaluate` gave."""
    print(
        f"Found {score['found']:,} of {count(score['wanted'], 'labelled defect')} "
        + (f"of {score['min_voxels']} voxels or more " if score["min_voxels"] > 1 else "")
        + f"with {count(score['false'], 'false call')}: "
        + f"F1 {score['f1']:.3f}, volume ratio {score['volume_ratio']:.2f}"
    )
