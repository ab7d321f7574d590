"""The inspection that users hold: a result that can draw its own pages."""

from typing import Any

from flawlight.report.page import index_page, inspection_page
from flawlight.results.index import Row
from flawlight.results.result import Result


class Inspection(Result):
    """What `VolumeDetector.inspect` and `Inspection.load` return.

    It never changes. A loaded one takes new rules and an inspector's decisions, and each of those gives a new
    inspection, which is the next revision in its folder.

    Examples:
        >>> import numpy as np
        >>> from flawlight import VolumeDetector
        >>> scan = np.random.default_rng(0).normal(100, 2, (40, 40, 40))
        >>> scan[19:22, 9:12, 29:32] -= 50
        >>> result = VolumeDetector(detector="contrast").inspect(scan)
        >>> result.judge({"max_count": 0}).outcome
        'reject'
    """

    def page(self, summary: dict[str, Any], *, is_short: bool = False, in_batch: bool = False) -> str:
        """Return the report as HTML.

        Args:
            summary: The result's own.
            is_short: Whether to leave out the pictures.
            in_batch: Whether it links to the index in the folder above.
        """
        return inspection_page(self, summary, is_short, in_batch)

    @staticmethod
    def index_page(rows: list[Row]) -> str:
        """Return the index of a batch as HTML, from its `rows`."""
        return index_page(rows)
