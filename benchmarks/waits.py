"""One table of waits: each feature by the command, in Python and in the workbench, beside a peer or a floor.

Each row has a name such as `small/command/judge`, and --only chooses rows by a regular expression on those.
An "import" is the time of python -c "import torch". To "read" is to read a file and take its checksum, and
to "decode" is to read photographs or tables into arrays.

FOLDER keeps the inputs and the models for the next run, and needs 5 GB. Delete the models from it after a
change to how they are fitted. Python's rows are timed after the imports, and have no figure for memory.
"""

import argparse
import hashlib
import json
import re
import shlex
import signal
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import Cost, flawlight, measured, timed
from workloads import Build, Job, LargeJob, Photographs

import flawlight as api

WAYS = ("command", "workbench", "python")
"""In the order of running. Python's rows come last, since their memory would count in a later command's."""

_ZONE = 'merge_within = "0.2 mm"\n[zones.skin]\ndepth = "0.3 mm"\nmax_count = 9\n'
_BATCH = 5  # scans: after the first, two pairs

Wait = Callable[[], Cost]


@dataclass(frozen=True)
class Row:
    way: str
    feature: str
    wait: Wait
    beside: str
    """The name of the peer or the floor."""
    floor: Wait


def an_import() -> Cost:
    return measured(sys.executable, "-c", "import torch")


def reading(*paths: Path) -> Cost:
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]

    def read() -> None:
        for file in files:
            with file.open("rb") as opened:
                hashlib.file_digest(opened, "sha256")

    return timed(read)


def scan_commands(job: Job, peer: list[str]) -> Iterator[Row]:
    is_large, into = isinstance(job, LargeJob), ("--force", "--out")

    def inspect(*arguments: object, folder: str = "out") -> Cost:
        return flawlight("inspect", *arguments, "--rules", job.rules, *into, job.home / folder)

    def with_model(*options: object) -> Cost:
        return inspect(job.scan, "--model", job.model, *options)

    def with_both() -> Cost:
        cost = with_model("--cad", job.drawing)
        if not json.loads((job.home / "out" / "summary.json").read_bytes())["surface"]:
            raise SystemExit("the scan was not laid on its drawing, so that time would mean nothing")
        return cost

    def further() -> Cost:
        scans = job.parts[:_BATCH]
        whole, first = inspect(*scans, "--model", job.model, folder="batch"), with_model()
        return Cost(*np.subtract(whole, first)[:2] / (len(scans) - 1), whole.memory)

    def fit() -> Cost:
        shape = () if is_large else ("--cad", job.drawing)
        return flawlight("fit", *job.references, *shape, *into, job.home / "fitted.safetensors")

    on_scans = {
        "fit": fit,
        "inspect with a model": with_model,
        "inspect with no model": lambda: inspect(job.scan),
        "pod": lambda: flawlight("pod", *job.references, "--model", job.model, *into, job.home / "pod"),
    }
    has_drawing = not (is_large and job.given)
    if has_drawing:
        on_scans["inspect with a drawing and no model"] = lambda: inspect(job.scan, "--cad", job.drawing)
    if not is_large:
        on_scans["each further scan of a batch"] = further
        given = "--model", job.model, "--rules", job.rules, *into, job.home / "qualified"
        on_scans["qualify"] = lambda: flawlight("qualify", *job.references, *given)
    floor = ("import", an_import)
    if is_large:
        floor = ("peer", lambda: measured(*peer, job.scan)) if peer else ("read", lambda: reading(job.scan))
    yield from (Row("command", name, wait, *floor) for name, wait in on_scans.items())
    quick = {
        "info": lambda: flawlight("info", job.scan),
        "judge": lambda: flawlight("judge", job.copy(), "--rules", job.other_rules()),
        "judge with a new zone": lambda: flawlight("judge", job.copy(), "--rules", job.other_rules(_ZONE)),
        "verify": lambda: flawlight("verify", job.result),
        "report": lambda: flawlight("report", job.copy()),
        "pdf": lambda: flawlight("report", job.copy(), "--force", "--pdf", job.home / "report.pdf"),
    }
    yield from (Row("command", name, wait, "import", an_import) for name, wait in quick.items())
    if isinstance(job, LargeJob):
        plain = "plain inspection", with_model
        yield Row(
            "command", "ten times the voxels", lambda: inspect(job.longer(10), "--model", job.model), *plain
        )
        if has_drawing:
            yield Row("command", "a million triangles", with_both, *plain)
        two, one = (partial(on_cluster, with_model, workers) for workers in (2, 1))
        yield Row("command", "two Dask workers", two, "one worker", one)


def on_cluster(inspect: Callable[..., Cost], workers: int) -> Cost:
    """The time of CPU and the memory are the command's own, without the workers'."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None) as cluster:
        return inspect("--scheduler", cluster.scheduler_address)


def scan_calls(job: Job) -> Iterator[Row]:
    def inspect(detector: Any, **options: Any) -> Cost:
        scan, rules, out = job.scan, job.rules, job.home / "out"
        return timed(lambda: detector.inspect(scan, rules=rules, **options).save(out, force=True))

    def loaded() -> Any:
        return api.Inspection.load(job.copy())

    def pdf() -> Cost:
        from flawlight.report.pdf import pdf_bytes

        return timed(pdf_bytes, loaded())

    cad = (lambda: None) if isinstance(job, LargeJob) else (lambda: job.drawing)
    on_scans = {
        "open and read": lambda: timed(lambda scan: np.array(api.open_volume(scan).read()), job.scan),
        "fit": lambda: timed(api.VolumeDetector().fit, job.references, cad=cad()),
        "inspect with a model": lambda: inspect(api.VolumeDetector.load(job.model)),
        "inspect with no model": lambda: inspect(api.VolumeDetector()),
        "pod": lambda: timed(api.VolumeDetector.load(job.model).pod, job.references),
    }
    on_results = {
        "load": lambda: timed(api.Inspection.load, job.result),
        "judge": lambda: timed(loaded().judge, job.other_rules()),
        "decide": lambda: timed(loaded().decide, "dismiss", "Inspector", "A benchmark", defects=[1]),
        "verify": lambda: timed(loaded().check),
        "report": lambda: timed(loaded().write_report),
        "pdf": pdf,
    }
    floors = ("read", lambda: reading(job.scan)), ("read result", lambda: reading(job.result))
    for waits, floor in zip((on_scans, on_results), floors, strict=True):
        yield from (Row("python", name, wait, *floor) for name, wait in waits.items())


@contextmanager
def workbench(result: Path) -> Iterator[Callable[..., bytes]]:
    """Serve a result, and give a function that asks of it what the page would."""
    command = [sys.executable, "-m", "flawlight", "review", str(result), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            headers = {"Origin": address.rsplit("/", 2)[0]}

            def ask(name: str, /, **body: Any) -> bytes:
                content = json.dumps(body).encode() if body else None
                with opener.open(
                    urllib.request.Request(f"{address}parts/0/{name}", content, headers)
                ) as reply:
                    return reply.read()

            yield ask
        finally:
            server.send_signal(signal.SIGINT)


def workbench_requests(job: Job) -> Iterator[Row]:
    """The server's answers, by the clock alone. benchmarks/review.py times the page in a browser."""
    who = {"name": "Inspector", "reason": "A benchmark"}

    @cache
    def plane() -> str:
        depth, rows, columns = json.loads((job.result / "summary.json").read_bytes())["shape"]
        return f"plane?axis=0&index={depth // 2}&row=0&row_end={rows}&column=0&column_end={columns}"

    def from_start(name: str) -> Cost:
        result = job.copy()
        with ExitStack() as stack:
            return Cost(timed(lambda: stack.enter_context(workbench(result))(name)).seconds)

    def once_ready(name: str, /, **body: Any) -> Cost:
        with workbench(job.copy()) as ask:
            ask("review")
            ask("decide", action="confirm", defects=[1], **who)  # this waits until the scan is checked
            return Cost(timed(ask, name, **body).seconds)

    rules = {"max_diameter": "0.25 mm"}
    starts = {
        "start to first slice": lambda: from_start(plane()),
        "start to queue": lambda: from_start("review"),
    }
    steps = {
        "slice": lambda: once_ready(plane()),
        "decide": lambda: once_ready("decide", action="dismiss", defects=[1], **who),
        "try rules": lambda: once_ready("try-rules", rules=rules),
        "judge": lambda: once_ready("apply-rules", rules=rules, revision=2, **who),
        "pdf": lambda: once_ready("pdf", revision=2, sign=True, **who),
    }
    yield from (Row("workbench", name, wait, "import", an_import) for name, wait in starts.items())
    floor = "read result", lambda: reading(job.result)
    yield from (Row("workbench", name, wait, *floor) for name, wait in steps.items())


def photograph_rows(photos: Photographs) -> Iterator[Row]:
    def decode() -> Cost:
        from PIL import Image

        return timed(lambda files: [Image.open(one).load() for one in files], list(photos.mixed.iterdir()))

    def command(name: str, *arguments: object) -> Cost:
        return flawlight("images", name, *arguments, "--force", "--out", photos.home / name)

    def score(detector: Any, folder: Path) -> None:
        detector.score(folder).save(photos.home / "score", force=True)

    floor = "decode", decode
    yield Row("command", "images fit", lambda: command("fit", photos.sound), *floor)
    yield Row(
        "command", "images score", lambda: command("score", photos.mixed, "--model", photos.model), *floor
    )
    yield Row("python", "images fit", lambda: timed(api.ImageDetector().fit, photos.sound), *floor)
    yield Row(
        "python",
        "images score",
        lambda: timed(score, api.ImageDetector.load(photos.model), photos.mixed),
        *floor,
    )


def build_rows(build: Build) -> Iterator[Row]:
    grid, out = build.home / "grid.ome.zarr", build.home / "out"

    def decode() -> Cost:
        import polars as pl

        return timed(lambda files: [len(pl.read_csv(one)) for one in files], list(build.layers.iterdir()))

    def inspect(detector: Any, volume: Path) -> None:
        detector.inspect(volume).save(out, force=True)

    waits = {
        ("command", "build grid"): lambda: flawlight("meltpool", build.layers, "--force", "--out", grid),
        ("command", "build inspect"): lambda: flawlight("inspect", build.volume, "--force", "--out", out),
        ("python", "build grid"): lambda: timed(api.grid_meltpool, build.layers, grid, force=True),
        ("python", "build inspect"): lambda: timed(inspect, api.VolumeDetector(), build.volume),
    }
    yield from (Row(*names, wait, "decode", decode) for names, wait in waits.items())


def all_rows(options: argparse.Namespace) -> list[tuple[str, Row]]:
    """Return each row with the name of its input. Nothing is made yet."""
    home = options.folder.resolve()
    large = home / "-".join(["large", *map(str, options.shape), *(one.stem for one in options.mirror[:1])])
    jobs = {
        "small": Job(home / "small"),
        "large": LargeJob(large, *options.mirror, shape=tuple(options.shape)),
    }
    if options.job:
        jobs["shop"] = Job(home / f"shop-{options.job.resolve().name}", options.job, options.job_model)
    rows = [
        (name, row)
        for name, job in jobs.items()
        for row in (
            *scan_commands(job, shlex.split(options.peer)),
            *workbench_requests(job),
            *scan_calls(job),
        )
    ]
    for name, count, side, layers in (("small", 10, 256, 24), ("large", 100, 1024, 480)):
        rows += [(name, row) for row in photograph_rows(Photographs(home / f"{name}-photos", count, side))]
        rows += [(name, row) for row in build_rows(Build(home / f"{name}-build", layers))]
    return sorted(rows, key=lambda pair: WAYS.index(pair[1].way))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--only", default="", metavar="PATTERN", help="such as 'shop/command' or 'small/.*/judge'")
    add("--list", action="store_true", help="print the chosen rows' names, and run nothing")
    add("--rounds", type=int, default=3, help="for a median; a large input has one")
    add("--peer", default="", metavar="COMMAND", help="is given the large scan, as a TIFF file after it")
    add("--job", type=Path, help="a print shop's job, as shop.py takes it, for the rows named shop")
    add("--job-model", type=Path, metavar="MODEL", help="its model, if that has been fitted already")
    add("--shape", type=int, nargs=3, default=LargeJob.shape, metavar="N", help="the large scan's z, y and x")
    add(
        "--mirror",
        type=Path,
        nargs=2,
        default=[],
        metavar=("SCAN", "MODEL"),
        help="in place of the large bar",
    )
    options = parser.parse_args()
    named = {f"{size}/{row.way}/{row.feature}": (size, row) for size, row in all_rows(options)}
    if not (chosen := [name for name in named if re.search(options.only, name)]):
        parser.error("--only matches no row; see --list")
    if options.list:
        print(*chosen, sep="\n")
        return
    print("| Wait | Seconds | CPU | GB | Beside | Its seconds | Ratio |\n|---|---|---|---|---|---|---|")
    floors: dict[tuple[str, Any], float] = {}
    for name in chosen:
        size, row = named[name]
        rounds = range(1 if size == "large" else options.rounds)
        cost = Cost(*np.median([row.wait() for _ in rounds], axis=0))
        if (key := (size, row.floor)) not in floors:
            floors[key] = np.median([row.floor().seconds for _ in rounds])
        figures = ("" if np.isnan(one) else f"{one:.3g}" for one in cost)
        floor = f"{row.beside} | {floors[key]:.3g} | {cost.seconds / floors[key]:,.2f}"
        print(f"| {name} | {' | '.join(figures)} | {floor} |", flush=True)


if __name__ == "__main__":
    main()
