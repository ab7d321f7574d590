"""Inspect a batch's small scans two at a time, ahead of their turn to be saved."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

SMALL = 256**3
"""Voxels. Such a scan has 8 tiles at most, which keep few cores busy, and is quick to inspect again."""

_AT_ONCE = 2  # a small scan spends so much of its time in Python itself that a third would only wait


def begun_ahead(
    function: Callable[[Item], Result], items: Sequence[Item], is_small: Callable[[Item], bool]
) -> Generator[Future[Result] | None, None, None]:
    """Yield for each of the `items` the future of its `function`, or None if it is left to the caller.

    Only small items are begun, and none beyond a large one, which so has the memory and the cores to itself.
    Close the generator to drop what has not started.
    """
    if len(items) < _AT_ONCE or (threads := torch.get_num_threads()) < _AT_ONCE:
        yield from (None for _ in items)
        return
    for are_small, group in itertools.groupby(items, is_small):
        if are_small:
            yield from _side_by_side(function, group, threads // _AT_ONCE)
        else:
            yield from (None for _ in group)


def _side_by_side(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Future[Result]]:
    begun: deque[Future[Result]] = deque()
    with threadpool_limits(threads, "blas"):  # this limit holds for the whole process
        pool = ThreadPoolExecutor(_AT_ONCE, initializer=_keep_to, initargs=(threads,))
        try:
            for item in items:
                begun.append(pool.submit(function, item))
                if len(begun) > _AT_ONCE:
                    yield begun.popleft()
            while begun:
                yield begun.popleft()
        finally:
            pool.shutdown(cancel_futures=True)


def _keep_to(threads: int) -> None:
    """OpenMP's limit holds for the calling thread alone, and an inspection takes its own from that."""
    torch.get_num_threads()  # torch sets a new thread's limit on first use, which must come before ours
    threadpool_limits(threads, "openmp")
