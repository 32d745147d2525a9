"""Grouping a run's images, and keeping what it has seen out of a test."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tellapart.audit.grouping import Grouping, given_groups, group, leaks
from tellapart.audit.roll import Roll, Subject
from tellapart.audit.shortcuts import Shortcut, shortcuts
from tellapart.data.dicom import PATIENT
from tellapart.data.names import counted
from tellapart.search.ledger import Entry, Ledger, groups_of

_EVIDENCE = {"near copies": "as near copies", "related views": "by their looks"}


class Seen(NamedTuple):
    """What a model was made from, and how it was grouped.

    ``flattering`` is the accuracy above which related images make a test score look too good.
    """

    subjects: Sequence[Subject]
    pattern: str | None = None
    finds_groups: bool = True
    flattering: float = 0.0


def grouped(
    entries: Sequence[Entry], ledger: Ledger, *, find: bool, what: str = "training"
) -> tuple[list[Entry], Grouping]:
    """Return the entries with their independent units, and say what was found."""
    if find and entries:
        grouping = group(
            Roll(entries), np.array([entry.row.split == "val" for entry in entries]) * 1
        )
    else:
        grouping = Grouping(given_groups(entries), {})
    if grouping.found:
        ways = ", ".join(
            f"{count:,} {_EVIDENCE.get(way, f'by {way}')}" for way, count in grouping.found.items()
        )
        ledger.note(
            f"Related {what} images were grouped: {ways}. The {len(entries):,} images count as "
            f"{counted(int(grouping.groups.max()) + 1, 'independent group')}."
        )
    pairs = zip(entries, grouping.groups.tolist(), strict=True)
    return [entry._replace(unit=unit) for entry, unit in pairs], grouping


def apart(
    entries: Sequence[Entry], ledger: Ledger, *, find: bool
) -> tuple[list[Entry], list[Entry], Grouping]:
    """Return the grouped training images, the test images that are new, and the grouping."""
    training = [entry for entry in entries if entry.row.split != "test"]
    training, grouping = grouped(training, ledger, find=find)
    testing = [entry for entry in entries if entry.row.split == "test"]
    testing = without_leaks(testing, Seen(training, None, find), ledger)
    return training, grouped(testing, ledger, find=find, what="test")[0], grouping


def note_shortcuts(entries: Sequence[Entry], ledger: Ledger) -> list[Shortcut]:
    found = shortcuts(Roll(entries), groups_of(entries))
    for cue, score, chance in found:
        ledger.note(
            f"The images' {cue} alone can tell the classes apart: {score:.0%} right, where "
            f"guessing gives {chance:.0%}. Unless that holds in use too, the model may have "
            "learned a "
            "shortcut that no score here would show."
        )
    return found


def without_leaks(entries: Sequence[Entry], seen: Seen, ledger: Ledger) -> list[Entry]:
    """Leave out copies of training images and members of their groups, and mark related ones."""
    fingerprints = {subject.fingerprint for subject in seen.subjects}
    names, new = {subject.group for subject in seen.subjects if subject.group}, []
    for entry in entries:
        if entry.fingerprint in fingerprints:
            ledger.skip(entry.name, "the same image is in the training data")
        elif entry.group in names:
            shared = "patient" if str(entry.group).startswith(PATIENT) else f"group {entry.group}"
            ledger.skip(entry.name, f"its {shared} is in the training data")
        else:
            new.append(entry)
    if new and seen.finds_groups and (old := [one for one in seen.subjects if one.thumbnail]):
        checked, new = zip(new, *leaks(old, new), strict=True), []
        for entry, copy, related in checked:
            if copy >= 0:
                ledger.skip(entry.name, f"it is a near copy of the training image {old[copy].name}")
            else:
                new.append(entry._replace(related_to=old[related].name) if related >= 0 else entry)
    if leaked := len(entries) - len(new):
        ledger.note(
            f"Left out of the test score: {counted(leaked, 'image')} of {len(entries):,}, "
            "leaked from the training data as a copy or through a shared group."
        )
    return new
