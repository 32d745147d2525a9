"""What the audit knows of a set of images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from tellapart.core.arrays import Ints, Pixels
from tellapart.data.survey import THUMBNAIL, Form


class Subject(Protocol):
    """``group`` is the patient, video or part that the user named, if any."""

    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...
    @property
    def group(self) -> str | None: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def form(self) -> Form: ...
    @property
    def thumbnail(self) -> bytes: ...


class Record(NamedTuple):
    """The plainest `Subject`."""

    name: str
    label: str
    group: str | None
    fingerprint: str
    form: Form
    thumbnail: bytes


@dataclass(frozen=True)
class Roll:
    """Subjects, with the arrays that the checks share."""

    subjects: Sequence[Subject]

    def __len__(self) -> int:
        return len(self.subjects)

    @cached_property
    def thumbnails(self) -> Pixels:
        joined = b"".join(subject.thumbnail for subject in self.subjects)
        return np.frombuffer(joined, np.uint8).reshape(-1, *THUMBNAIL)

    @cached_property
    def truth(self) -> Ints:
        return np.unique([subject.label for subject in self.subjects], return_inverse=True)[1]

    @cached_property
    def class_sizes(self) -> Ints:
        """The size of each image's class."""
        return np.bincount(self.truth)[self.truth]
