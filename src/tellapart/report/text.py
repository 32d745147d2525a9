"""The result in a few lines for the terminal, and the wording that the page shares."""

from collections.abc import Iterator
from typing import Any

from tellapart.data.names import counted, some
from tellapart.evaluation.intervals import Rate
from tellapart.evaluation.label_measures import LabelMeasures
from tellapart.evaluation.measures import Measures
from tellapart.evaluation.novelty import FALSE_ALARMS
from tellapart.evaluation.policy import CONFIDENCE
from tellapart.model.model import Model
from tellapart.search.scored import Scored

_CLASSES_SHOWN, _SLICES_SHOWN = 12, 20
# The name comes last, where its width on screen cannot upset the columns.
_ROW = "  {:>6}  {:>23}  {:>23}  {}".format


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def interval(rate: Rate) -> str:
    return f"{100 * rate.low:.1f} to {100 * rate.high:.1f}"


def title(measures: Measures) -> str:
    metric = measures.metric
    name = {"auc": "AUC", "balanced-accuracy": "balanced accuracy"}.get(metric.word, metric.word)
    if metric.false_alarms:
        name += f" at {100 * metric.false_alarms:g}% false alarms"
    return f"Test {name}" if measures.origin == "test" else f"Estimated {name} on new images"


def is_from_training(measures: Measures | LabelMeasures) -> bool:
    return measures.origin in ("out-of-fold", "held-out")


def basis(measures: Measures | LabelMeasures) -> str:
    """Say which images a score rests on."""
    kind = "training" if is_from_training(measures) else measures.origin
    text = counted(measures.images, f"{kind} image")
    is_grouped = measures.groups < measures.images
    if is_grouped:
        text += f" in {counted(measures.groups, 'group')}"
    if measures.origin == "out-of-fold":
        text += f", each {'group' if is_grouped else 'image'} held out once"
    return text + ", held out" * (measures.origin == "held-out")


def describe(scored: Scored, *, with_classes: bool, remark: str | None = None) -> str:
    measures = scored.measures
    both = {"accuracy": measures.accuracy, "balanced-accuracy": measures.balanced_accuracy}
    others = [
        f"{kind.replace('-', ' ')} {rate_text(both[kind])}"
        for kind in both
        if kind != measures.metric.word
    ]
    lines = [
        f"from {basis(measures)}",
        f"{'; '.join(others)}; always naming the commonest class scores "
        f"{percent(measures.majority_baseline)}",
    ]
    lines += [remark] if remark else []
    if found := measures.detection:
        lines.append(
            "for {}: {} hits, {} false alarms, {} misses, {} correct rejections; AUC {}".format(
                found.positive, *found.counts, percent(found.auc)
            )
        )
    if (abstention := measures.abstention) is not None:
        answered = percent(abstention.answered)
        lines.append(
            f"it answers for {answered}, with an accuracy of {rate_text(abstention.accuracy)}"
        )
    if sets := measures.sets:
        lines.append(
            f"sets of {sets.size:.2f} labels on average hold the true one in "
            f"{rate_text(sets.coverage)}"
        )
    if scored.unfamiliar is not None:
        lines.append(f"{percent(scored.unfamiliar)} of the images are flagged as unfamiliar")
    if verdicts := scored.verdicts:
        lines.append(
            f"one verdict per group: accuracy {rate_text(verdicts.measures.accuracy)} on "
            f"{counted(verdicts.measures.images, 'group')}"
            + f", without {verdicts.mixed:,} of mixed labels"
            * bool(verdicts.mixed)
        )
    head = (
        f"{title(measures)}: {percent(measures.headline.value)} (95% interval "
        f"{interval(measures.headline)})"
    )
    tables = [*_class_table(measures), *_slice_tables(scored)] if with_classes else []
    return "\n".join([head, *(f"  {line}" for line in lines), *tables])


def rules(model: Model) -> list[str]:
    """Say how the model decides, where that is not as training left it."""
    policy, said = model.policy, []
    if model.task == "multi-label" and (floors := model.decision.set_floors) is not None:
        pairs = (f"{name} {floor:.2g}" for name, floor in zip(model.names, floors, strict=True))
        said.append(f"A label is given from this probability: {some(pairs, _CLASSES_SHOWN)}.")
    if policy.priors is not None:
        shares = (
            f"{name} {percent(share)}"
            for name, share in zip(model.names, policy.priors, strict=True)
        )
        said.append(f"The priors are {some(shares, _CLASSES_SHOWN)}.")
    if policy.costs is not None:
        said.append("The answer is the one with the least expected cost.")
    if (threshold := model.decision.threshold) is not None and policy.positive is not None:
        said.append(
            f"The answer is {model.names[policy.positive]} when its probability is above "
            f"{threshold:.4g}."
        )
    sure = f"With {100 * (policy.confidence or CONFIDENCE):g}% confidence"
    if policy.false_alarms:
        said.append(
            f"{sure}, that gives at most {100 * policy.false_alarms:g}% false alarms on images "
            "like those held out."
        )
    if policy.recall:
        said.append(
            f"{sure if policy.confidence else 'On average'}, that finds at least "
            f"{100 * policy.recall:g}% of that class."
        )
    if policy.abstain_below:
        said.append(
            f"There is no answer unless some class has a probability of {policy.abstain_below:g}."
        )
    if policy.coverage:
        said.append(
            f"Each image's set of labels holds the true one {100 * policy.coverage:g}% of the "
            "time, on average."
        )
    if (novelty := model.novelty) and novelty.false_alarms != FALSE_ALARMS:
        said.append(
            f"About {100 * novelty.false_alarms:g}% of familiar images are flagged as unfamiliar."
        )
    return said


def describe_comparison(figures: dict[str, Any]) -> str:
    models = figures["models"]
    lines = [
        f"On {counted(figures['images'], 'image')} in {counted(figures['groups'], 'group')}, new "
        "to both:"
    ]
    for model, alone in zip(models, (figures["only_first"], figures["only_second"]), strict=True):
        lines.append(
            f"  {percent(model['accuracy']):>6}, alone right on {alone:,}: {model['path']}"
        )
    better = models[figures["difference"] < 0]["path"]
    return "\n".join(
        [
            *lines,
            "The first minus the second is {:+.1f} points (95% interval {:+.1f} to {:+.1f}); "
            "p = {:.2g}.".format(
                *(100 * figures[key] for key in ("difference", "low", "high")), figures["p_value"]
            ),
            f"The better model is {better}."
            if figures["p_value"] < 0.05
            else "These images do not show which is better. That does not make them equal.",
        ]
    )


def _slice_tables(scored: Scored) -> Iterator[str]:
    for column, slices in scored.slices.items():
        yield from ("", _ROW("images", "accuracy", "balanced accuracy", column))
        worst = sorted(slices, key=lambda one: one.accuracy.value)[:_SLICES_SHOWN]
        for one in (one for one in slices if one in worst):
            yield _ROW(
                one.images,
                rate_text(one.accuracy),
                rate_text(one.balanced_accuracy),
                one.value or "(blank)",
            )
        if len(slices) > len(worst):
            yield f"  These are the {len(worst)} with the lowest accuracy, of {len(slices):,}."


def rate_text(rate: Rate | None) -> str:
    return f"{percent(rate.value)} ({interval(rate)})" if rate else "not measured"


def _class_table(measures: Measures) -> list[str]:
    rows, ending = measures.classes, []
    if len(rows) > _CLASSES_SHOWN:
        ending = [
            f"  These are the {_CLASSES_SHOWN} classes with the lowest recall, of {len(rows):,}."
        ]
        rows = sorted(rows, key=lambda row: row.recall.value if row.recall else 2)[:_CLASSES_SHOWN]
    return [
        "",
        _ROW("images", "recall", "precision", "class"),
        *(
            _ROW(
                row.images,
                rate_text(row.recall),
                rate_text(row.precision),
                row.name + " (never trained on)" * (not row.trained),
            )
            for row in rows
        ),
        *ending,
    ]
