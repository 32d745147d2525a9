"""The record, kept with a run, of how often each test set was scored."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tellapart.core.files import json_bytes
from tellapart.evaluation.intervals import Rate
from tellapart.search.ledger import Entry, Ledger

_RECORD = "state/test_uses.jsonl"
_MARKS, _MATTERS_FROM = 16, 3


def count_use(run: Path, entries: Sequence[Entry], accuracy: Rate, ledger: Ledger) -> int:
    """Return how often these images have been scored, this time included, and say if it matters."""
    marks, uses = set(_marks(entries)), 1
    with suppress(FileNotFoundError):
        for line in (run / _RECORD).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # A line may have been cut short.
                uses += 2 * len(marks.intersection(json.loads(line)["marks"])) >= len(marks)
    if uses >= _MATTERS_FROM:
        # The best of m equally good tries lies up to √(2 ln m) deviations above their mean.
        gain = (accuracy.high - accuracy.low) / 4 * math.sqrt(2 * math.log(uses))
        ledger.note(
            f"This test set has now been scored {uses} times. If its scores steered your choices, "
            f"the best is up to {100 * gain:.1f} points too high; take the final figure from fresh "
            "images."
        )
    return uses


def record_use(run: Path, entries: Sequence[Entry], ledger: Ledger) -> None:
    when = datetime.now(UTC).isoformat(timespec="seconds")
    line = {"when": when, "images": len(entries), "marks": _marks(entries)}
    try:
        with (run / _RECORD).open("ab") as record:
            record.write(json_bytes(line, indent=None))
    except OSError as error:
        ledger.progress.note(f"This use of the test set could not be recorded: {error}")


def _marks(entries: Sequence[Entry]) -> list[str]:
    """Return the least hashes, most of which stay when a few images come or go."""
    return sorted({entry.fingerprint[:10] for entry in entries})[:_MARKS]
