"""Run a kernel on several threads, which release the GIL, or keep torch to one."""

import ctypes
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
def one_thread() -> Iterator[None]:
    """Keep torch's work in the calling thread to that thread alone.

    Threads that share a small operation wait for each other at its end. On a busy machine one of them is
    often not running, and the waiting then takes several times as long as the work.
    """
    import torch

    torch.get_num_threads()  # torch sets a new thread's limit on first use, which must come before ours
    openmp, limit_mkl = _controls(torch._C.__file__)
    with openmp.limit(limits=1):
        before = limit_mkl(1)
        try:
            yield
        finally:
            limit_mkl(before)


@cache
def _controls(torch_library: str) -> tuple[Any, Callable[[int], int]]:
    """Return what limits OpenMP, and what limits torch's own copy of MKL, which threadpoolctl cannot find.

    MKL follows OpenMP's limit only until someone calls `torch.set_num_threads`. Not every build has it.
    """
    limit_mkl = getattr(ctypes.CDLL(torch_library), "MKL_Set_Num_Threads_Local", lambda _: 0)
    return ThreadpoolController().select(user_api="openmp"), limit_mkl
