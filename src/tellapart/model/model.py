"""A fitted classifier."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tellapart.classifiers.head import Head, LinearHead
from tellapart.classifiers.templates import as_pictures
from tellapart.core.arrays import Array, Floats, Pixels
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError
from tellapart.core.files import write_atomically
from tellapart.core.threads import batched
from tellapart.data.images import Images, name_each
from tellapart.data.source import Source
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.features.extractor import Extractor
from tellapart.features.pixels import PixelStep

MODEL_NAME = "model.tellapart"
_SCORED_AT_ONCE = 512

Label = str | int | float | bool


@dataclass(frozen=True)
class Member:
    """One route from an image to scores, and its weight among the model's members.

    ``scale``, if given, multiplies the features before the head sees them.
    """

    extractor: Extractor
    head: Head
    weight: float = 1.0
    scale: Floats | None = None

    def scores(self, vectors: Sequence[Floats]) -> Floats:
        rows = np.array(vectors, np.float32)
        return self.weight * self.head(rows if self.scale is None else rows * self.scale)


class Prediction(NamedTuple):
    """The answer for one image. If it could not be read, only ``name`` and ``error`` are set."""

    name: str
    label: Label | None = None
    confidence: float | None = None
    probabilities: Floats | None = None
    error: str | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Weighted members, then calibration, then the decision. Get one from `tellapart.load`.

    Attributes
    ----------
    classes : tuple
        The labels, in the order of the columns of `predict_proba`.
    backbone : str or None
        The pretrained network whose weights the model holds.
    method : str or None
        What `--method` would train it again; None for the default classifier's ridge heads.
    """

    classes: tuple[Label, ...]
    members: tuple[Member, ...]
    calibration: Calibration
    decision: Decision
    backbone: str | None = None
    method: str | None = None

    def __repr__(self) -> str:
        return f"<tellapart model of {len(self.classes)} classes>"

    @property
    def classes_(self) -> Array:
        return np.asarray(self.classes)

    def predict(self, images: Images | Iterable[Source]) -> Array:
        """Return the label of each path, PIL image or array; an unreadable one raises."""
        return self.classes_[self.decision(self.predict_proba(images))]

    def predict_proba(self, images: Images | Iterable[Source]) -> Floats:
        """Return (images, classes) probabilities, for classes as common as in training."""
        rows = []
        for scores in self.scores(Images.of(images).named(), FeatureCache()):
            if isinstance(scores, ImageError):
                raise scores
            rows.append(self.calibration(scores))
        return np.reshape(rows, (-1, len(self.classes)))

    def classify(self, images: Images | Iterable[Source]) -> Iterator[Prediction]:
        """Yield each image's `Prediction` as it is done; an unreadable one carries its error."""
        names, named = tee(name_each(images))
        for scores, (_, name) in zip(self.scores(named), names, strict=True):
            if isinstance(scores, ImageError):
                yield Prediction(name, error=scores.reason)
            else:
                probabilities = self.calibration(scores)
                index = int(self.decision(probabilities))
                yield Prediction(
                    name, self.classes[index], float(probabilities[index]), probabilities
                )

    def scores(
        self, images: Iterable[tuple[Source, str]], cache: FeatureCache | None = None
    ) -> Iterator[Floats | ImageError]:
        """Yield each named image's scores before calibration, or the reason why it has none."""
        streams = [
            member.extractor.stream(copy, cache)
            for member, copy in zip(self.members, tee(images, len(self.members)), strict=True)
        ]
        # Other heads are far faster on batches; a linear one can answer as each image is done.
        is_linear = all(isinstance(member.head, LinearHead) for member in self.members)
        is_slow = any(member.extractor.graphs for member in self.members)
        size = 1 if is_linear else 32 if is_slow else _SCORED_AT_ONCE
        for batch in batched(zip(*streams, strict=True), size):
            errors = [next((v for v in own if isinstance(v, ImageError)), None) for own in batch]
            readable = [own for own, error in zip(batch, errors, strict=True) if error is None]
            columns = zip(self.members, zip(*readable, strict=True), strict=False)
            parts = [member.scores(vectors) for member, vectors in columns]
            totals = iter(np.sum(parts, axis=0, dtype=np.float32) if parts else ())
            yield from (error or next(totals) for error in errors)

    def templates(self) -> list[tuple[Label, Pixels]]:
        """Return each class with its weights as a picture, if the model is linear in pixels."""
        extractor, head = self.members[0].extractor, self.members[0].head
        steps = () if extractor.graphs else extractor.steps
        if not (
            len(steps) == 1 and isinstance(steps[0], PixelStep) and isinstance(head, LinearHead)
        ):
            return []
        side = steps[0].size or extractor.conversion.size
        pictures = as_pictures(head.weights, (side, side) if steps[0].grey else (side, side, 3))
        return list(zip(self.classes, pictures, strict=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A file already there stays whole until the new one is."""
        from tellapart.model.archive import to_bytes

        write_atomically({model_path(path): to_bytes(self)})


def model_path(path: str | os.PathLike[str]) -> Path:
    """Return the model file that a path means: itself, or the one in that run folder."""
    return Path(path, MODEL_NAME) if Path(path).is_dir() else Path(path)
