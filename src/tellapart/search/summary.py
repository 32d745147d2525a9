"""A run's figures as plain data: the content of ``summary.json``."""

from collections import Counter
from typing import Any

from tellapart._version import __version__
from tellapart.evaluation.intervals import Rate
from tellapart.model.model import Model
from tellapart.search.ledger import Ledger
from tellapart.search.scoring import Scored, class_names
from tellapart.search.training import Run

Summary = dict[str, Any]


def summarise_run(run: Run, ledger: Ledger, seconds: float) -> Summary:
    counts = Counter(entry.label for entry in run.training.entries)
    return {
        "counts": {name: counts[name] for name in run.training.classes},
        **_scores("estimate", run.estimate),
        "candidates": [candidate._asdict() for candidate in run.blend.candidates],
        "curve": run.curve,
        "device": run.device,
    } | summarise_test(run.model, run.test, ledger, seconds)


def summarise_test(model: Model, test: Scored | None, ledger: Ledger, seconds: float) -> Summary:
    return {
        "classes": class_names(model),
        **_scores("test", test),
        "method": model.method,
        "backbone": model.backbone,
        "size": model.members[0].extractor.conversion.size,
        "notes": ledger.notes,
        "skipped": [skipped._asdict() for skipped in ledger.skipped],
        "seconds": round(seconds, 2),
        "version": __version__,
    }


def _scores(name: str, scored: Scored | None) -> Summary:
    if scored is None:
        return {name: None, f"{name}_details": None}
    measures = scored.measures
    details = {
        "origin": measures.origin,
        "images": measures.images,
        "groups": measures.groups,
        "balanced_accuracy": _rate(measures.balanced_accuracy),
        "majority_baseline": measures.majority_baseline,
        "calibration_error": measures.calibration_error,
        "classes": [
            row._asdict() | {"recall": _rate(row.recall), "precision": _rate(row.precision)}
            for row in measures.classes
        ],
        "confusion": [
            {"truth": truth, "predicted": predicted, "images": count}
            for (truth, predicted), count in measures.confusion.items()
        ],
    }
    headline = dict(zip(("accuracy", "low", "high"), measures.accuracy, strict=True))
    return {name: headline, f"{name}_details": details}


def _rate(rate: Rate | None) -> dict[str, float] | None:
    return None if rate is None else rate._asdict()
