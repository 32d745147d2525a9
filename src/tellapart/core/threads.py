"""The one thread pool. Its tasks are serial and release the GIL; none submits further tasks."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

from tellapart.core.settings import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="tellapart")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but not its threads, and would wait for ever.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 0
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, working only a little ahead so that memory stays flat."""
    window = max(ahead, 8 * thread_count())
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(_pool().submit(function, item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of ``size`` items; the last may be shorter."""
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
