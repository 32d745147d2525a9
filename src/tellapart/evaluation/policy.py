"""What the user asks of the decisions, and the rule that meets it on held-out images."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_flag, check_floats, check_share
from tellapart.core.errors import TellapartError
from tellapart.data.costs import read_costs
from tellapart.data.names import composed, match_class, some
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.guarantees import conformal_threshold, needing, neyman_pearson_threshold
from tellapart.evaluation.metric import Metric

_RIVALS = ("costs", "threshold", "recall", "false_alarms")
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Policy:
    """The settings that `Model.decide` describes, with classes as numbers."""

    positive: int | None = None
    costs: Floats | None = None
    priors: Floats | None = None
    threshold: float | None = None
    recall: float | None = None
    false_alarms: float | None = None
    confidence: float | None = None
    abstain_below: float | None = None
    coverage: float | None = None
    per_class: bool | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        *,
        positive: object = None,
        costs: Any = None,
        priors: Any = None,
        **settings: Any,
    ) -> "Policy":
        """Accept classes by name, costs as an array or a file, and priors as a list or mapping."""
        if isinstance(costs, str | os.PathLike):
            costs = read_costs(Path(costs), names)
        if isinstance(priors, Mapping):
            given = {class_number(name, names): share for name, share in priors.items()}
            rest = 1 - _floats(list(given.values()), "priors").sum()
            if (others := len(names) - len(given)) and rest <= 0:
                raise TellapartError(
                    "Give a prior for every class, or leave a share for the others."
                )
            priors = [given[at] if at in given else rest / others for at in range(len(names))]
        costs, priors = _floats(costs, "costs"), _floats(priors, "priors")
        policy = cls(class_number(positive, names), costs, priors, **settings)
        return (
            policy if priors is None else replace(policy, priors=priors / (abs(priors.sum()) or 1))
        )

    def aimed(self, shares: Floats) -> "Policy":
        """Fill in the positive class of two."""
        return replace(self, positive=Metric().aimed(shares, self.positive).positive)

    def check(self, classes: int) -> None:
        for name in (
            "threshold",
            "recall",
            "false_alarms",
            "confidence",
            "abstain_below",
            "coverage",
        ):
            if (value := getattr(self, name)) is not None:
                check_share(name.replace("_", " ").capitalize(), value)
        if sum(getattr(self, name) is not None for name in _RIVALS) > 1:
            raise TellapartError(
                "Costs, a threshold, a recall and a false-alarm rate each fix the label. Give one."
            )
        if self.confidence and not (self.recall or self.false_alarms):
            raise TellapartError(
                "A confidence belongs to a recall or a false-alarm rate. Give one."
            )
        if self.per_class is not None:
            check_flag("per_class", self.per_class)
        if self.per_class and not self.coverage:
            raise TellapartError("Sets per class need a coverage.")
        if self.positive is not None:
            check_count("The positive class", self.positive, 0, classes - 1)
        elif self.threshold or self.recall or self.false_alarms:
            raise TellapartError("With more than two classes, name the positive class.")
        if self.costs is not None:
            check_floats("The cost table", self.costs, classes, classes)
        if self.priors is not None:
            check_floats("The list of priors", self.priors, classes)
            if not (self.priors > 0).all():
                raise TellapartError("Every prior must be above 0.")

    def updated(self, changes: "Policy") -> "Policy":
        """Take over the settings that are given. One that fixes the label replaces any other."""
        given = {f.name: v for f in fields(self) if (v := getattr(changes, f.name)) is not None}
        dropped = (*_RIVALS, "confidence") if given.keys() & _RIVALS else ()
        return replace(self, **dict.fromkeys(dropped) | given)

    def decision(
        self, gains: Floats, probabilities: Floats, truth: Ints, groups: Ints, names: Sequence[str]
    ) -> Decision:
        """Return the rule. The held-out ``probabilities`` are for the policy's priors."""
        self.check(len(names))
        return Decision(
            # Whoever states the priors wants the fewest mistakes under them.
            gains if self.priors is None else np.ones(len(gains)),
            self.costs,
            self.positive,
            self._threshold(probabilities, truth, groups, names),
            self.abstain_below or 0.0,
            self._floors(probabilities[np.arange(len(truth)), truth], truth, groups, names),
        )

    def _threshold(
        self, probabilities: Floats, truth: Ints, groups: Ints, names: Sequence[str]
    ) -> float | None:
        if self.positive is None:
            return None
        scores, own, name = (
            probabilities[:, self.positive],
            truth == self.positive,
            names[self.positive],
        )
        if rate := self.false_alarms:
            with needing(f"at most {100 * rate:g}% false alarms", f"other than {name}"):
                confidence = self.confidence or CONFIDENCE
                return neyman_pearson_threshold(scores[~own], rate, confidence, groups[~own])
        if not self.recall:
            return self.threshold
        with needing(f"a recall of {100 * self.recall:g}%", f"of {name}"):
            lowest = -(
                neyman_pearson_threshold(
                    -scores[own], 1 - self.recall, self.confidence, groups[own]
                )
                if self.confidence
                else conformal_threshold(-scores[own], self.recall, groups[own])
            )
        return float(np.nextafter(lowest, -1))

    def _floors(
        self, own: Floats, truth: Ints, groups: Ints, names: Sequence[str]
    ) -> Floats | None:
        if (coverage := self.coverage) is None:
            return None

        def floor(rows: Ints | slice, which: str) -> float:
            with needing(f"sets with a coverage of {100 * coverage:g}%", which):
                return -conformal_threshold(-own[rows], coverage, groups[rows])

        # One floor for all holds only while the classes stay as common as they were.
        if not self.per_class and self.priors is None:
            return np.full(len(names), floor(slice(None), "in all"))
        return np.array(
            [floor(np.flatnonzero(truth == at), f"of {name}") for at, name in enumerate(names)]
        )


def class_number(name: object, names: Sequence[str]) -> int | None:
    if name is None:
        return None
    if (spelled := match_class(composed(str(name)), names)) not in names:
        raise TellapartError(f"There is no class {spelled}. The classes are {some(names, 10)}.")
    return names.index(spelled)


def _floats(values: Any, what: str) -> Any:
    try:
        return None if values is None else np.asarray(values, np.float64)
    except (ValueError, TypeError):
        raise TellapartError(f"The {what} are not an array of numbers.") from None
