"""The command that shows whether a job's scans can support its rules."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import exit_code, plain_warnings, printable, progress_bars


def qualify(
    scans: Annotated[list[Path], Argument(help="Scans of sound parts that the model did not learn from.")],
    model: Annotated[Path, Option(help="A model from fit.")],
    rules: Annotated[Path, Option(metavar="TOML", help="The acceptance limits.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the PDF and its figures go.")],
    cad: options.Cad = None,
    pose: Annotated[
        str | None, Option(metavar="X,Y,Z", help="How the parts lie, as inspect takes it.")
    ] = None,
    repeat: Annotated[
        list[Path] | None,
        Option(metavar="SCAN", help="Once for each scan of one part that was scanned again, sound or not."),
    ] = None,
    scanner: Annotated[str, Option(metavar="TEXT", help="The scanner and its settings, for the PDF.")] = "",
    trials: Annotated[
        int, Option(metavar="N", help="The least number of each kind of flaw in each zone.")
    ] = 60,
    seed: Annotated[int, Option(min=0, help="The seed for the implants.")] = 0,
    voxel_size: options.VoxelSize = None,
    force: options.Force = False,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
) -> None:
    """Write a PDF that shows whether a job's scans can support its rules. Exits 3 if they cannot."""
    opened = options.opener(locals())
    volumes, repeats = list(map(opened, scans)), list(map(opened, repeat or ()))

    from flawlight.api.inspector import Inspector
    from flawlight.io.outputs import locked
    from flawlight.report.qualification import qualification_folder
    from flawlight.results.seal import file_checksum

    with locked(out), plain_warnings():
        qualification_folder(out, force).check([*scans, *(repeat or ()), model, rules, cad])
        inspector, checksum = Inspector.load(model), file_checksum(model)
        with progress_bars() as progress:
            found = inspector.qualify(
                volumes,
                rules,
                cad=cad,
                pose=pose,
                repeats=repeats,
                scanner=scanner,
                trials=trials,
                seed=seed,
                progress=progress,
            )
        found.summary["files_sha256"]["model"] = checksum
        report = found.save(out, force=force)
    print(*map(printable, found.conclusion()), f"Report: {printable(report)}", sep="\n")
    raise typer.Exit(exit_code(["accept" if found.supported else "reject"]))
