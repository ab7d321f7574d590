"""The default detector for photographs: its speed beside another checkout's, and what it finds.

    python benchmarks/images.py speed DATA OTHER   fits and scores beside the checkout in the folder OTHER
    python benchmarks/images.py accuracy DATA      image and pixel AUROC on a data set in the MVTec AD layout
    python benchmarks/images.py boards             wrong assemblies on simulated boards
    python benchmarks/images.py scenes             faint flaws in simulated textures and objects

Times are CPU seconds on one thread, after the imports and the backbone are loaded. Set
ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2 to run as a processor without bfloat16 would.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import typer

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
def speed(data: Path, other: Path, sound: int = 36, scored: int = 36) -> None:
    """From 32 sound images on, the bank is full, so fitting takes the same time for each further image."""
    training, test = _spread(data / "train", sound), _spread(data / "test", scored)
    os.environ["OMP_NUM_THREADS"] = "1"
    with (
        tempfile.TemporaryDirectory() as folder,
        _worker(other) as theirs,
        _worker(Path(__file__).parents[1]) as ours,
    ):
        models = {theirs: Path(folder, "theirs"), ours: Path(folder, "ours")}
        fits = [pool.submit(_fit, training, model).result() for pool, model in models.items()]
        runs = [(theirs, models[theirs]), (ours, models[ours]), (ours, models[theirs])]
        results = np.array(
            [[pool.submit(_score, model, path).result() for pool, model in runs] for path in test]
        )
    seconds, scores, flagged = results.T
    for name, (slow, fast) in (("fit", np.array(fits) / len(training)), ("score", seconds[:2].mean(axis=1))):
        print(f"{name}: {fast:.3f} s an image, against {slow:.3f} s: {slow / fast:.2f} times as fast")
    print(
        f"The other's model, read here: {seconds[2].mean():.3f} s an image, "
        f"{(flagged[0] != flagged[2]).sum()} of {len(test)} decisions differ, "
        f"and scores by at most {abs(scores[0] - scores[2]).max():.1g}"
    )


@app.command()
def accuracy(data: Path, out: Path | None = None) -> None:
    """Also gives the pixel AUROC at each image's own size, and how the outlines compare with the masks."""
    from sklearn.metrics import roc_auc_score

    from flawlight import ImageDetector
    from flawlight.images.scoring import mask_of

    start = time.process_time()
    detector = ImageDetector().fit(data)
    print(f"Fitted {detector.model.images} images in {time.process_time() - start:.0f} s")
    result = detector.score(data)
    print(result.summary["labelled"])
    if out:
        detector.save(out / "model.safetensors")
        result.save(out)
    masks = [mask_of(item, *heat.shape) for item, heat in zip(result.items, result.heat_maps, strict=True)]
    masks = [
        np.zeros(heat.shape, bool) if mask is None else mask
        for mask, heat in zip(masks, result.heat_maps, strict=True)
    ]
    pooled = (np.concatenate([one[::3, ::3].ravel() for one in maps]) for maps in (masks, result.heat_maps))
    print(f"Pixel AUROC at the images' own sizes: {roc_auc_score(*pooled):.3f}")
    _print_regions(result, masks)


@app.command()
def boards(designs: int = 2, first: int = 20, count: int = 20) -> None:
    """For each design, `count` boards are learnt from, and as many sound and wrong ones are scored."""
    from flawlight import ImageDetector
    from flawlight.simulate.boards import FAULTS, simulate_board

    for design in range(first, first + designs):
        seeds = iter(range(3 * count * design, 3 * count * (design + 1)))
        sound = [simulate_board(next(seeds), design=design).image for _ in range(2 * count)]
        wrong = [simulate_board(seed, FAULTS[seed % len(FAULTS)], design=design) for seed in seeds]
        detector = ImageDetector().fit(sound[:count])
        result, alarms = detector.score([board.image for board in wrong]), detector.score(sound[count:])
        print(
            f"Design {design}: flagged {result.summary['flagged']} of {count} wrong boards and "
            f"{alarms.summary['flagged']} of {count} sound ones, at a rate of {result.model.rule.rate:.0%}"
        )
        _print_regions(result, [board.truth for board in wrong])


@app.command()
def scenes() -> None:
    """For each scene, 40 images are learnt from, and 20 sound and 24 flawed ones are scored."""
    from scenes import SCENES, photograph
    from sklearn.metrics import roc_auc_score

    from flawlight import ImageDetector

    for name, scene in SCENES.items():
        detector = ImageDetector().fit([photograph(scene, seed, False)[0] for seed in range(40)])
        tests = [photograph(scene, seed, seed >= 200) for seed in (*range(100, 120), *range(200, 224))]
        images, masks = zip(*tests, strict=True)
        result = detector.score(images)
        image_auroc = roc_auc_score([mask.any() for mask in masks], result.scores)
        pixel_auroc = roc_auc_score(
            *(np.array(maps)[:, ::3, ::3].ravel() for maps in (masks, result.heat_maps))
        )
        print(f"{name}: image AUROC {image_auroc:.3f}, pixel AUROC {pixel_auroc:.3f}")
        _print_regions(result, list(masks))


def _print_regions(result: Any, masks: list[np.ndarray]) -> None:
    from skimage.draw import polygon2mask

    pairs = [pair for pair in zip(result.regions_by_image, masks, strict=True) if pair[0] and pair[1].any()]
    hits = sum(
        (polygon2mask(mask.shape, found[0].outline[:, ::-1] - 0.5) & mask).any() for found, mask in pairs
    )
    ratio = np.median([sum(region.area for region in found) / mask.sum() for found, mask in pairs])
    print(f"  The first region hits the flaw in {hits} of {len(pairs)}, with {ratio:.1f} times its area")


def _spread(folder: Path, count: int) -> list[Path]:
    paths = sorted(folder.glob("*/*.*"))
    return [paths[index] for index in np.linspace(0, len(paths) - 1, min(count, len(paths))).astype(int)]


def _worker(checkout: Path) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _use, (checkout,))


def _use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout.resolve() / "src"))
    import flawlight

    if not Path(flawlight.__file__).is_relative_to(checkout.resolve()):
        raise SystemExit(f"{checkout}: is not a checkout of Flawlight")


def _fit(paths: list[Path], model: Path) -> float:
    from flawlight import ImageDetector

    ImageDetector(size=28).fit(paths[:3])  # loads the backbone
    start = time.process_time()
    detector = ImageDetector().fit(paths)
    seconds = time.process_time() - start
    detector.save(model)
    return seconds


@cache
def _loaded(model: Path) -> Any:
    from flawlight import ImageDetector

    return ImageDetector.load(model)


def _score(model: Path, path: Path) -> tuple[float, float, bool]:
    detector = _loaded(model)
    start = time.process_time()
    row = detector.score(path).table.row(0, named=True)
    return time.process_time() - start, row["score"], row["is_anomaly"]


if __name__ == "__main__":
    app()
