"""Run a kernel on several threads, which release the GIL, or keep torch to one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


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


@contextmanager
def one_thread() -> Iterator[int]:
    """Keep torch's work in the calling thread to that thread alone, and give the number that it had.

    Threads that share a small operation wait for each other at its end. On a busy machine one of them is
    often not running, and the waiting then takes several times as long as the work.
    """
    import torch

    threads = torch.get_num_threads()  # torch sets a new thread's limit on first use, which must come first
    with _openmp().limit(limits=1):
        yield threads


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")
