"""Read scans, drawings, photographs and models, and write results safely."""

from flawlight.io.scans.opening import open_volume
from flawlight.io.volume import Volume

__all__ = ["Volume", "open_volume"]
