"""Notes and progress bars on standard error."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

Item = TypeVar("Item")

_LOG_EVERY_SECONDS = 5.0
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a file name cannot drive the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class Progress:
    """Says what a job is doing, or nothing when ``shown`` is false.

    ``waited`` is the seconds that went into downloads and exports, which no budget counts.
    """

    def __init__(self, *, shown: bool) -> None:
        self.shown, self.waited = shown, 0.0

    @contextmanager
    def once(self, text: str = "") -> Iterator[None]:
        """Announce work that later runs will find done."""
        start, before = time.perf_counter(), self.waited
        if text:
            self.note(f"{text}, once.")
        try:
            yield
        finally:
            self.waited = before + time.perf_counter() - start

    def note(self, text: str) -> None:
        if self.shown:
            print(printable(text), file=sys.stderr, flush=True)

    def track(self, items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
        """Pass ``items`` through, showing how many are done and the time left."""
        if not self.shown or total == 0:
            return iter(items)
        return (_bar if sys.stderr.isatty() else _log)(items, total, title)


SILENT = Progress(shown=False)


def _bar(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    from rich import progress
    from rich.console import Console

    columns = (
        title,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        "left",
    )
    console = Console(stderr=True)
    with progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total=total)


def _log(items: Iterable[Item], total: int, title: str) -> Iterator[Item]:
    start = time.monotonic()
    due = start + 1
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now >= due:
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            print(f"{title}: {done}/{total}, {left} left", file=sys.stderr, flush=True)
            due = now + _LOG_EVERY_SECONDS
