"""The data behind the report's threshold to drag."""

from typing import Any

import numpy as np

from tellapart.evaluation.detection import log_odds
from tellapart.evaluation.roc import Roc
from tellapart.model.model import Model
from tellapart.search.scored import Scored

_STEPS, _MOST_CLASSES = 240, 50


def explorer_data(model: Model, scored: Scored) -> list[dict[str, Any]]:
    """Return the images of each class, and of the others, at each step of its log-odds.

    The positive class comes first, and then those found least often.
    """
    measures, truth = scored.measures, scored.outcomes.held_out.truth
    positive = measures.metric.positive
    recalls = {
        number: row.recall.value
        for number, row in enumerate(measures.classes)
        if row.recall and row.trained and row.images < measures.images
    }
    numbers = sorted(recalls, key=lambda number: (number != positive, recalls[number]))
    found = []
    for number in numbers[: 1 if len(model.classes) == 2 else _MOST_CLASSES]:
        scores, own = log_odds(measures.probabilities, number), truth == number
        start = _threshold(model, number)
        low, high = np.quantile(scores, [0.002, 0.998])
        low, high = min(low, start, scores[own].min()), max(high, start, scores[own].max())
        # The model's own threshold lies on a step, so that its counts are exact.
        step = max(high - low, 1e-3) / (_STEPS - 4)
        place = int((start - low) / step) + 2
        places = (np.ceil((scores - start) / step).astype(np.intp) - 1 + place).clip(0, _STEPS - 1)
        found.append(
            {
                "name": measures.classes[number].name,
                "auc": Roc.of(own, scores).auc,
                "low": start - place * step,
                "step": step,
                "start": place,
                "own": np.bincount(places[own], minlength=_STEPS).tolist(),
                "others": np.bincount(places[~own], minlength=_STEPS).tolist(),
            }
        )
    return found


def _threshold(model: Model, number: int) -> float:
    """Return the log-odds from which the model picks a class; 0 where no one value says that."""
    decision = model.decision
    if len(model.classes) == 2:
        shares = 1 / (1 + np.exp(-np.linspace(-20, 20, 40_001)))
        table = np.column_stack([1 - shares, shares] if number else [shares, 1 - shares])
        share = shares[decision(table) != number].max(initial=shares[0])
    else:
        share = 0.5
    if decision.threshold is not None and decision.positive == number:
        share = np.clip(decision.threshold, 1e-12, 1 - 1e-12)
    return float(np.log(share / (1 - share)))
