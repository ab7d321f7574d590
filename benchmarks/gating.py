"""Whether the verdicts on photographs can gate a line. DATA is a data set in the MVTec AD layout.

python benchmarks/gating.py few DATA      the verdicts of models that learn from a few sound images
python benchmarks/gating.py strays DATA   what flawed images among the sound ones cost
python benchmarks/gating.py sizes         the lengths of spots and scratches in 12 megapixels
"""

import warnings
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage as ndi

from flawlight import ImageDetector

app = typer.Typer(add_completion=False, help=__doc__)

SHAPE = 3000, 4000


def split(data: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Return the training images, the sound test images and the flawed ones."""
    test = sorted(data.glob("test/*/*.*"))
    sound = [one for one in test if one.parent.name == "good"]
    return sorted(data.glob("train/good/*.*")), sound, [one for one in test if one not in sound]


def drawn(paths: list[Path], count: int, seed: int) -> list[Path]:
    return [paths[at] for at in np.random.default_rng(seed).permutation(len(paths))[:count]]


@app.command()
def few(data: Path, count: int = 30, first: int = 0, draws: int = 3) -> None:
    training, sound, flawed = split(data)
    for seed in range(first, first + draws):
        detector = ImageDetector().fit(drawn(training, count, seed))
        summaries = [detector.score(paths).summary for paths in (sound, flawed)]
        print(f"Draw {seed}: sound {summaries[0]['verdicts']}, flawed {summaries[1]['verdicts']}")
        print(f"  {len(detector.strays)} left out. {summaries[0]['sensitivity']}", flush=True)


@app.command()
def strays(data: Path, share: float = 0.05, seed: int = 0) -> None:
    training, sound, flawed = split(data)
    planted = drawn(flawed, round(share * len(training) / (1 - share)), seed)
    others = [one for one in flawed if one not in planted]
    for name, extra in (("Clean", []), ("With strays", planted)):
        detector = ImageDetector().fit(training + extra)
        named = [Path(one.name) in planted for one in detector.strays]
        print(f"{name}: {sum(named)} of {len(extra)} strays and {named.count(False)} sound images are named")
        for kind, paths in (("flawed", others), ("sound", sound)):
            summary = detector.score(paths).summary
            print(
                f"  Of {len(paths)} {kind}: {summary['flagged']} flagged, {summary['verdicts']}", flush=True
            )


def sheet(seed: int) -> np.ndarray:
    """Return brushed metal in uneven light."""
    rng = np.random.default_rng(seed)
    grain = ndi.gaussian_filter(rng.standard_normal(SHAPE, "f4"), (0.8, 3))
    light = ndi.zoom(ndi.zoom(rng.normal(0, 4, (3, 4)), 25), 40, order=0)
    return 140 + 35 * grain + light.astype("f4")


@app.command()
def sizes(seed: int = 0) -> None:
    detector = ImageDetector().fit([sheet(seed + at).astype(np.uint8) for at in range(20)])
    print(detector.model.trials.describe(detector.model.rule.band[0]))
    rng, y, x = np.random.default_rng(seed), *np.ogrid[: SHAPE[0], : SHAPE[1]]
    for length in (10, 20, 50, 100, 200):
        for kind, width in (("spot", length), ("scratch", 3 + length / 50)):
            centre, turn = rng.uniform(0.1, 0.9, 2) * SHAPE, rng.uniform(0, np.pi)
            along = ((y - centre[0]) + 1j * (x - centre[1])) * np.exp(1j * turn)
            beyond = np.maximum(abs(along.real) - (length - width) / 2, 0)
            inside = np.clip(width / 2 + 0.5 - np.hypot(beyond, along.imag), 0, 1)
            image = sheet(int(rng.integers(1000, 10**6))) + rng.choice([-90, 90]) * inside
            result = detector.score(image.clip(0, 255).astype(np.uint8))
            found = [f"{one.length:.0f}" + "?" * (not one.measured) for one in result.look(0).flaws]
            print(f"{kind} of {length}: {result.verdict}, measured as {', '.join(found) or '-'}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    app()
