"""How well held-out images were told apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.detection import Detection, detection
from tellapart.evaluation.held_out import HeldOut, Origin
from tellapart.evaluation.intervals import Rate, rate
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.reliability import Reliability, reliability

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


class Abstention(NamedTuple):
    """The share of the images that get an answer, and the accuracy on those."""

    answered: float
    accuracy: Rate | None


class Sets(NamedTuple):
    """How often the set holds the true class, and its mean size."""

    coverage: Rate | None
    size: float


@dataclass(frozen=True)
class Measures:
    """The figures for one set of held-out images.

    ``headline`` is the value of ``metric``. ``mistakes`` starts with the most confident. All but
    ``abstention`` count the label that an image would get if it had to get one.
    """

    origin: Origin
    images: int
    groups: int
    metric: Metric
    headline: Rate
    accuracy: Rate
    balanced_accuracy: Rate
    majority_baseline: float
    reliability: Reliability
    classes: list[ClassScore]
    detection: Detection | None
    abstention: Abstention | None
    sets: Sets | None
    confusion: dict[tuple[str, str], int] = field(repr=False)
    mistakes: list[Mistake] = field(repr=False)
    probabilities: Floats = field(repr=False)
    predicted: Ints = field(repr=False)


def inflation_of(origin: Origin) -> float:
    return _OUT_OF_FOLD_INFLATION if origin == "out-of-fold" else 1


def measure(
    held_out: HeldOut,
    probabilities: Floats,
    decision: Decision,
    names: Sequence[str],
    metric: Metric,
    *,
    corrected: Floats | None = None,
    optimism: float = 0,
) -> Measures:
    """Measure held-out images. ``names`` lists the model's classes, then any that it lacks.

    ``corrected``, each row's chance of being right without the optimism of selection, takes the
    place of the plain outcome in the two accuracies. ``optimism`` is taken off a metric that ranks.
    """
    truth, groups, inflation = held_out.truth, held_out.groups, inflation_of(held_out.origin)
    predicted, rows = decision(probabilities), np.arange(len(truth))
    confidence, right = probabilities[rows, predicted], predicted == truth
    counts = np.bincount(truth, minlength=len(names))
    outcomes = right if corrected is None else corrected
    accuracy = rate(outcomes, groups, inflation=inflation)
    balanced = rate(outcomes, groups, 1 / counts[truth], inflation=inflation)
    assert accuracy is not None
    assert balanced is not None

    def among(chosen: Bools) -> Rate | None:
        return rate(right[chosen], groups[chosen], inflation=inflation)

    headline = balanced if metric.word == "balanced-accuracy" else accuracy
    if metric.ranks and (ranked := metric.rate(probabilities, truth, groups, inflation)):
        headline = Rate(max(0, ranked.value - optimism), max(0, ranked.low - optimism), ranked.high)
    elif metric.ranks:
        metric = Metric("accuracy", positive=metric.positive)
    abstention = sets = None
    if decision.abstain_below:
        answered = ~decision.abstains(probabilities)
        abstention = Abstention(float(answered.mean()), among(answered))
    if (members := decision.sets(probabilities)) is not None:
        covered = (members & (truth[:, None] == np.arange(members.shape[1]))).any(axis=1)
        sets = Sets(rate(covered, groups, inflation=inflation), float(members.sum(axis=1).mean()))
    pairs = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    wrong = np.flatnonzero(~right)
    return Measures(
        origin=held_out.origin,
        images=len(truth),
        groups=len(np.unique(groups)),
        metric=metric,
        headline=headline,
        accuracy=accuracy,
        balanced_accuracy=balanced,
        majority_baseline=float(counts.max() / len(truth)),
        reliability=reliability(probabilities, predicted, truth),
        classes=[
            ClassScore(
                name,
                int(counts[index]),
                recall=among(truth == index),
                precision=among(predicted == index),
                trained=index < probabilities.shape[1],
            )
            for index, name in enumerate(names)
        ],
        detection=detection(probabilities, predicted, truth, metric.positive, names),
        abstention=abstention,
        sets=sets,
        confusion={(names[a], names[b]): count for (a, b), count in sorted(pairs.items())},
        mistakes=[
            Mistake(int(row), names[truth[row]], names[predicted[row]], float(confidence[row]))
            for row in wrong[np.argsort(-confidence[wrong], kind="stable")]
        ],
        probabilities=probabilities,
        predicted=predicted,
    )
