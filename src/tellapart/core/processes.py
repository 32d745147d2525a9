"""Spreading work that holds the GIL over processes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from tellapart.core.settings import thread_count
from tellapart.core.threads import batched, in_order, parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_THREADS, _LEAST_CORES = 1024, 4
"""Starting processes takes about as long as that many images. On few cores, threads keep up."""
_task: list[Callable[[Any], Any]] = []


def map_in_processes(
    function: Callable[[Item], Result], items: Iterable[Item], *, ahead: int, size: int
) -> Iterator[Result]:
    """Like `parallel_map`, in which the first items are done while the processes start.

    Each process gets its copy of ``function`` once, and then ``size`` items at a time.
    """
    rest = iter(items)
    first = list(islice(rest, 2 * _IN_THREADS))
    if len(first) < 2 * _IN_THREADS or thread_count() < _LEAST_CORES:
        yield from parallel_map(function, chain(first, rest), ahead=ahead)
        return
    # Unlike the standard library's, these processes do not run the user's script again.
    from loky import ProcessPoolExecutor

    with ProcessPoolExecutor(thread_count(), initializer=_take, initargs=(function,)) as pool:
        pool.submit(_run, [])
        yield from parallel_map(function, first[:_IN_THREADS], ahead=ahead)
        batches = batched(chain(first[_IN_THREADS:], rest), size)
        yield from chain.from_iterable(
            in_order(partial(pool.submit, _run), batches, 2 * thread_count())
        )


def _take(function: Callable[[Any], Any]) -> None:
    _task[:] = [function]


def _run(items: list[Any]) -> list[Any]:
    return list(map(_task[0], items))
