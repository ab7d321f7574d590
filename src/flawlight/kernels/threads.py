"""Run a kernel on several threads. The kernels release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def in_threads(run: Callable[..., None], shares: Sequence[Sequence[Any]], *shared: Any) -> None:
    """Call ``run(*share, *shared)`` for every share at once. The first runs on the calling thread."""
    first, *others = shares
    if not others:
        run(*first, *shared)
        return
    with ThreadPoolExecutor(len(others)) as pool:  # made afresh, so that it survives a fork
        running = [pool.submit(run, *share, *shared) for share in others]
        run(*first, *shared)
        for job in running:
            job.result()
