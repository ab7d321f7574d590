"""The commands that make their own scans: demo and simulate."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from flawlight import wording
from flawlight.cli import options, terminal
from flawlight.errors import InputError

_RULES = Path(__file__).with_name("demo_rules.toml")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="Where the scan and its report go.")] = Path(
        "flawlight-demo"
    ),
    force: options.Force = False,
) -> None:
    """Simulate a part, inspect it against its drawing, and print the report's path."""
    from flawlight.api.detector import VolumeDetector
    from flawlight.io import open_volume
    from flawlight.io.meshes.files import write_mesh
    from flawlight.io.outputs import locked
    from flawlight.results.evaluate import evaluate
    from flawlight.results.folder import inspection_folder
    from flawlight.simulate import part_drawing, simulate_scan
    from flawlight.simulate.dataset import write_dataset

    with locked(out), terminal.progress_bars() as progress:
        inspection_folder(out, force).check()
        progress("Simulating a part", 0, 1)
        (name,) = write_dataset(
            [simulate_scan("channels", chipped=True, blocked=True, seed=2)], out / "simulated", force
        )
        write_mesh(drawing := out / "simulated" / "drawing.stl", part_drawing("channels", 96, 0.02))
        progress("Simulating a part", 1, 1)
        result = VolumeDetector().inspect(
            out / "simulated" / "scans" / name, cad=drawing, rules=_RULES, progress=progress
        )
        report = result.save(out, force=force)
        scores = evaluate(out, open_volume(out / "simulated" / "masks" / name), 1)
    terminal.print_defect_score(scores["defects"])
    print(f"Example rules: {terminal.printable(_RULES)}")
    terminal.print_summary(result.summary, report.absolute())


def simulate(
    out: Annotated[Path, Option(metavar="DIR", help="Where scans/, masks/ and truth.csv go.")],
    count: Annotated[int, Option(min=1, max=10_000, help="How many parts to make.")] = 1,
    part: Annotated[
        str | None,
        Option(
            help="The shape: block, cylinder, channels, fins, cavity or printed. By default the first four "
            "take turns."
        ),
    ] = None,
    design: Annotated[
        int | None, Option(min=0, help="With --part printed, make every part to this one design.")
    ] = None,
    defects: Annotated[
        int, Option(min=0, max=100_000, help="How many defects each part has. 0 makes sound parts.")
    ] = 30,
    size: Annotated[int, Option(help="The voxels along each side, from 32 to 384.")] = 96,
    voxel_size: Annotated[
        str, Option(metavar="LENGTH", help="The voxel size to record in the files.")
    ] = "20um",
    photons: Annotated[
        float | None,
        Option(
            min=1,
            max=1e12,
            help="The photons for each detector pixel. More means less noise (default 100000).",
        ),
    ] = None,
    seed: Annotated[int, Option(min=0, help="The first part's seed. Each further part takes the next.")] = 0,
    meltpool: Annotated[
        bool,
        Option(
            "--meltpool", help="Make the melt-pool files of one build of --size layers, in place of scans."
        ),
    ] = False,
    force: options.Force = False,
) -> None:
    """Make CT scans of printed parts, or a build's melt-pool data, whose defects are known exactly."""
    if meltpool:
        from flawlight.simulate.build import simulate_build

        if count > 1 or part or design is not None or photons or defects > 1000 or not 12 <= size <= 1000:
            raise InputError(
                "--meltpool takes only --seed, up to 1000 --defects, and a --size of 12 to 1000 layers"
            )
        simulate_build(layers=size, faults=defects, seed=seed).write(out, force)
        print(f"Wrote {size} layer files and truth.csv to {terminal.printable(out)}")
        return
    from flawlight.io.units import parse_voxel_size
    from flawlight.simulate import Scanner, Simulation, simulate_scan
    from flawlight.simulate.dataset import write_dataset

    if photons and math.isnan(photons):
        raise InputError("--photons must be a number from 1 to 10^12")
    spacing = parse_voxel_size(voxel_size)
    if len(set(spacing)) > 1:
        raise InputError(f"simulated voxels are cubes: give one length, not {voxel_size!r}")
    settings: dict[str, Any] = {"part": part, "size": size, "defects": defects, "voxel_size": spacing[0]}
    with terminal.progress_bars() as progress:

        def parts() -> Iterator[Simulation]:
            for index in range(count):
                progress("Simulating", index, count)
                scanner = Scanner.laboratory(seed + index) if part == "printed" else Scanner()
                scanner = replace(scanner, **options.given(photons=photons))
                yield simulate_scan(**settings, design=design, seed=seed + index, scanner=scanner)

        write_dataset(parts(), out, force)
    print(f"Wrote {wording.count(count, 'scan')} with masks to {terminal.printable(out)}")
