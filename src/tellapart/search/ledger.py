"""Keeping account of a data set's images: which are usable, and which are exact copies."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tellapart.core.arrays import Ints
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError
from tellapart.core.progress import Progress
from tellapart.data.conversion import Bands
from tellapart.data.dataset import Dataset, Row, Skipped
from tellapart.data.depth import Range
from tellapart.data.images import Images
from tellapart.data.names import counted, some
from tellapart.data.survey import Form, survey

Result = TypeVar("Result")

_SKIPS_SHOWN = 10


class Entry(NamedTuple):
    """An image that could be decoded, and its ``position`` in the data set.

    ``unit`` numbers the images that must be held out together.
    ``related_to`` names a training image that a test image resembles.
    """

    row: Row
    label: str
    fingerprint: str
    value_range: Range | None
    form: Form
    thumbnail: bytes
    position: int = 0
    unit: int = 0
    related_to: str | None = None

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def group(self) -> str | None:
        return self.row.group


def images_of(entries: Sequence[Entry]) -> Images:
    return Dataset([entry.row for entry in entries]).images


def groups_of(entries: Sequence[Entry]) -> Ints:
    """Number the independent units from 0."""
    return np.unique([entry.unit for entry in entries], return_inverse=True)[1]


class Ledger:
    """Collects the skipped files and the notes of one job, and says each as it arises.

    ``check_time`` is called after each image, and raises to end a reading that has run late.
    """

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.skipped: list[Skipped] = []
        self.notes: list[str] = []
        self.missing_weights: str | None = None
        self.is_interrupted = False
        self.check_time: Callable[[], None] = lambda: None

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.progress.note(text)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(path, reason))
        if len(self.skipped) <= _SKIPS_SHOWN:
            self.progress.note(f"Skipped {path}: {reason}")
        elif len(self.skipped) == _SKIPS_SHOWN + 1:
            self.progress.note("More files are skipped; the summary lists them all.")

    @property
    def first_skip(self) -> str:
        """A sentence on the first skipped file, to end an error with; empty if there is none."""
        return "".join(f" Skipped {path}: {reason}." for path, reason in self.skipped[:1])

    def warn(self) -> None:
        """Tell a program, which sees no notes, what it must not miss."""
        if self.skipped:
            listed = some((f"{path} ({reason})" for path, reason in self.skipped), 3)
            warnings.warn(f"Skipped {counted(len(self.skipped), 'image')}: {listed}", stacklevel=3)
        if self.is_interrupted:
            warnings.warn("Interrupted; the best model so far is kept.", stacklevel=3)
        if self.missing_weights:
            warnings.warn(
                f"Trained without pretrained weights. {self.missing_weights}", stacklevel=3
            )

    def keep_readable(
        self, entries: Sequence[Entry], results: Iterable[Result | ImageError], title: str
    ) -> Iterator[tuple[Entry, Result]]:
        """Pair entries with their results under a progress bar, skipping the unreadable."""
        tracked = self.progress.track(results, len(entries), title)
        for entry, result in zip(entries, tracked, strict=True):
            self.check_time()
            if isinstance(result, ImageError):
                self.skip(entry.row.name, result.reason)
            else:
                yield entry, result

    def admit(self, dataset: Dataset, bands: Bands | None, cache: FeatureCache) -> list[Entry]:
        """Return the images that can be decoded, and account for all others."""
        labels = ["|".join(row.labels) for row in dataset.rows]
        for text in dataset.notes:
            self.note(text)
        for skipped in dataset.skipped:
            self.skip(*skipped)
        entries, stacks, patients = [], [], set()
        surveyed = survey(dataset.images, bands, self.progress, cache)
        for position, (row, label, facts) in enumerate(
            zip(dataset.rows, labels, surveyed, strict=True)
        ):
            if isinstance(facts, ImageError):
                self.skip(row.name, facts.reason)
                continue
            fingerprint, value_range, has_more_frames, form, thumbnail, patient = facts
            if patient and row.group is None:
                row = row._replace(group=patient)
                patients.add(patient)
            entries.append(Entry(row, label, fingerprint, value_range, form, thumbnail, position))
            if has_more_frames:
                stacks.append(row.name)
        if patients and any(labels):
            self.note(f"DICOM files are grouped by their {counted(len(patients), 'patient')}.")
        if stacks:
            self.note(
                f"Only the first page or frame is read of {counted(len(stacks), 'file')}: "
                f"{some(stacks, 3)}. To use other pages of a TIFF, train with --bands."
            )
        if any(labels):
            self._note_copies(entries)
        return entries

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
