"""Time a command, a call, or several calls side by side so that a busy moment slows them all alike."""

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Cost(NamedTuple):
    """The seconds by the clock and of CPU, and the gigabytes at the peak. What is unknown is NaN."""

    seconds: float
    cpu: float = math.nan
    memory: float = math.nan


def measured(*command: object) -> Cost:
    """Run a command, which may exit as Flawlight does with a verdict."""
    start, process = time.perf_counter(), subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 3, 4):
        raise SystemExit(f"{command} failed")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9)


def flawlight(*arguments: object) -> Cost:
    """Run one of Flawlight's commands."""
    return measured(sys.executable, "-m", "flawlight", *arguments)


def timed(call: Callable[..., object], /, *arguments: Any, **options: Any) -> Cost:
    """Make one call in this process."""
    start, cpu = time.perf_counter(), time.process_time()
    call(*arguments, **options)
    return Cost(time.perf_counter() - start, time.process_time() - cpu)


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
