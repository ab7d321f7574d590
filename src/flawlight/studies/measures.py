"""From a run's block scores to a row of results. Nothing here is fitted to the test scans."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics import precision_recall_curve

from flawlight.stats.metrics import balanced_calibration_error, block_metrics, calibration_error
from flawlight.studies.keeping import Run
from flawlight.volumes.propose.block_map import BlockMap


@dataclass(frozen=True)
class Measured:
    """One run's row of figures, with each test block's raw and calibrated probability and its truth."""

    row: dict[str, Any]
    raw: np.ndarray
    calibrated: np.ndarray
    truth: np.ndarray


def interior_blocks(run: Run) -> Run:
    """Return a run with only the blocks that lie wholly inside the part, for calibrating as for testing."""
    return {
        name: values[run[f"{name.partition('/')[0]}/interior"]] if "/" in name else values
        for name, values in run.items()
    }


def measure(run: Run, score: str, labelled: bool, **names: Any) -> Measured:
    """Return the figures of one run.

    Args:
        run: Its scores.
        score: Which of them to judge the blocks by.
        labelled: Whether the calibration scans give the probabilities and the threshold. Otherwise the run's
            own are used.
        **names: The model, the method and the seed, for the row, and any other name for the score as `named`.
    """
    scores, sizes, in_part = run[f"test/{score}"], run["test/sizes"], run["test/in_part"]
    truth, calls = sizes > 0, None
    prevalence: float | np.ndarray
    if labelled:
        used = run["calibration/in_part"]
        known_scores, known = run[f"calibration/{score}"][used], run["calibration/sizes"][used] > 0
        with warnings.catch_warnings(action="ignore"):  # the study itself reports a score that tells nothing
            curve = BlockMap.fit(known_scores, known, "labels")
        probability, prevalence = curve.probability(scores) * in_part, curve.prevalence
        threshold = best_threshold(curve.probability(known_scores), known)
    else:
        probability, prevalence, threshold = run["test/probability"], run["test/prevalence"][in_part], 0.5
        calls = calibration_error(run["test/calls"], run["test/real_calls"])
    raw = raw_probability(scores, run[f"training/{score}"][run["training/in_part"]]) * in_part
    metrics = block_metrics(
        probability, sizes, threshold, ranking=np.where(in_part, scores, scores.min() - 1)
    )
    row = {
        "model": names["model"],
        "method": names["method"],
        "score": names.get("named", score),
        "seed": names["seed"],
        **{name: metrics.pop(name) for name in ("precision", "recall", "f1", "ece")},
        "ece_raw": calibration_error(raw, truth),
        **{name: metrics.pop(name) for name in ("sda", "luda")},
        **metrics,
        "ece_balanced": balanced_calibration_error(probability[in_part], truth[in_part], prevalence),
        "ece_calls": calls,
        "auroc_of_input": _auroc(run, "input") if score == "error" else None,
        "calibration": "labels" if labelled else "implants",
        "threshold": threshold,
        **{name: run[name].item() for name in ("parameters", "pruned_share", "training_seconds")},
    }
    return Measured(row, raw, probability, truth)


def _auroc(run: Run, score: str) -> float | None:
    scores, sizes = run[f"test/{score}"], run["test/sizes"]
    return block_metrics(0 * scores, sizes, ranking=np.where(run["test/in_part"], scores, scores.min() - 1))[
        "auroc"
    ]


def raw_probability(scores: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Return uncalibrated probabilities, by a mapping that is the same for every method.

    It needs no labels: a logistic curve gives the median of the `training` scores 0.05, and their 95th
    percentile 0.5.
    """
    median, high = np.quantile(training, [0.5, 0.95])
    return expit(np.log(19) * (scores - high) / max(high - median, 1e-9))


def best_threshold(probability: np.ndarray, truth: np.ndarray) -> float:
    """Return the threshold on `probability` that has the best F1 against the `truth`."""
    precision, recall, thresholds = precision_recall_curve(truth, probability)
    return float(thresholds[(2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax()])
