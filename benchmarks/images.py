"""The default detector for photographs: its speed beside anomalib's PatchCore, and what it finds.

    python benchmarks/images.py speed DATA PEER    images a second and AUROC; patchcore.py describes PEER
    python benchmarks/images.py accuracy DATA      image and pixel AUROC on a data set in the MVTec AD layout
    python benchmarks/images.py boards             wrong assemblies on simulated boards
    python benchmarks/images.py scenes             faint flaws in simulated textures and objects

Times are CPU seconds on one thread, after the imports and the backbone are loaded. Set
ONEDNN_MAX_CPU_ISA=AVX2 and ATEN_CPU_CAPABILITY=avx2 to run as a processor without bfloat16 would.
"""

import os
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
def speed(data: Path, peer: Path, sound: int = 60, sizes: str = "448,224,168") -> None:
    """All learn from the same `sound` images, and take turns to score each test image from its file.

    PatchCore's search grows with the sound images, and Flawlight's does not. PatchCore's fit takes minutes,
    so its model is kept in PEER for the next run.
    """
    os.environ["OMP_NUM_THREADS"] = "1"
    import patchcore
    from sklearn.metrics import roc_auc_score

    from flawlight import ImageDetector

    training, test = _spread(data / "train", sound), sorted(data.glob("test/*/*.*"))
    command, folder = [peer / "bin" / "python", patchcore.__file__], peer / f"{data.name}-{sound}"
    if not all((folder / file).exists() for file in patchcore.FORMS.values()):
        subprocess.run([*command, "fit", folder, *training], check=True)
    with ExitStack() as stack:
        scorers = {}
        for form, file in patchcore.FORMS.items():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen([*command, "score", folder / file], **pipes))
            scorers[f"PatchCore, {form}"] = partial(_ask, process)
        for size in map(int, sizes.split(",")):
            scorers[f"Flawlight, size {size}"] = partial(_score, ImageDetector(size=size).fit(training))
        # The first round only warms up.
        results = np.array([[score(path) for score in scorers.values()] for path in [test[0], *test]])[1:]
    flawed = np.array([path.parent.name != "good" for path in test])
    draws = np.random.default_rng(0).integers(len(test), size=(500, len(test)))
    for name, (seconds, scores) in zip(scorers, results.transpose(1, 2, 0), strict=True):
        gains = [np.diff([roc_auc_score(flawed[d], s[d]) for s in (results[:, 0, 1], scores)]) for d in draws]
        print(
            f"{name}: {1 / seconds.mean():.1f} images a second, image AUROC "
            f"{roc_auc_score(flawed, scores):.3f} (95 % interval of its gain over the first: "
            "{:+.3f} to {:+.3f})".format(*np.quantile(gains, [0.025, 0.975]))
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


def _ask(peer: subprocess.Popen, path: Path) -> tuple[float, float]:
    print(path, file=peer.stdin, flush=True)
    seconds, score = peer.stdout.readline().split()
    return float(seconds), float(score)


def _score(detector: Any, path: Path) -> tuple[float, float]:
    start = time.process_time()
    score = detector.score(path).scores[0]
    return time.process_time() - start, score


if __name__ == "__main__":
    app()
