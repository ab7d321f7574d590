"""How hard the simulator's default scans are: block F1 of two classical methods, each tuned in hindsight."""

import itertools

import numpy as np
from scipy import ndimage as ndi
from skimage.filters import threshold_otsu
from skimage.measure import block_reduce
from sklearn.metrics import precision_recall_curve

from flawlight.simulate import simulate_scan

SCANS = 12


def blocks(volume: np.ndarray) -> np.ndarray:
    return block_reduce(volume, 16, np.max).ravel()


def best_f1(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, _ = precision_recall_curve(truth, scores)
    return float((2 * precision * recall / np.maximum(precision + recall, 1e-9)).max())


def otsu(grey: np.ndarray) -> np.ndarray:
    solid = grey > threshold_otsu(grey)
    return ndi.binary_fill_holes(solid) & ~solid


def local_contrast(grey: np.ndarray, smoothing: float, skin: int, reach: float) -> np.ndarray:
    smooth = ndi.gaussian_filter(grey, smoothing)
    core = ndi.minimum_filter(ndi.binary_fill_holes(smooth > threshold_otsu(smooth)), 2 * skin + 1)
    weight = ndi.gaussian_filter(core.astype(np.float32), reach)
    deviation = np.abs(smooth - ndi.gaussian_filter(grey * core, reach) / (weight + 1e-6))
    return deviation / np.median(deviation[core]) * core


def main() -> None:
    parts = [simulate_scan(seed=seed) for seed in range(1000, 1000 + SCANS)]
    greys = [part.scan.data.astype(np.float32) for part in parts]
    truth = np.concatenate([blocks(part.mask) for part in parts])
    print(f"{truth.mean():.1%} of {truth.size} blocks are anomalous")
    print(f"Otsu, holes filled: F1 {best_f1(truth, np.concatenate([blocks(otsu(g)) for g in greys])):.3f}")
    scores = {
        setting: best_f1(truth, np.concatenate([blocks(local_contrast(grey, *setting)) for grey in greys]))
        for setting in itertools.product((0.5, 0.8, 1.2), (1, 2, 3), (2.5, 5))
    }
    best = max(scores, key=scores.__getitem__)
    print(f"Local contrast, best of {len(scores)} (smoothing, skin, reach) = {best}: F1 {scores[best]:.3f}")


if __name__ == "__main__":
    main()
