"""Keeping account of a data set's images: which are usable, which are copies, which leak."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from tellapart.core.arrays import Ints
from tellapart.core.errors import ImageError
from tellapart.core.progress import Progress
from tellapart.data.conversion import Bands
from tellapart.data.dataset import Dataset, Row, Skipped
from tellapart.data.depth import Range
from tellapart.data.images import Images
from tellapart.data.names import counted, some
from tellapart.data.survey import survey
from tellapart.evaluation.folds import link_groups

Result = TypeVar("Result")

_SKIPS_SHOWN = 10


class Entry(NamedTuple):
    """An image whose header could be read."""

    row: Row
    label: str
    fingerprint: str
    value_range: Range | None


class Seen(NamedTuple):
    """What a model was trained on, for telling whether another image is new to it."""

    fingerprints: frozenset[str]
    groups: frozenset[str]
    pattern: str | None = None

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str | None]]) -> "Seen":
        """Take each training image's fingerprint and group."""
        listed = list(pairs)
        return cls(
            frozenset(key for key, _ in listed), frozenset(group for _, group in listed if group)
        )


def images_of(entries: Sequence[Entry]) -> Images:
    return Dataset([entry.row for entry in entries]).images


def groups_of(entries: Sequence[Entry]) -> Ints:
    """Number the independent units: a named group, joined with every copy of its images."""
    return link_groups(
        [entry.row.group for entry in entries], [entry.fingerprint for entry in entries]
    )


class Ledger:
    """Collects the skipped files and the notes of one job, and says each as it arises."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.skipped: list[Skipped] = []
        self.notes: list[str] = []
        self.missing_weights: str | None = None

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.progress.note(text)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(path, reason))
        if len(self.skipped) <= _SKIPS_SHOWN:
            self.progress.note(f"Skipped {path}: {reason}")
        elif len(self.skipped) == _SKIPS_SHOWN + 1:
            self.progress.note("More files are skipped; the summary lists them all.")

    def keep_readable(
        self, entries: Sequence[Entry], results: Iterable[Result | ImageError], title: str
    ) -> Iterator[tuple[Entry, Result]]:
        """Pair entries with their results under a progress bar, skipping the unreadable."""
        tracked = self.progress.track(results, len(entries), title)
        for entry, result in zip(entries, tracked, strict=True):
            if isinstance(result, ImageError):
                self.skip(entry.row.name, result.reason)
            else:
                yield entry, result

    def admit(self, dataset: Dataset, bands: Bands | None) -> list[Entry]:
        """Return the images whose headers can be read, and account for all others."""
        labels = dataset.labels
        for text in dataset.notes:
            self.note(text)
        for skipped in dataset.skipped:
            self.skip(*skipped)
        entries, stacks = [], []
        surveyed = survey(dataset.images, bands, self.progress)
        for row, label, facts in zip(dataset.rows, labels, surveyed, strict=True):
            if isinstance(facts, ImageError):
                self.skip(row.name, facts.reason)
                continue
            entries.append(Entry(row, label, facts.fingerprint, facts.value_range))
            if facts.has_more_frames:
                stacks.append(row.name)
        if stacks:
            self.note(
                f"Only the first page or frame is read of {counted(len(stacks), 'file')}: "
                f"{some(stacks, 3)}. To use other pages of a TIFF, train with --bands."
            )
        self._note_copies(entries)
        return entries

    def without_leaks(self, entries: Sequence[Entry], seen: Seen) -> list[Entry]:
        """Leave out the images that are, or share a group with, training images."""
        new = []
        for entry in entries:
            if entry.fingerprint in seen.fingerprints:
                self.skip(entry.row.name, "the same image is in the training data")
            elif entry.row.group in seen.groups:
                self.skip(entry.row.name, f"its group {entry.row.group} is in the training data")
            else:
                new.append(entry)
        if leaked := len(entries) - len(new):
            self.note(
                f"Left out of the test score: {counted(leaked, 'image')} of {len(entries):,}, "
                "leaked from the training data as a copy or through a shared group."
            )
        return new

    def _note_copies(self, entries: Sequence[Entry]) -> None:
        by_content = defaultdict(list)
        for entry in entries:
            by_content[entry.fingerprint].append(entry)
        copies = [same for same in by_content.values() if len(same) > 1]
        conflicts = [
            " = ".join(f"{entry.row.name} ({entry.label})" for entry in same[:4])
            for same in copies
            if len({entry.label for entry in same}) > 1
        ]
        if copies:
            self.note(
                f"Found exact copies of {counted(len(copies), 'image')}. Copies are held out "
                "together, so they cannot flatter the score."
            )
        if conflicts:
            self.note(f"The same image stands under two classes: {some(conflicts, 10)}.")
