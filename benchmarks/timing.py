"""Time several calls side by side, so that a busy moment slows them all alike."""

import statistics
import time
from collections.abc import Callable


def median_seconds(
    calls: dict[str, Callable[[], object]], rounds: int, least: float = 0.05
) -> dict[str, float]:
    """Return each call's median time over interleaved rounds, each at least `least` seconds long."""

    def seconds(call: Callable[[], object]) -> float:
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < least:
            call()
            count += 1
        return (time.perf_counter() - start) / count

    times = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: statistics.median(one[name] for one in times) for name in calls}
