"""The measure by which candidates are chosen and a model is judged."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count
from tellapart.core.errors import TellapartError
from tellapart.evaluation.intervals import Rate, cluster_bootstrap, wilson
from tellapart.evaluation.roc import Roc

UNEVEN = 2
"""Classes are uneven where the largest is at least this many times the smallest."""
_VALUES_TO_RESAMPLE = 4_000_000


@dataclass(frozen=True)
class Metric:
    """``word`` is accuracy, balanced-accuracy, auc or recall; or auto, until it is `settled`.

    Recall is that of the class ``positive`` at a rate of ``false_alarms``. Without a positive
    class, AUC is the mean over the classes, each against the rest.
    """

    word: str = "auto"
    false_alarms: float | None = None
    positive: int | None = None

    @classmethod
    def of(cls, name: str | None) -> "Metric":
        """Read a name such as ``auc``, ``recall@0.05`` or ``recall@5%``."""
        word = re.sub(r"[ _]", "-", str(name or "auto").strip().lower())
        word = {"balanced": "balanced-accuracy", "roc-auc": "auc"}.get(word, word)
        if word in ("auto", "accuracy", "balanced-accuracy", "auc"):
            return cls(word)
        match = re.fullmatch(r"recall@(\d*\.?\d+(?:e-\d+)?)(%?)", word)
        if match and 0 < (share := float(match[1]) / (100 if match[2] else 1)) < 1:
            return cls("recall", share)
        raise TellapartError(
            f"The metric {name!r} is unknown. Choose accuracy, balanced-accuracy, auc, or the "
            "recall at a false-alarm rate, such as recall@0.05."
        )

    def check(self, classes: int) -> None:
        if Metric.of(self.name).word != self.word:
            raise TellapartError(f"The metric {self.word!r} is unknown.")
        if self.positive is not None:
            check_count("positive", self.positive, 0, classes - 1)

    @property
    def name(self) -> str:
        return f"recall@{self.false_alarms:g}" if self.word == "recall" else self.word

    @property
    def ranks(self) -> bool:
        """Whether it judges the order of the images, and not their labels."""
        return self.word in ("auc", "recall")

    def aimed(self, priors: Floats, positive: int | None) -> "Metric":
        """Set the positive class. Of two, it is by default the rarer, or else the second."""
        if positive is None and len(priors) == 2:
            positive = int(priors[1] <= priors[0])
        if positive is None and self.word == "recall":
            raise TellapartError(
                f"With more than two classes, {self.name} needs the class to find. Name the "
                "positive class."
            )
        return replace(self, positive=positive)

    def settled(self, priors: Floats) -> "Metric":
        if self.word != "auto":
            return self
        is_uneven = priors.max() >= UNEVEN * priors.min()
        return replace(self, word="balanced-accuracy" if is_uneven else "accuracy")

    def gains(self, priors: Floats) -> Floats:
        """Return the worth of being right on an image of each class.

        Accuracy alone gives up on a rare class; balanced accuracy alone buys it with a flood of
        false alarms. Unless one is asked for, the aim is the mean of the two.
        """
        balancing = 1 / (len(priors) * priors)
        if self.word == "accuracy":
            return np.ones(len(priors))
        return balancing if self.word == "balanced-accuracy" else (1 + balancing) / 2

    def row_weights(self, truth: Ints) -> Floats:
        """Return each row's share in a metric that `ranks`."""
        counted = np.isin(truth, self._classes(truth, truth.max(initial=0) + 1))
        weights = counted / np.bincount(truth)[truth]
        return weights / (weights.sum() or 1)

    def row_scores(self, probabilities: Floats, truth: Ints) -> tuple[Floats, Floats]:
        """Return each row's part in a metric that `ranks`, and a smoother loss that follows it."""
        outranked = np.zeros(len(truth))
        for number in self._classes(truth, probabilities.shape[1]):
            own, scores = truth == number, probabilities[:, number]
            others = np.sort(scores[~own])
            below = sum(np.searchsorted(others, scores[own], side) for side in ("left", "right"))
            outranked[own] = 1 - below / (2 * len(others))
        if self.false_alarms is None:
            return 1 - outranked, outranked
        ramp = np.minimum(outranked / (2 * self.false_alarms), 1)
        return 1.0 * (outranked <= self.false_alarms), ramp

    def rate(
        self, probabilities: Floats, truth: Ints, groups: Ints, inflation: float = 1
    ) -> Rate | None:
        """Return a metric that `ranks`, or None if the images lack the classes for it."""
        if not (classes := self._classes(truth, probabilities.shape[1])):
            return None
        curves = [Roc.of(truth == number, probabilities[:, number]) for number in classes]

        def value(curve: Roc) -> float:
            return curve.recall_at(self.false_alarms) if self.false_alarms else curve.auc

        def measure(weights: Floats) -> float:
            drawn = (curve.weighted(weights) for curve in curves)
            values = [value(own) for own in drawn if own.hits[-1] and own.false_alarms[-1]]
            return float(np.mean(values)) if values else np.nan

        resamples = int(
            np.clip(_VALUES_TO_RESAMPLE // (len(classes) * (len(truth) + 500)), 40, 2000)
        )
        middle, low, high = cluster_bootstrap(measure, groups, resamples)
        # A bootstrap sees no risk where nothing went wrong, so Wilson's margin for no failures
        # is a floor. It fades as the value leaves the end of its range.
        own = np.isin(truth, classes)
        fewest = min(len(np.unique(groups[side])) for side in (own, ~own) if side.any())
        least = 1 - wilson(1, fewest).low
        stretch = np.sqrt(inflation)
        return Rate(
            middle,
            max(0.0, float(middle - stretch * max(middle - low, least * middle**4))),
            min(1.0, float(middle + stretch * max(high - middle, least * (1 - middle) ** 4))),
        )

    def _classes(self, truth: Ints, count: int) -> list[int]:
        """Return the classes that can be ranked against others."""
        present = np.unique(truth).tolist()
        wanted = range(count) if self.positive is None else [self.positive]
        return [number for number in present if number in wanted and len(present) > 1]
