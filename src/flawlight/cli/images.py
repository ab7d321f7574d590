"""The commands that take photographs."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from flawlight.cli import backends, options
from flawlight.cli.terminal import exit_code, print_backend, printable, progress_bars
from flawlight.errors import InputError, OutputExistsError
from flawlight.wording import count

if TYPE_CHECKING:
    from flawlight.api.scores import ImageScores
    from flawlight.io.outputs import OutputFolder

app = typer.Typer(no_args_is_help=True, help="Find the flawed items in photographs.")

_SOURCES = "A folder of PNG, JPEG, TIFF or BMP files, a data set in the MVTec AD layout, an IDX file or .npy."

Label = Annotated[int | None, Option(metavar="N", help="The sound class of an IDX data set.")]
Backbone = Annotated[
    str | None,
    Option(metavar="NAME", help="A DINOv2 model's folder or hub name (default facebook/dinov2-small)."),
]
Device = Annotated[str, Option(metavar="NAME", help="Where the backbone runs: cpu, cuda or auto.")]

_WATCHING = "As images arrive"


def _svdd(metavar: str, text: str, most: int | None = None) -> Any:
    return Option(metavar=metavar, help=text, max=most, rich_help_panel="Deep SVDD")


@app.command()
def fit(
    folders: Annotated[
        list[Path], Argument(help=f"Sound images, and any folders of reviewed scores. {_SOURCES}")
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file, such as model.safetensors.")],
    false_alarms: Annotated[
        str | None,
        Option(metavar="RATE", help="The share of sound images to flag, as 1% or 0.01 (default 5%)."),
    ] = None,
    detector: Annotated[
        str | None,
        Option(metavar="NAME", help="The detector: nearest (default), edges, svdd or pretrained-svdd."),
    ] = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="The side at which images are seen (default up to 448).")
    ] = None,
    backbone: Backbone = None,
    device: Device = "cpu",
    label: Label = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The seed for every random choice (default 0).")
    ] = None,
    force: options.Force = False,
    head: Annotated[
        str | None, _svdd("NAME", "The last layer: circuit (default), linear, orthogonal or none.")
    ] = None,
    ansatz: Annotated[
        str | None,
        _svdd("NAME", "The circuit's gates: dressed (default), real-amplitude, bellman or ladder."),
    ] = None,
    qubits: Annotated[int | None, _svdd("N", "The head's width (default 8).")] = None,
    depth: Annotated[
        int | None, _svdd("N", "The circuit's layers (default: as many as qubits).", 1000)
    ] = None,
    placement: Annotated[
        str | None, _svdd("NAME", "Where the head goes: last (default), or features.")
    ] = None,
    objective: Annotated[
        str | None, _svdd("NAME", "What is learnt: one-class (default), soft-boundary or geometric.")
    ] = None,
    method: Annotated[str | None, _svdd("NAME", options.METHODS)] = None,
    epochs: Annotated[int | None, _svdd("N", "The epochs of fine-tuning (default 10).", 100_000)] = None,
    shots: Annotated[
        int | None, _svdd("N", "Train by parameter shift, with this many shots.", 10**12)
    ] = None,
    noise: Annotated[
        bool, Option("--noise", help="Train through the noisy back end's noise.", rich_help_panel="Deep SVDD")
    ] = False,
    backend: backends.ScoringBackend = None,
    backend_shots: backends.Shots = None,
    yes: backends.Yes = False,
) -> None:
    """Learn what sound items look like."""
    from flawlight.io.modelfile import check_model_target
    from flawlight.io.units import parse_share

    check_model_target(out, force)
    rate = None if false_alarms is None else parse_share(false_alarms, "--false-alarms")

    from flawlight.api.images import ImageDetector
    from flawlight.images.strays import contact_sheet
    from flawlight.io.outputs import write_file

    recipe = options.given(false_alarms=rate, detector=detector, size=size, backbone=backbone, seed=seed)
    recipe |= options.given(head=head, ansatz=ansatz, qubits=qubits, depth=depth, placement=placement)
    learner = ImageDetector(
        **recipe | options.given(objective=objective, method=method, epochs=epochs, shots=shots, noise=noise)
    )
    where = backends.place_settings(backend, backend_shots, yes, out.parent)
    with progress_bars() as progress, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "left out|the .*sound images")
        given: Any = folders if len(folders) > 1 else folders[0]
        learner.fit(given, label=label, device=device, **where, progress=progress).save(out, force=force)
    for note in learner.notes:
        print(printable(note))
    for warning in caught:
        print(f"Warning: {printable(warning.message)}")
    if learner.strays:
        write_file(sheet := out.with_name(f"{out.name}.left-out.jpg"), contact_sheet(learner.strays))
        print(f"The images that look flawed, with a ring at each place: {printable(sheet)}")
    if model := learner.model:
        print(f"Learnt from {count(model.images, 'different sound image')}.")
        print(
            f"The threshold flags at most {100 * model.rule.rate:.3g} % of sound images, "
            f"going by {len(model.rule.sound)} that were held out."
        )
        asked = (model.rule.sound > model.rule.band[0]).mean()
        print(f"With those near it, which ask for review, about {100 * asked:.0f} % will be held back.")
        if model.trials:
            print(model.trials.describe(model.rule.band[0]))
        if getattr(model.detector, "layout", None):
            print("The images share a layout, so each component is also checked in its place.")
        if rate is None and model.rule.rate > 0.05:
            print(
                "That is the lowest rate that so few images support. A rate of 5 % needs 19 held-out images."
            )
        if fitted := getattr(model.detector, "device", None):
            options_there = f"--backend {fitted.name}" + (f" --shots {fitted.shots}" if fitted.shots else "")
            print(f"That rate also holds when it scores with {options_there}.")
    print(f"Model: {printable(out)}")


@app.command()
def score(
    folder: Annotated[Path, Argument(help=_SOURCES)],
    model: Annotated[Path, Option(help="The file that images fit wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the gallery and the tables go.")],
    rules: Annotated[
        Path | None,
        Option(metavar="TOML", help="The limits on flaws. With them, the exit code is the verdict."),
    ] = None,
    pixel_size: Annotated[
        str | None, Option(metavar="LENGTH", help="The size of a pixel on the part, such as 50um.")
    ] = None,
    false_alarms: Annotated[
        str | None,
        Option(metavar="RATE", help="The share of sound images to flag (default: as in the model)."),
    ] = None,
    backbone: Backbone = None,
    device: Device = "cpu",
    label: Label = None,
    force: options.Force = False,
    watch: Annotated[
        bool,
        Option("--watch", help="Go on to score each new image, until Ctrl-C.", rich_help_panel=_WATCHING),
    ] = False,
    patience: Annotated[
        float | None,
        Option(
            min=0,
            metavar="SECONDS",
            help="Stop after this long with no new image.",
            rich_help_panel=_WATCHING,
        ),
    ] = None,
    backend: backends.Backend = None,
    shots: backends.Shots = None,
    fraction: backends.Fraction = None,
    circuits: backends.Circuits = None,
    on_layer: backends.Layers = None,
    yes: backends.Yes = False,
) -> None:
    """Judge images and write a gallery, worst first. With rules, exits 3 for reject and 4 for review."""
    if patience is not None and not watch:
        raise InputError("--patience says when a watch ends, so it needs --watch")
    if watch and options.given(
        label=label, backend=backend, shots=shots, fraction=fraction, circuits=circuits
    ):
        raise InputError(
            "--watch scores each file by itself, so it cannot be used with --label or a back end"
        )

    from flawlight.api.images import ImageDetector
    from flawlight.io.outputs import locked
    from flawlight.io.units import parse_share
    from flawlight.lots.files import lot_folder

    rate = None if false_alarms is None else parse_share(false_alarms, "--false-alarms")
    judging: dict[str, Any] = {"rules": rules, "pixel_size": pixel_size, "false_alarms": rate}
    with locked(out):
        lot_folder(out, force).check()
        mix = backends.mix_settings(backend, shots, fraction, circuits, on_layer, yes, out)
        detector = ImageDetector.load(model, backbone=backbone, device=device)
        if watch:
            _watch(detector.watch(folder, **judging, patience=patience), folder, lot_folder(out, force))
            return
        with progress_bars() as progress:
            result = detector.score(folder, **judging, label=label, **mix, progress=progress)
            report = result.save(out, force=force, progress=progress)
    _print_result(result, report)


def _watch(watch: "Iterator[ImageScores]", folder: Path, out: "OutputFolder") -> None:
    """Print each decision and add it to scores.csv at once. Write the whole result when the watch ends."""
    from flawlight.images.watching import keeping_worst_pictures
    from flawlight.lots.gathering import KEPT
    from flawlight.lots.lot import for_spreadsheet

    table = out.path / "scores.csv"
    if table.exists() and not out.force:
        raise OutputExistsError(f"{table}: holds the scores of an earlier watch; choose another folder")
    arriving, results = keeping_worst_pictures(watch, KEPT), []
    print(f"Watching {printable(folder)}. Ctrl-C stops and writes the report.", flush=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
        )
        for result in arriving:
            results.append(result)
            if len(results) == 1:  # only now is an earlier result replaced
                with out.writing() as staging:
                    result.table.clear().write_csv(staging / table.name)
                rows = stack.enter_context(table.open("ab", buffering=0))
            rows.write(for_spreadsheet(result.table).write_csv(include_header=False).encode())
            _print_decisions(result)
    if not results:
        print("No image arrived, so nothing was written.")
        return
    whole = results[0].followed_by(results[1:])
    _print_result(whole, whole.save(out.path, force=True))


def _print_decisions(result: "ImageScores") -> None:
    for row, regions in zip(result.table.iter_rows(named=True), result.regions_by_image, strict=True):
        if row["score"] is None:
            line = "not inspected, since it could not be read"
        else:
            line = f"{'flagged' if row['is_anomaly'] else 'not flagged'}, score {row['score']:.2f}"
        if regions:
            line += f", {count(len(regions), 'region')}, worst at x {regions[0].x:.0f}, y {regions[0].y:.0f}"
        verdict = f"{row['verdict'].capitalize()}. {row['reason'] or ''}".strip()
        print(printable(f"{row['path']}: {line}. {verdict}"), flush=True)


def _print_result(result: "ImageScores", report: Path) -> None:
    """Print the totals, and exit with 2 if an image could not be read, or else by any rules' verdict."""
    from flawlight.lots.document import labelled_words, tally_words

    summary = result.summary
    for note in result.notes:
        print(printable(note))
    flagged = f"Flagged {summary['flagged']:,} of {count(summary['images'], 'image')}"
    if (rate := summary["false_alarm_rate"]) is None:
        print(
            f"{flagged}. The false-alarm rate is not known: shots and noise raise it above exact scoring's."
        )
    else:
        print(f"{flagged}, at a false-alarm rate of {100 * rate:.3g} %.")
    if known := summary["labelled"]:
        print(labelled_words(known))
    print(f"Verdict: {summary['verdict']}. {tally_words(summary)}")
    print_backend(summary["backend"], "image")
    print(f"Report: {printable(report)}")
    for line in result.unreadable:
        print(f"error: not inspected: {printable(line)}", file=sys.stderr)
    raise typer.Exit(exit_code(["error" if result.unreadable else result.verdict if result.rules else None]))
