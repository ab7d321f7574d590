"""The command that takes scans to a report and a verdict."""

import hashlib
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from flawlight.cli import backends, options
from flawlight.cli.terminal import exit_code, plain_warnings, print_summary, progress_bars
from flawlight.errors import InputError

_INCIDENTAL: tuple[str, ...] = (
    "scans",
    "out",
    "force",
    "scheduler",
    "device",
    "tile",
    "yes",
    "model",
    "rules",
    "cad",
    "mask",
)
_INCIDENTAL += ("watch", "settle", "patience")
"""The options that do not shape a result, and those of which only the file's contents do."""
_ELSEWHERE = ("scheduler", "backend", "shots", "fraction", "circuits", "on_layer")


def _machine(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Large scans")


def _watching(*names: str, **settings: Any) -> Any:
    return Option(*names, **settings, rich_help_panel="Beside the scanner")


def inspect(
    scans: Annotated[list[Path], Argument(help=f"One or more scans. {options.FORMATS}")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the report, table and volumes go.")],
    model: Annotated[
        Path | None, Option(help="A model from fit. Without one, Flawlight learns from the scan itself.")
    ] = None,
    rules: Annotated[
        Path | None, Option(metavar="TOML", help="The acceptance limits, for a verdict.")
    ] = None,
    cad: options.Cad = None,
    pose: Annotated[
        str | None,
        Option(
            metavar="X,Y,Z",
            help="The degrees that roughly turn the scan onto the drawing, or an earlier summary.json.",
        ),
    ] = None,
    voxel_size: options.VoxelSize = None,
    roi: Annotated[
        str | None,
        Option(metavar="Z,Y,X", help="Inspect only this box of voxels, such as 0:200,50:450,: (all of x)."),
    ] = None,
    mask: Annotated[Path | None, Option(help="Your own mask of the part, with its voids filled in.")] = None,
    parts: Annotated[
        int, Option(metavar="N", min=1, help="How many parts the scan holds. Each gets its own verdict.")
    ] = 1,
    export: Annotated[
        list[str] | None, Option(metavar="FORMAT", help="Also write the volumes as tiff or nrrd.")
    ] = None,
    force: options.Force = False,
    serial: Annotated[str, _watching(metavar="TEXT", help="The serial number of the part in one scan.")] = "",
    build: Annotated[str, _watching(metavar="TEXT", help="The build that the parts came from.")] = "",
    pattern: Annotated[
        str | None,
        _watching(
            metavar="TEXT", help="Where those numbers stand in a scan's name, as in {build}_{serial}_*."
        ),
    ] = None,
    watch: Annotated[
        bool, _watching("--watch", help="Inspect each scan that is or arrives in a folder, until Ctrl-C.")
    ] = False,
    settle: Annotated[
        float,
        _watching(
            metavar="SECONDS", min=0, help="How long a file must stand still, and a third of a folder's wait."
        ),
    ] = 5,
    patience: Annotated[
        float | None,
        _watching(metavar="SECONDS", min=0, help="Stop watching after this long with no new scan."),
    ] = None,
    scheduler: Annotated[
        str | None, _machine("ADDRESS", "The address of a Dask cluster whose workers see --out.")
    ] = None,
    device: options.Device = "cpu",
    tile: Annotated[
        int, _machine("N", "The voxels along a tile's side. It does not change the result.")
    ] = 128,
    dataset: options.Dataset = None,
    shape: options.Shape = None,
    dtype: options.Dtype = None,
    byte_order: options.ByteOrder = None,
    offset: options.Offset = 0,
    detector: options.Detector = None,
    layers: options.Layers = None,
    method: options.Method = None,
    score: options.Score = None,
    variational: options.Variational = None,
    steps: options.Steps = None,
    seed: options.Seed = None,
    backend: backends.Backend = None,
    shots: backends.Shots = None,
    fraction: backends.Fraction = None,
    circuits: backends.Circuits = None,
    on_layer: backends.Layers = None,
    yes: backends.Yes = False,
) -> None:
    """Find the defects in a scan and write a report. Exits 3 for reject and 4 for review."""
    given = dict(locals())
    if serial and (watch or len(scans) > 1):
        raise InputError("--serial is for one scan; for several, give --pattern, such as {build}_{serial}")
    if watch and len(scans) > 1:
        raise InputError("--watch takes one folder, in which the scans will appear")
    if patience is not None and not watch:
        raise InputError("--patience says when a watch ends, so it needs --watch")

    from flawlight.io.outputs import locked

    with nullcontext() if watch else locked(out), plain_warnings():
        outcomes = _inspect_each(given)
    raise typer.Exit(exit_code(outcomes))


def _inspect_each(given: dict[str, Any]) -> list[str | None]:
    """Inspect as the command's arguments say, and return each scan's verdict."""
    scans, out, force, opened = given["scans"], given["out"], given["force"], options.opener(given)
    is_single = len(scans) == 1 and not (given["watch"] or (out / "index.csv").exists())
    only = opened(scans[0]) if is_single else None  # a bad file is refused before torch is loaded

    from flawlight.cli.batch import PATIENCE, Run, inspect_all
    from flawlight.cli.watching import watch_scans
    from flawlight.io.outputs import locked
    from flawlight.results.batch import has_list
    from flawlight.results.folder import inspection_folder
    from flawlight.results.naming import NamePattern, checked_number
    from flawlight.results.seal import file_checksum
    from flawlight.results.stamps import checksum_of, files_of
    from flawlight.volumes.machines import working_in
    from flawlight.volumes.nominal.shape import Nominal
    from flawlight.volumes.verdicts.rules import as_rules
    from flawlight.volumes.verdicts.zones import check_needs

    pattern = None if given["pattern"] is None else NamePattern(given["pattern"])
    stated = {
        name: checked_number(given[name], f"{name} number") for name in ("serial", "build") if given[name]
    }
    inspector = _inspector(given["model"], options.recipe(given))
    exports = [kind.lower() for kind in given["export"] or ()]
    rules = given["rules"] and as_rules(given["rules"])
    settings = {
        name: given[name] for name in ("cad", "pose", "roi", "mask", "parts", "tile", "scheduler", "device")
    }
    mixing = ("backend", "shots", "fraction", "circuits", "on_layer", "yes", "out")
    settings |= backends.mix_settings(*(given[name] for name in mixing))
    files = [given["model"], given["rules"], given["mask"], given["cad"]]
    files += [zone.mask or zone.mesh for zone in (rules.zones.values() if rules else ())]
    inputs = [*scans * (not given["watch"]), *files]

    named = {"model": given["model"], "drawing": given["cad"]}
    sums = {name: file_checksum(path) for name, path in named.items() if path and path.is_file()}

    search = partial(inspector.inspect, rules=rules, **settings)

    def run(volume: Any, folder: Path, found: Any, force: bool) -> str | None:
        name = Path(volume.name)
        numbers = pattern.numbers(name.relative_to(scans[0]) if given["watch"] else name) if pattern else {}
        if pattern and not numbers:
            warnings.warn(
                f"{name}: is not named like {pattern.text}, so it has no such numbers.", stacklevel=1
            )
        with locked(folder):
            inspection_folder(folder, force, exports).check(inputs)
            with working_in(folder), progress_bars() as progress:
                result = replace(found or search(volume, work=folder, progress=progress), files=sums)
                result = replace(result, **numbers | stated)
                with locked(
                    out, PATIENCE
                ):  # a watch holds the batch only now, so that others can be reviewed
                    report, summary = result.save(folder, force=force, export=exports), result.summary
        print_summary(summary, report)
        return summary["verdict"]

    if len(scans) == 1 and not (given["watch"] or has_list(out)):
        return [run(only or opened(scans[0]), out, None, force)]
    shaping = {name: value for name, value in given.items() if name not in _INCIDENTAL}
    contents = [file and checksum_of(files_of(file)) for file in files]
    checksum = hashlib.sha256(ascii([sorted(shaping.items()), contents]).encode()).hexdigest()
    known = rules.as_given() if rules else None, given["model"], given["cad"]
    # Training is not safe on threads, and a back end, a cluster or a GPU serves one scan at a time.
    is_shareable = given["model"] and given["device"] == "cpu" and not any(map(given.get, _ELSEWHERE))
    ways = opened, partial(run, force=True), search if is_shareable else None
    if given["watch"]:
        drawing = Nominal.read(given["cad"]) if given["cad"] else inspector.model and inspector.model.nominal
        if rules:  # now, and not once for each scan that arrives
            check_needs(rules, drawing)
        return watch_scans(
            scans[0], out, Run(force, checksum, *known, *ways), given["settle"], given["patience"]
        )
    return inspect_all(scans, out, Run(force, checksum, *known, *ways))


def _inspector(model: Path | None, recipe: dict[str, Any]) -> Any:
    from flawlight.api.inspector import Inspector

    inspector = Inspector.load(model) if model else Inspector(**recipe)
    for name, value in recipe.items():
        if model and str(fitted := getattr(inspector.recipe, name)).lower() != str(value).lower():
            raise InputError(f"{model}: was fitted with --{name} {fitted}, not {value}; leave --{name} out")
    return inspector
