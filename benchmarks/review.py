"""The workbench on a 1024^3 scan with 50,000 defects, timed in a real browser.

Usage: review.py FOLDER [SIDE]

A real inspection of that size takes about ten minutes, so none is run. One block of 128^3 voxels is really
inspected, and its grey values, outlines, table and probabilities are repeated to fill the scan. The result is
then judged and saved by Flawlight's own code. FOLDER keeps the scans and the result for the next run, and
needs 4 GB. The peer gets a slice with no server at all: it is NumPy on a memory map of the same file.
"""

import itertools
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import tifffile
from playwright.sync_api import Browser, Page, sync_playwright
from scipy import ndimage as ndi

from flawlight.arrays.boxes import Box, tiles, whole

BLOCK, VOXEL, AIR, METAL = 128, 0.02, 5000, 30000
MARGIN = 8  # voxels of air around the part
PORES = 98  # in each of 512 blocks, which makes 50,176
RULES = {"max_diameter": "0.15 mm", "max_porosity": "0.2 %"}
STEPS = 11

# The times from a key until the view has drawn the next slice.
STEP = """async (view, [key, count]) => {
  const times = [];
  while (times.length < count) {
    const [start, before] = [performance.now(), view.dataset.slice];
    dispatchEvent(new KeyboardEvent("keydown", { key }));
    await new Promise((done) =>
      new MutationObserver((_, watch) => view.dataset.slice !== before && done(watch.disconnect()))
        .observe(view, { attributes: true }));
    times.push(performance.now() - start);
    await new Promise((done) => setTimeout(done));
  }
  return times;
}"""


@dataclass(frozen=True)
class RepeatedProbabilities:
    """One block's probabilities, in every block."""

    both: np.ndarray
    in_a_block: tuple

    def points(self, _: Box) -> tuple:
        return self.in_a_block

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.both[:, *np.ix_(*(np.arange(span.start, span.stop, span.step) % BLOCK for span in box))]


def porous_block() -> np.ndarray:
    rng, density = np.random.default_rng(0), np.ones((BLOCK,) * 3, np.float32)
    sites = np.array(list(itertools.product(range(20, 112, 22), repeat=3)))
    z, y, x = np.ogrid[whole(density.shape)]
    for at in rng.permutation(sites)[:PORES] + rng.uniform(-4, 4, (PORES, 3)):
        density[(z - at[0]) ** 2 + (y - at[1]) ** 2 + (x - at[2]) ** 2 < rng.uniform(1.8, 4) ** 2] = 0
    density = ndi.gaussian_filter(density, 0.7) + rng.normal(0, 0.02, density.shape)
    return (AIR + (METAL - AIR) * density).astype(np.uint16)


def in_part(side: int, box: Box) -> np.ndarray:
    z, y, x = ((places >= MARGIN) & (places < side - MARGIN) for places in np.ogrid[box])
    return z & y & x


def write_scan(path: Path, block: np.ndarray, side: int, compression: str | None) -> None:
    def planes() -> object:
        for index in range(side):
            plane = np.tile(block[index % BLOCK], (side // BLOCK,) * 2)
            yield np.where(in_part(side, (slice(index, index + 1), *whole(plane.shape)))[0], plane, AIR)

    tifffile.imwrite(
        path, planes(), shape=(side,) * 3, dtype=np.uint16, bigtiff=True, compression=compression
    )


def write_result(folder: Path, block: np.ndarray, path: Path) -> None:
    from flawlight import Volume, VolumeDetector, open_volume
    from flawlight.tiles.regions import find_regions, store_mask
    from flawlight.tiles.staging import stage_scan
    from flawlight.tiles.work import temporary_work
    from flawlight.volumes.explain.neighbours import Boundaries
    from flawlight.volumes.verdicts.rules import as_rules
    from flawlight.volumes.verdicts.zones import place_rules

    small = VolumeDetector(detector="contrast").inspect(Volume(block, (VOXEL,) * 3))
    volume, work, one = open_volume(path, VOXEL), temporary_work(), small.found
    side, staged = volume.shape[0], stage_scan(work, volume)[0]
    part = store_mask(work, "part", lambda box: in_part(side, box), volume.shape)
    held = {"voxels": staged.voxels, "checksum": staged.checksum, "air_in_view": True, "air_level": AIR}
    scan = replace(small.scan, volume=volume, work=work, part=part, contrast=METAL - AIR, **held)

    corners = np.array([[span.start for span in box] for box in tiles(volume.shape, BLOCK)])
    rows = np.arange(len(small.defects)).repeat(len(corners))
    shifts, mask = np.tile(corners, (len(small.defects), 1)), small.labels > 0
    regions = find_regions(work, "labels", lambda _: mask, volume.shape)
    region_at = {tuple(low): row for row, low in enumerate(regions.low.tolist())}
    table = one.table[rows].with_columns(
        *(pl.col(axis) + VOXEL * shift for axis, shift in zip("zyx", shifts.T, strict=True)),
        row=pl.Series([region_at[tuple(low)] for low in (one.boxes[rows, :3] + shifts).tolist()]),
        **dict.fromkeys(("id", "cluster"), np.arange(1, len(rows) + 1)),
    )
    edges = one.boundaries.chosen(rows)
    points = edges.points + shifts.repeat(np.diff(edges.starts), axis=0).astype(np.int32)
    found = replace(
        one,
        table=table,
        regions=regions,
        boundaries=Boundaries(
            points, edges.starts, edges.centres + VOXEL * shifts, edges.radii, edges.spacing
        ),
        block_scores=np.tile(one.block_scores, (side // BLOCK,) * 3),
        probabilities=RepeatedProbabilities(
            one.probabilities[whole(block.shape)], one.probabilities.points(whole(block.shape))
        ),
    )
    gaps = tuple(small.coverage.of("small pores", "skin"))
    coverage = replace(small.coverage, scan=scan, gaps=gaps, inspected=scan.extent.buried)
    placed = place_rules(work, as_rules(RULES), volume, None)
    result = replace(small, scan=scan, found=found, coverage=coverage, placed=placed)
    replace(result, judgement=result.judge(RULES)).save(folder)
    print(f"Saved {len(table):,} defects in a scan of {side}^3 voxels")


def processor_time() -> float:
    """Return the seconds that the server, the browser and its driver have had, whatever else is running."""
    return sum(sum(one.cpu_times()[:4]) for one in psutil.Process().children(recursive=True))


def time_steps(page: Page, when: str) -> None:
    figures = []
    for key, axis in zip("123", "zyx", strict=True):
        page.keyboard.press(key)
        page.wait_for_timeout(500)
        view = page.locator(f"#view-{axis}")
        is_low = view.locator("input").evaluate("slider => slider.value < slider.max / 2")
        before = processor_time()
        times = view.evaluate(STEP, ["ArrowUp" if is_low else "ArrowDown", STEPS])
        work = 1000 * (processor_time() - before) / STEPS
        figures.append(
            f"{axis} {statistics.median(times):.0f} ms (at worst {max(times):.0f}, CPU {work:.0f})"
        )
    print(f"  a step, {when}: {', '.join(figures)}", flush=True)


def time_review(browser: Browser, result: Path) -> None:
    page = browser.new_page(viewport={"width": 1920, "height": 1200})
    page.set_default_timeout(300_000)
    command = [sys.executable, "-m", "flawlight", "review", str(result), "--no-browser"]
    before = processor_time()
    start, server = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def wait_for(selector: str, what: str, since: float) -> None:
        page.wait_for_selector(selector, state="attached")
        print(f"  {what}: {time.perf_counter() - since:.1f} s", flush=True)

    try:
        page.goto(server.stdout.readline().split()[-1], wait_until="commit")
        wait_for("#view-z[data-slice]", "the first slice", start)
        print(f"    CPU {processor_time() - before:.1f} s")
        time_steps(page, "while the result loads and the scan is copied")
        wait_for("#queue .task", "the queue", start)
        wait_for("#progress[hidden]", "the scan copied and checked", start)
        wait_for("#view-3d[data-selected]", "the 3D view", start)
        time_steps(page, "close to a defect")
        for key in "0f":
            page.keyboard.press(key)
        time_steps(page, "with the whole slice at full size, and outlines")
        page.keyboard.press("p")
        time_steps(page, "the same with probability")
        page.keyboard.press("d")
        page.fill("#decision [name=name]", "Inspector")
        page.fill("#decision [name=reason]", "A benchmark")
        page.keyboard.press("Enter")
        wait_for("#decision:not([open])", "a decision, until its verdict shows", time.perf_counter())
        page.keyboard.press("s")
        page.click("[value=sign]")
        wait_for("#signing:not([open])", "the signed PDF", time.perf_counter())
    finally:
        page.close()
        server.send_signal(signal.SIGINT)
    print(f"  the server's peak memory: {os.wait4(server.pid, 0)[2].ru_maxrss * 1024 / 1e9:.2f} GB")


def time_peer(path: Path) -> None:
    figures = []
    for axis, name in enumerate("zyx"):
        voxels, times = tifffile.memmap(path, mode="r"), []
        for index in range(STEPS):
            start = time.perf_counter()
            np.array(np.moveaxis(voxels, axis, 0)[len(voxels) // 2 + index])
            times.append(1000 * (time.perf_counter() - start))
        figures.append(f"{name} {statistics.median(times):.0f} ms (at worst {max(times):.0f})")
    print(f"The peer, which draws nothing and keeps the whole file mapped: {', '.join(figures)}")


def build(folder: Path, side: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_scan(folder / "scan.tif", block := porous_block(), side, None)
    write_scan(folder / "compressed.tif", block, side, "zstd")
    write_result(folder / "saved", block, folder / "scan.tif")
    (folder / "scan.tif").rename(folder / "uncompressed.tif")


def main(folder: Path, side: int = 1024) -> None:
    scan, saved, result = folder / "scan.tif", folder / "saved", folder / "result"
    scans = {name: folder / f"{name}.tif" for name in ("compressed", "uncompressed")}
    if not scans["uncompressed"].exists():
        build(folder, side)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        for name, path in scans.items():
            print(
                f"The {name} TIFF stack, with a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores",
                flush=True,
            )
            shutil.rmtree(result, ignore_errors=True)
            scan.unlink(missing_ok=True)
            scan.hardlink_to(path)
            time_review(browser, shutil.copytree(saved, result))
    time_peer(scans["uncompressed"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
