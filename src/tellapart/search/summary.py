"""A run's figures as plain data: the content of ``summary.json``."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tellapart._version import __version__
from tellapart.audit.fragility import SEVERITIES
from tellapart.evaluation.intervals import Rate
from tellapart.evaluation.measures import Measures
from tellapart.evaluation.planning import hoeffding_margin, images_needed
from tellapart.evaluation.suspects import suspect_labels
from tellapart.model.model import Model
from tellapart.search.ledger import Ledger
from tellapart.search.multi_label import LabelsRun, Tagged
from tellapart.search.probing import Probes
from tellapart.search.scored import Scored
from tellapart.search.training import Run

Summary = dict[str, Any]
_MARGINS = (0.05, 0.02, 0.01)


def summarise_run(run: Run, ledger: Ledger, seconds: float) -> Summary:
    counts = Counter(entry.label for entry in run.training.entries)
    selection, suspects = None, 0
    if run.estimate:
        measures, tried = run.estimate.measures, len(run.blend.candidates) + run.blend.tries
        selection = {
            "candidates": tried,
            "hoeffding_margin": hoeffding_margin(tried, measures.groups),
            "correction": float(run.blend.right.mean() - run.blend.corrected.mean()),
        }
        columns = np.arange(len(run.model.classes))
        suspects = len(suspect_labels(run.blend.held_out.truth, measures.probabilities, columns)[0])
    return {
        "counts": {name: counts[name] for name in run.training.classes},
        **summarise_scores("estimate", run.estimate),
        "candidates": plain(run.blend.candidates),
        "selection": selection,
        "search": plain(run.outlook),
        "grouping": {
            "groups": len(np.unique(run.training.plan.groups)),
            "found": run.found,
            "accuracy": float(run.blend.corrected.mean()) if run.estimate else None,
            "ungrouped_accuracy": run.ungrouped,
        },
        "shortcuts": plain(run.shortcuts),
        "suspect_labels": suspects,
        "growth": plain(run.growth),
        "curve": run.curve,
        "device": run.device,
    } | summarise_test(run.model, run.test, ledger, seconds)


def summarise_test(model: Model, test: Scored | None, ledger: Ledger, seconds: float) -> Summary:
    return summarise_scores("test", test) | summarise_model(model, ledger, seconds)


def summarise_words(model: Model, ledger: Ledger, seconds: float) -> Summary:
    unmeasured = {"counts": dict.fromkeys(model.names, 0), "candidates": []}
    return (
        unmeasured
        | summarise_scores("estimate", None)
        | summarise_test(model, None, ledger, seconds)
    )


def summarise_labels_run(run: LabelsRun, ledger: Ledger, seconds: float) -> Summary:
    return {
        "counts": {one.name: one.images for one in run.estimate.measures.labels},
        **summarise_tagged("estimate", run.estimate),
        **summarise_tagged("test", run.test),
        "candidates": plain(run.candidates),
        "device": run.device,
    } | summarise_model(run.model, ledger, seconds)


def summarise_tagged(name: str, tagged: Tagged | None) -> Summary:
    if tagged is None:
        return summarise_scores(name, None)
    return {name: _headline(tagged.measures.accuracy), f"{name}_details": plain(tagged.measures)}


def summarise_model(model: Model, ledger: Ledger, seconds: float) -> Summary:
    return {
        "classes": model.names,
        "task": model.task,
        "test_uses": None,
        "decision": summarise_decision(model),
        "method": model.method,
        "backbone": model.backbone,
        "size": model.members[0].extractor.conversion.size,
        "notes": ledger.notes,
        "skipped": plain(ledger.skipped),
        "seconds": round(seconds, 2),
        "version": __version__,
    }


def summarise_decision(model: Model) -> Summary:
    policy, novelty = model.policy, model.novelty
    return plain(asdict(policy)) | {
        "positive": None if policy.positive is None else model.names[policy.positive],
        "threshold": model.decision.threshold,
        "unfamiliar_rate": novelty.false_alarms if novelty and novelty.threshold else None,
    }


def summarise_scores(name: str, scored: Scored | None) -> Summary:
    if scored is None:
        return {name: None, f"{name}_details": None}
    measures, verdicts = scored.measures, scored.verdicts
    details = _details(measures) | {
        "by": plain(scored.slices),
        "per_group": verdicts
        and _details(verdicts.measures) | {"way": verdicts.way, "mixed": verdicts.mixed},
        "unfamiliar": scored.unfamiliar,
        "with_leaks": scored.outcomes.with_leaks,
        "more_images_needed": {
            f"{margin:g}": _more_needed(measures, margin) for margin in _MARGINS
        },
    }
    return {name: _headline(measures.accuracy), f"{name}_details": details}


def _headline(accuracy: Rate) -> Summary:
    return dict(zip(("accuracy", "low", "high"), accuracy, strict=True))


def summarise_probes(probes: Probes | None, scores: Sequence[Scored]) -> Summary:
    if probes is None:
        return {"robustness": None, "clusters": None}
    return {
        "robustness": {"images": probes.stressed, "severities": SEVERITIES}
        | plain(probes.robustness),
        "clusters": [
            {
                "class": label,
                "images": len(rows),
                "recall": plain(recall),
                "typical": scores[-1].entries[rows[0]].name,
            }
            for label, rows, recall in probes.clusters
        ],
    }


def _details(measures: Measures) -> Summary:
    same = "origin images groups headline accuracy balanced_accuracy majority_baseline classes"
    return {name: plain(getattr(measures, name)) for name in same.split()} | {
        "metric": measures.metric.name,
        "calibration_error": measures.reliability.error,
        "log_loss": measures.reliability.log_loss,
        "brier": measures.reliability.brier,
        "detection": plain(measures.detection),
        "abstention": plain(measures.abstention),
        "sets": plain(measures.sets),
        "confusion": [
            {"truth": truth, "predicted": predicted, "images": count}
            for (truth, predicted), count in measures.confusion.items()
        ],
    }


def _more_needed(measures: Measures, margin: float) -> int:
    """Return how many more images like these would narrow the headline to ± ``margin``."""
    score: Rate = measures.headline
    worth = images_needed(score.value, max(1e-6, (score.high - score.low) / 2))
    more = measures.images * (images_needed(score.value, margin) / worth - 1)
    return max(0, round(float(f"{more:.2g}")))


def plain(value: Any) -> Any:
    """Return named tuples as dictionaries and arrays as lists, at any depth."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
