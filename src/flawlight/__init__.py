"""Flawlight learns what sound material looks like and finds the defects in scans and photographs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from flawlight.errors import InputError

if TYPE_CHECKING:
    from flawlight.api.comparing import BatchComparison, compare_batches
    from flawlight.api.detector import VolumeDetector
    from flawlight.api.images import ImageDetector
    from flawlight.api.scores import ImageScores
    from flawlight.io import Volume, open_volume
    from flawlight.lots.lot import Lot
    from flawlight.meltpool.watch import grid_meltpool
    from flawlight.report.inspection import Inspection
    from flawlight.volumes.verdicts.judging import Verdict
    from flawlight.volumes.verdicts.rules import Rules

    __version__: str

__all__ = [
    "BatchComparison",
    "ImageDetector",
    "ImageScores",
    "InputError",
    "Inspection",
    "Lot",
    "Rules",
    "Verdict",
    "Volume",
    "VolumeDetector",
    "__version__",
    "compare_batches",
    "grid_meltpool",
    "open_volume",
]

# Imported on first use, so that `flawlight --help` loads neither torch nor Numba.
_HOMES = {
    "BatchComparison": "api.comparing",
    "ImageDetector": "api.images",
    "ImageScores": "api.scores",
    "Inspection": "report.inspection",
    "Lot": "lots.lot",
    "Rules": "volumes.verdicts.rules",
    "Verdict": "volumes.verdicts.judging",
    "Volume": "io",
    "VolumeDetector": "api.detector",
    "compare_batches": "api.comparing",
    "grid_meltpool": "meltpool.watch",
    "open_volume": "io",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("flawlight")
    if name not in _HOMES:
        raise AttributeError(f"module 'flawlight' has no attribute {name!r}")
    return getattr(import_module(f"flawlight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
