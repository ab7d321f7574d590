"""The command that takes melt-pool data."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flawlight.cli import options
from flawlight.cli.terminal import print_summary, printable, progress_bars
from flawlight.errors import InputError
from flawlight.wording import count

_WATCHING = "While the build runs"


def meltpool(
    samples: Annotated[
        Path,
        Argument(
            help=(
                "A CSV, TSV or Parquet file or a multi-page TIFF, or a folder of tables, of "
                "AMPM or Aconity files, or of layer images."
            )
        ),
    ],
    out: Annotated[Path, Option(metavar="VOLUME", help="The volume to write, such as build.ome.zarr.")],
    voxel_size: Annotated[
        str | None,
        Option(metavar="LENGTH", help="The size of a cell (default 100um), or of an image's pixel."),
    ] = None,
    layer_thickness: Annotated[
        str | None,
        Option(metavar="LENGTH", help="The step between layers, if the files give numbers and not heights."),
    ] = None,
    unit: Annotated[
        str | None,
        Option(metavar="LENGTH", help="The unit of x, y and z if their headings give none (default mm)."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="Which column has a role, such as signal=Photodiode. The roles are x, y, z, layer, signal, "
            "laser and on.",
        ),
    ] = None,
    decimal: Annotated[
        str | None,
        Option(
            metavar="MARK", help="The decimal mark, point or comma, if a number such as 1.020 leaves it open."
        ),
    ] = None,
    force: options.Force = False,
    watch: Annotated[
        bool, Option("--watch", help="Inspect each layer as it is finished.", rich_help_panel=_WATCHING)
    ] = False,
    model: Annotated[
        Path | None, Option(help="A model that was fitted on an earlier build.", rich_help_panel=_WATCHING)
    ] = None,
    report: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Where the final report goes (default: beside the volume).",
            rich_help_panel=_WATCHING,
        ),
    ] = None,
    layers: Annotated[
        int | None, Option(min=2, help="The build ends after this many layers.", rich_help_panel=_WATCHING)
    ] = None,
    patience: Annotated[
        float,
        Option(
            min=0,
            metavar="SECONDS",
            help="The build ends if no file changes for this long.",
            rich_help_panel=_WATCHING,
        ),
    ] = 1800,
) -> None:
    """Turn melt-pool data into a volume that can be inspected, or watch a running build."""
    if watch != bool(model):
        raise InputError(
            "--watch and --model go together; to inspect a finished build, run inspect on its volume"
        )
    if bad := next((pair for pair in column or () if "=" not in pair), None):
        raise InputError(f"--column takes ROLE=NAME, such as signal=Photodiode, not {bad!r}")
    columns = {role.strip().lower(): name for role, name in (pair.split("=", 1) for pair in column or ())}
    settings: dict[str, Any] = {
        "voxel_size": voxel_size,
        "layer_thickness": layer_thickness,
        "unit": unit,
        "columns": columns,
        "decimal": decimal,
    }
    if model:
        report = report or out.with_name(f"{out.name.removesuffix('.zarr').removesuffix('.ome')}-report")
        _watch(samples, out, settings, model, report, force, layers=layers, patience=patience)
        return

    from flawlight.meltpool.watch import grid_meltpool

    said: list[str] = []
    with progress_bars() as progress:
        volume, _ = grid_meltpool(samples, out, force=force, progress=progress, warn=said.append, **settings)
    z, y, x = volume.spacing or (1, 1, 1)
    print(
        f"{count(volume.shape[0], 'layer')} of {volume.shape[2]} x {volume.shape[1]} "
        f"cells, {x:g} x {y:g} mm each and {z:g} mm apart."
    )
    for warning in said:
        _warn(warning)
    print(f"Volume: {printable(out)}")


def _warn(text: str) -> None:
    print(f"Warning: {printable(text)}", flush=True)


def _watch(
    samples: Path, out: Path, settings: dict[str, Any], model: Path, report: Path, force: bool, **ending: Any
) -> None:
    from flawlight.api.detector import VolumeDetector
    from flawlight.io.outputs import locked
    from flawlight.meltpool.watch import build_folder, gridding, watch_meltpool
    from flawlight.results.folder import inspection_folder

    def tell(row: dict[str, Any]) -> None:
        print(
            "{kind} indication in layer {layer} at x {x:.2f}, y "
            "{y:.2f} mm, probability {probability:.2f}".format(**row).capitalize(),
            flush=True,
        )

    with locked(out), locked(report):
        force = force or (out / ".flawlight-watch").is_dir()  # a restart replaces what its own Ctrl-C wrote
        build_folder(out, force).check([samples, model])
        inspection_folder(report, force).check()
        detector, how = VolumeDetector.load(model), gridding(**settings)
        print(f"Watching {printable(samples)}. Ctrl-C stops and writes the report so far.", flush=True)
        result = detector.inspect(watch_meltpool(samples, out, how, detector, tell, warn=_warn, **ending))
        print_summary(result.summary, result.save(report, force=force))
