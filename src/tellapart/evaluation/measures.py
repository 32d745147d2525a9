"""How well held-out images were told apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.held_out import HeldOut, Origin
from tellapart.evaluation.intervals import Rate, rate

_CALIBRATION_BINS = 15
# Out-of-fold answers are not independent: each image helps to train the models that judge the
# others, and neighbours are right or wrong together. That about doubles the variance at worst.
_OUT_OF_FOLD_INFLATION = 2


class ClassScore(NamedTuple):
    """Recall is None for a class without images, and precision for one never predicted."""

    name: str
    images: int
    recall: Rate | None
    precision: Rate | None
    trained: bool


class Mistake(NamedTuple):
    """A wrong answer; ``row`` is the image's position among those measured."""

    row: int
    truth: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Measures:
    """The figures for one set of held-out images. ``mistakes`` starts with the most confident."""

    origin: Origin
    images: int
    groups: int
    accuracy: Rate
    balanced_accuracy: Rate
    majority_baseline: float
    calibration_error: float
    classes: list[ClassScore]
    confusion: dict[tuple[str, str], int]
    mistakes: list[Mistake]


def measure(
    held_out: HeldOut,
    calibration: Calibration,
    decision: Decision,
    names: Sequence[str],
    *,
    corrected: Floats | None = None,
) -> Measures:
    """Measure held-out scores. ``names`` lists the model's classes, then any that it lacks.

    ``corrected``, each row's chance of being right without the optimism of selection, takes the
    place of the plain outcome in the two accuracies.
    """
    truth, groups = held_out.truth, held_out.groups
    probabilities = calibration(held_out.scores)
    predicted = decision(probabilities)
    confidence = probabilities[np.arange(len(truth)), predicted]
    right = predicted == truth
    counts = np.bincount(truth, minlength=len(names))
    outcomes = right if corrected is None else corrected
    inflation = _OUT_OF_FOLD_INFLATION if held_out.origin == "out-of-fold" else 1
    accuracy = rate(outcomes, groups, inflation=inflation)
    balanced = rate(outcomes, groups, 1 / counts[truth], inflation=inflation)
    assert accuracy is not None
    assert balanced is not None

    def among(rows: Ints) -> Rate | None:
        return rate(right[rows], groups[rows], inflation=inflation)

    classes = [
        ClassScore(
            name,
            int(counts[index]),
            recall=among(np.flatnonzero(truth == index)),
            precision=among(np.flatnonzero(predicted == index)),
            trained=index < probabilities.shape[1],
        )
        for index, name in enumerate(names)
    ]
    pairs = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    wrong = np.flatnonzero(~right)
    return Measures(
        origin=held_out.origin,
        images=len(truth),
        groups=len(np.unique(groups)),
        accuracy=accuracy,
        balanced_accuracy=balanced,
        majority_baseline=float(counts.max() / len(truth)),
        calibration_error=calibration_error(confidence, right.astype(np.float64)),
        classes=classes,
        confusion={(names[a], names[b]): count for (a, b), count in sorted(pairs.items())},
        mistakes=[
            Mistake(int(row), names[truth[row]], names[predicted[row]], float(confidence[row]))
            for row in wrong[np.argsort(-confidence[wrong], kind="stable")]
        ],
    )


def calibration_error(confidence: Floats, right: Floats) -> float:
    """Return the mean gap between confidence and accuracy, over 15 equal bins of confidence."""
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(np.intp), _CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))
