"""Looking a data set over for what would spoil training or its scores. No file is changed."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tellapart.audit.grouping import copy_sets, leaks
from tellapart.audit.oddities import oddities
from tellapart.audit.roll import Roll
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.dataset import SPLITS, Dataset
from tellapart.data.layouts import read_dataset
from tellapart.data.names import counted, natural_key, some
from tellapart.evaluation.folds import members_of
from tellapart.evaluation.metric import UNEVEN
from tellapart.evaluation.suspects import suspect_labels
from tellapart.search.leaks import grouped, note_shortcuts
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.options import Options
from tellapart.search.training import train

KINDS = {
    "unreadable": "Files that take no part",
    "leak": "Leaks from training into validation or test",
    "conflict": "Copies with different labels",
    "suspect": "Labels that look wrong",
    "duplicate": "Duplicates",
    "blank": "Blank images",
    "odd": "Odd files",
}
_FEW = 5


class Finding(NamedTuple):
    """``kind`` is a key of `KINDS`; ``other`` is the image that it copies or is related to."""

    kind: str
    path: str
    label: str
    reason: str
    other: str | None = None


@dataclass(frozen=True)
class Inspection:
    """``counts`` has each split's images per class, and ``notes`` what concerns the whole set."""

    counts: dict[str, dict[str, int]]
    findings: list[Finding]
    notes: list[str]
    checked_labels: bool
    entries: list[Entry] = field(repr=False)


class _Bars(Progress):
    """Shows progress, and none of the notes that the inspection has made already."""

    def note(self, text: str) -> None:
        pass


def inspect(
    data: Dataset | str | os.PathLike[str],
    *,
    check_labels: bool = True,
    backbone: str | os.PathLike[str] | None = DEFAULT_BACKBONE,
    size: int | None = None,
    bands: Sequence[int] | None = None,
    verbose: bool = False,
) -> Inspection:
    """Find duplicates, leaks, conflicting and suspect labels, blank and odd files, and imbalance.

    To ``check_labels``, the default classifier is cross-validated on all splits together.
    """
    dataset = data if isinstance(data, Dataset) else read_dataset(data)
    options, ledger = (
        Options.of(backbone, size, bands, "auto", None, 0),
        Ledger(_Bars(shown=verbose)),
    )
    with FeatureCache(Progress(shown=verbose)) as cache:
        entries = ledger.admit(dataset, options.bands, cache)
    if not entries:
        raise TellapartError(f"There is no usable image.{ledger.first_skip}")
    roll = Roll(entries)
    findings = [Finding("unreadable", path, "", reason) for path, reason in ledger.skipped]
    findings += [*_copies(roll), *_leaks(entries)]
    findings += [
        Finding(kind, entries[at].name, entries[at].label, why) for at, kind, why in oddities(roll)
    ]
    if training := [entry for entry in entries if entry.row.split != "test"]:
        note_shortcuts(grouped(training, ledger, find=True)[0], ledger)
    counts = {}
    for split in SPLITS:
        if tally := Counter(one for e in entries if e.row.split == split for one in e.row.labels):
            counts[split] = {name: tally[name] for name in sorted(tally, key=natural_key)}
    _note_balance(counts, ledger)
    if check_labels := check_labels and roll.truth.max() > 0 and not dataset.multi_label:
        findings += _suspects(entries, options, ledger)
    findings.sort(key=lambda finding: list(KINDS).index(finding.kind))
    return Inspection(counts, findings, ledger.notes, bool(check_labels), entries)


def _copies(roll: Roll) -> Iterator[Finding]:
    for rows in members_of(copy_sets(roll)):
        first, *others = (roll.subjects[row] for row in rows)
        for entry in others:
            is_conflict = entry.label != first.label
            how = "an exact" if entry.fingerprint == first.fingerprint else "a near"
            reason = f"it is {how} copy of {first.name}" + f", labelled {first.label}" * is_conflict
            yield Finding(
                "conflict" if is_conflict else "duplicate",
                entry.name,
                entry.label,
                reason,
                first.name,
            )


def _leaks(entries: list[Entry]) -> Iterator[Finding]:
    for place, split in enumerate(SPLITS):
        old = [entry for entry in entries if entry.row.split in list(SPLITS)[:place]]
        new = [entry for entry in entries if entry.row.split == split]
        if not old or not new:
            continue
        members = {entry.group: row for row, entry in enumerate(old) if entry.group}
        for entry, copy, related in zip(new, *leaks(old, new), strict=True):
            ways = {
                "is a copy of": copy,
                "shares its group with": members.get(entry.group or "", -1),
            }
            for way, row in (ways | {"looks like another view of": related}).items():
                if row >= 0:
                    yield Finding(
                        "leak", entry.name, entry.label, f"it {way} {old[row].name}", old[row].name
                    )
                    break


def _note_balance(counts: dict[str, dict[str, int]], ledger: Ledger) -> None:
    sizes = next(iter(counts.values()))
    least, most = min(sizes, key=sizes.__getitem__), max(sizes, key=sizes.__getitem__)
    if len(sizes) == 1:
        ledger.note(f"There is only the class {most}; training takes two or more.")
    elif sizes[most] >= UNEVEN * sizes[least]:
        ledger.note(
            f"The classes are imbalanced: {most} has {counted(sizes[most], 'image')}, and {least} "
            f"has {sizes[least]:,}."
        )
    if few := [name for name, size in sizes.items() if size < _FEW]:
        ledger.note(f"Fewer than {_FEW} images: {some(few, 10)}.")
    for split, others in counts.items():
        if absent := [name for name in sizes if name not in others]:
            ledger.note(f"Absent from the {SPLITS[split]} split: {some(absent, 10)}.")
        if extra := [name for name in others if name not in sizes]:
            ledger.note(f"In the {SPLITS[split]} split, but not in training: {some(extra, 10)}.")


def _suspects(entries: list[Entry], options: Options, ledger: Ledger) -> Iterator[Finding]:
    together, own = (
        Dataset([entry.row._replace(split="train") for entry in entries]),
        Ledger(ledger.progress),
    )
    estimate = train(together, options, own, started=time.perf_counter()).estimate
    if own.missing_weights:
        ledger.note(f"Labels were checked without pretrained weights. {own.missing_weights}")
    if estimate is None:
        return
    truth, names = estimate.outcomes.held_out.truth, estimate.outcomes.names
    probabilities = estimate.measures.probabilities
    for row, doubt in zip(
        *suspect_labels(truth, probabilities, np.arange(len(names))), strict=True
    ):
        likely = np.where(np.arange(len(names)) == truth[row], -1, probabilities[row]).argmax()
        reason = f"it looks like {names[likely]}; the label is wrong with a chance of {doubt:.0%}"
        yield Finding("suspect", estimate.entries[row].name, estimate.entries[row].label, reason)
