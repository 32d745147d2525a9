"""The one thread pool. Its tasks are serial and release the GIL."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

from tellapart.core.settings import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_THREAD, _RUN_SECONDS = 200e-6, 4e-3
_thread = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "tellapart", work_alone)


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but not its threads, and would wait for ever.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, ahead: int = 0
) -> Iterator[Result]:
    """Yield ``function(item)`` in order, working only a little ahead so that memory stays flat."""
    if hasattr(_thread, "is_worker"):  # Waiting for the pool from inside it would never end.
        yield from map(function, items)
        return
    yield from in_order(partial(in_pool, function), items, max(ahead, 8 * thread_count()))


def in_pool(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    return _pool().submit(function, *arguments)


def in_order(
    submit: Callable[[Item], Future[Result]], items: Iterable[Item], window: int
) -> Iterator[Result]:
    """Yield the items' results, with no more than ``window`` of them under way."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def work_alone() -> None:
    """Have this thread do all of its work itself, as a worker that was given one core must."""
    _thread.is_worker = True


def map_quick(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `parallel_map`, for items that may take only microseconds.

    Threads would slow those down, by handing the GIL to and fro. So items run on this thread until
    two in a row prove long enough, and the rest go to the pool in runs of a few milliseconds.
    """
    iterator, latest = iter(items), 0.0
    with serial_blas():  # Also here, since the number of threads changes a product's rounding.
        for item in iterator:
            start = time.perf_counter()
            result = function(item)
            before, latest = latest, time.perf_counter() - start
            yield result
            if (seconds := min(before, latest)) > _WORTH_A_THREAD:
                runs = batched(iterator, 1 + int(_RUN_SECONDS / seconds))
                for results in parallel_map(lambda run: list(map(function, run)), runs):
                    yield from results


def map_blocks(function: Callable[[slice], Result], count: int, most: int) -> Iterator[Result]:
    """Yield ``function`` of each run of ``most`` among ``count`` rows, in order.

    The blocks do not depend on the number of threads, so neither does a sum over them.
    """
    blocks = [slice(start, min(start + most, count)) for start in range(0, count, most)]
    if len(blocks) < 2:
        yield from map(function, blocks)
        return
    with serial_blas():
        yield from parallel_map(function, blocks)


def run_blocks(function: Callable[[slice], object], count: int, most: int) -> None:
    """Call `map_blocks` for what the blocks write."""
    deque(map_blocks(function, count, most), maxlen=0)


class _BlasCap:
    """The cap holds for the whole process, so overlapping callers must share one."""

    lock = threading.Lock()
    holders = 0
    limiter: Any = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep each matrix product on its own thread, while the pool supplies the parallelism."""
    with _BlasCap.lock:
        if not _BlasCap.holders:
            _BlasCap.limiter = _blas("scipy.linalg" in sys.modules).limit(limits=1)
        _BlasCap.holders += 1
    try:
        yield
    finally:
        with _BlasCap.lock:
            _BlasCap.holders -= 1
            if not _BlasCap.holders:
                _BlasCap.limiter.restore_original_limits()


@cache
def _blas(with_scipy: bool) -> Any:
    """Find the loaded libraries, which is slow; again once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def batched(
    items: Iterable[Item], size: int, *, weigh: Callable[[Item], int] | None = None, most: int = 0
) -> Iterator[list[Item]]:
    """Yield lists of ``size`` items; shorter at the end, or once they ``weigh`` over ``most``."""
    batch, weight = list[Item](), 0
    for item in items:
        batch.append(item)
        weight += weigh(item) if weigh else 0
        if len(batch) == size or weight > most:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
