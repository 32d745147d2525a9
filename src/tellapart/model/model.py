"""A fitted classifier."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tellapart.classifiers.head import LinearHead
from tellapart.core.arrays import Array, Floats
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError
from tellapart.core.files import write_atomically
from tellapart.data.images import Images, name_each
from tellapart.data.source import Source
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.features.extractor import Extractor

MODEL_NAME = "model.tellapart"

Label = str | int | float | bool


@dataclass(frozen=True)
class Member:
    """One route from an image to scores, and its weight among the model's members."""

    extractor: Extractor
    head: LinearHead
    weight: float = 1.0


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
    """

    classes: tuple[Label, ...]
    members: tuple[Member, ...]
    calibration: Calibration
    decision: Decision
    backbone: str | None = None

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
        for vectors in zip(*streams, strict=True):
            total = np.zeros(len(self.classes), np.float32)
            for member, vector in zip(self.members, vectors, strict=True):
                if isinstance(vector, ImageError):
                    yield vector
                    break
                total += member.weight * member.head(vector)
            else:
                yield total

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A file already there stays whole until the new one is."""
        from tellapart.model.archive import to_bytes

        write_atomically({model_path(path): to_bytes(self)})


def model_path(path: str | os.PathLike[str]) -> Path:
    """Return the model file that a path means: itself, or the one in that run folder."""
    return Path(path, MODEL_NAME) if Path(path).is_dir() else Path(path)
