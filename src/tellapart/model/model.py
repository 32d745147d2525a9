"""A fitted classifier."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tellapart.classifiers.head import Head, LinearHead
from tellapart.classifiers.templates import as_pictures
from tellapart.core.arrays import Array, Floats, Pixels
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import ImageError, ModelFileError, TellapartError
from tellapart.core.files import write_atomically
from tellapart.core.threads import batched
from tellapart.data.images import Images, name_each
from tellapart.data.names import composed
from tellapart.data.source import Source
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.novelty import Novelty
from tellapart.evaluation.policy import Policy
from tellapart.evaluation.priors import estimate_priors
from tellapart.features.extractor import Extractor
from tellapart.features.pixels import PixelStep
from tellapart.features.sketch import Sketch
from tellapart.model.deciding import check_has_priors, decided
from tellapart.model.evidence import Baseline, Evidence

MODEL_NAME = "model.tellapart"
_SCORED_AT_ONCE = 512

Label = str | int | float | bool
Task = Literal["classes", "multi-label", "normal-only", "words"]


@dataclass(frozen=True)
class Member:
    """One route from an image to scores, and its weight among the model's members.

    ``scale``, if given, multiplies the features before the head sees them.
    """

    extractor: Extractor
    head: Head
    weight: float = 1.0
    scale: Floats | None = None

    @property
    def has_onnx_form(self) -> bool:
        is_graph = not (self.extractor.steps or self.extractor.is_tiled)
        return is_graph and isinstance(self.head, LinearHead)

    def scores(self, rows: Floats) -> Floats:
        return self.weight * self.head(rows if self.scale is None else rows * self.scale)


class Prediction(NamedTuple):
    """The answer for one image. If it could not be read, only ``name`` and ``error`` are set.

    ``label`` is None where the model abstains, ``unfamiliar`` where it cannot tell, and ``labels``,
    the conformal set, unless a coverage was asked for. With several labels per image, ``labels``
    holds those that apply, and ``label`` joins them with ``|``. ``heat``, from a model of normal
    images, says how unusual each patch is: above 1, enough for an alarm if a few others are too.
    """

    name: str
    label: Label | None = None
    confidence: float | None = None
    probabilities: Floats | None = None
    error: str | None = None
    unfamiliar: bool | None = None
    labels: tuple[Label, ...] | None = None
    heat: Floats | None = None


class Reading(NamedTuple):
    """An image's raw scores and, if the model has those, its sketch, flag and heat."""

    scores: Floats
    sketch: Floats | None
    unfamiliar: bool | None
    heat: Floats | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """Weighted members, then calibration, then the decision. Get one from `tellapart.load`.

    Attributes
    ----------
    classes : tuple
        The labels, in the order of the columns of `predict_proba`.
    backbone : str or None
        The pretrained networks whose weights the model holds.
    method : str or None
        What `--method` would train it again; None for the default classifier's ridge heads.
    policy : Policy
        What `decide` was asked for.
    task : {"classes", "multi-label", "normal-only", "words"}
        Whether it learned from one label per image, from several, from good images or from names.
    rest : int or None
        The class of a detector that stands for everything else.
    """

    classes: tuple[Label, ...]
    members: tuple[Member, ...]
    calibration: Calibration
    decision: Decision
    backbone: str | None = None
    method: str | None = None
    metric: Metric = field(default_factory=Metric)
    policy: Policy = field(default_factory=Policy)
    baseline: Baseline | None = None
    evidence: Evidence | None = None
    sketch: Sketch | None = None
    novelty: Novelty | None = None
    task: Task = "classes"
    rest: int | None = None

    def __repr__(self) -> str:
        return f"<tellapart model of {len(self.classes)} classes>"

    @property
    def classes_(self) -> Array:
        return np.asarray(self.classes)

    @property
    def names(self) -> list[str]:
        """The classes as text."""
        return [composed(str(label)) for label in self.classes]

    def predict(self, images: Images | Iterable[Source]) -> Array:
        """Return the label of each path, PIL image or array; an unreadable one raises.

        A model that abstains gives None for those images. With several labels per image, the
        result is (images, classes), with 1 where a label applies.
        """
        probabilities = self.predict_proba(images)
        if self.task == "multi-label":
            return np.asarray(self.decision.sets(probabilities), int)
        labels = self.classes_[self.decision(probabilities)]
        if not self.decision.abstain_below:
            return labels
        labels = labels.astype(object)
        labels[self.decision.abstains(probabilities)] = None
        return labels

    def predict_proba(self, images: Images | Iterable[Source]) -> Floats:
        """Return (images, classes) probabilities, for the priors of training or of `decide`."""
        rows = []
        for reading in self.read(Images.of(images).named(), FeatureCache(), flags=False):
            if isinstance(reading, ImageError):
                raise reading
            rows.append(self.calibration(reading.scores))
        return np.reshape(rows, (-1, len(self.classes)))

    def classify(self, images: Images | Iterable[Source]) -> Iterator[Prediction]:
        """Yield each image's `Prediction` as it is done; an unreadable one carries its error."""
        names, named = tee(name_each(images))
        for reading, (_, name) in zip(self.read(named), names, strict=True):
            if isinstance(reading, ImageError):
                yield Prediction(name, error=reading.reason)
            else:
                answer = self.answer(name, self.calibration(reading.scores), reading.unfamiliar)
                yield answer._replace(heat=reading.heat)

    def answer(
        self, name: str, probabilities: Floats, unfamiliar: bool | None = None
    ) -> Prediction:
        """Return the decision on one image's, or one group's, probabilities."""
        index, members = int(self.decision(probabilities)), self.decision.sets(probabilities)
        label = None if self.decision.abstains(probabilities) else self.classes[index]
        labels = None
        if members is not None:
            labels = tuple(self.classes[at] for at in np.argsort(-probabilities) if members[at])
        confidence = float(probabilities[index])
        if self.task == "multi-label" and members is not None:
            label = "|".join(map(str, labels or ())) or None
            confidence = float(np.where(members, probabilities, 1 - probabilities).min())
        return Prediction(name, label, confidence, probabilities, None, unfamiliar, labels)

    def decide(
        self, *, unfamiliar_rate: float | None = None, reset: bool = False, **settings: Any
    ) -> "Model":
        """Return a copy that decides otherwise, with no training. Other settings stay as they were.

        Parameters
        ----------
        costs : array (true class, answer), or the path of such a CSV file
            Give the answer with the least expected cost.
        priors : sequence, or mapping from class to share
            How common the classes are where the model is used; see also `estimate_priors`.
        positive : label
            The class to find. Of two, it is by default the rarer.
        threshold : float
            Answer the positive class exactly when its probability is above this.
        recall : float
            Find that share of the positive class: on average or, given a ``confidence``, at least.
        false_alarms : float
            Call at most that share of the other images positive, with a ``confidence`` of 0.95.
        abstain_below : float
            Give no label unless some class is at least that probable.
        coverage : float
            Give each image a set of labels that holds its own that often; ``per_class`` if asked.
        unfamiliar_rate : float
            The share of familiar images that may be flagged as unfamiliar; 0.05 at first.
        reset : bool
            First forget the earlier settings.

        Raises
        ------
        TellapartError
            If too few images were held out for a promise. It says how many are needed.
        """
        changes = Policy.of(self.names, **settings)
        return decided(self, changes, unfamiliar_rate=unfamiliar_rate, reset=reset)

    def estimate_priors(self, images: Images | Iterable[Source]) -> Floats:
        """Return how common each class is among the readable ones of some unlabelled images."""
        check_has_priors(self)
        readings = self.read(name_each(images), FeatureCache(), flags=False)
        scores = [one.scores for one in readings if not isinstance(one, ImageError)]
        if not scores:
            raise TellapartError("There is no readable image to estimate the priors from.")
        shares = estimate_priors(self.calibration(np.array(scores)), self.calibration.priors)
        # Half an imagined image of each class keeps an absent one from becoming impossible.
        return (shares * len(scores) + 0.5) / (len(scores) + 0.5 * len(shares))

    def read(
        self,
        images: Iterable[tuple[Source, str]],
        cache: FeatureCache | None = None,
        *,
        flags: bool = True,
    ) -> Iterator[Reading | ImageError]:
        """Yield each named image's `Reading`, or the reason why it has none."""
        streams = [
            member.extractor.stream(copy, cache)
            for member, copy in zip(self.members, tee(images, len(self.members)), strict=True)
        ]
        # A backbone's answers should appear as each is done; all else is far faster in batches.
        is_linear = all(isinstance(member.head, LinearHead) for member in self.members)
        is_slow = any(member.extractor.is_slow for member in self.members)
        size = 1 if is_linear and is_slow else 32 if is_linear or is_slow else _SCORED_AT_ONCE
        for batch in batched(zip(*streams, strict=True), size):
            errors = [next((v for v in own if isinstance(v, ImageError)), None) for own in batch]
            readable = [own for own, error in zip(batch, errors, strict=True) if error is None]
            tables = [np.array(vectors, np.float32) for vectors in zip(*readable, strict=True)]
            readings = self._readings(tables, flags=flags)
            yield from (error or next(readings) for error in errors)

    def _readings(self, tables: list[Floats], *, flags: bool) -> Iterator[Reading]:
        parts = [member.scores(rows) for member, rows in zip(self.members, tables, strict=True)]
        sketches = self.sketch(tables[0]) if self.sketch and flags else None
        novelty = self.novelty if self.novelty and self.novelty.threshold is not None else None
        found = None if novelty is None or sketches is None else novelty.flags(sketches)
        totals = np.add.reduce(np.array(parts, np.float32))
        if len(tables) and not np.isfinite(self.calibration.logits(totals)).all():
            raise ModelFileError("The model is damaged: its scores are not finite. Train again.")
        for row, scores in enumerate(totals):
            yield Reading(
                scores,
                None if sketches is None else sketches[row],
                None if found is None else bool(found[row]),
                self._heat(tables[0][row]) if self.task == "normal-only" else None,
            )

    def _heat(self, vector: Floats) -> Floats:
        side = heat_side(extractor := self.members[0].extractor)
        return vector[extractor.views["heat"]].reshape(side, side) / self.alarm

    @cached_property
    def alarm(self) -> float:
        """The distance at which a model of normal images calls one anomalous."""
        member, share = self.members[0], np.clip(self.decision.threshold or 0.5, 1e-12, 1 - 1e-12)
        probes = np.repeat(np.array([[0], [1]], np.float32), member.extractor.width, axis=1)
        at_0, at_1 = np.diff(self.calibration.logits(member.scores(probes)))[:, 0]
        return max(float((math.log(share / (1 - share)) - at_0) / (at_1 - at_0)), 1e-6)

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

    def export(self, path: str | os.PathLike[str], check: Images | Iterable[Source] = ()) -> None:
        """Write one ONNX file from pixels to the decision, if it agrees with `classify`.

        They are compared on made-up pictures, and on the images in ``check``.
        """
        from tellapart.model.exporting import export

        export(self, path, check)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. A file already there stays whole until the new one is."""
        from tellapart.model.archive import to_bytes

        write_atomically({model_path(path): to_bytes(self)})


def heat_side(extractor: Extractor) -> int:
    """Return how many patches lie along a side of the view ``heat``."""
    span = extractor.views["heat"]
    if (side := math.isqrt(span.stop - span.start)) ** 2 != span.stop - span.start:
        raise ValueError("its heat map is not square")
    return side


def model_path(path: str | os.PathLike[str]) -> Path:
    """Return the model file that a path means: itself, or the one in that run folder."""
    return Path(path, MODEL_NAME) if Path(path).is_dir() else Path(path)
