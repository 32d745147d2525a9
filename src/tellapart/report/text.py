"""The result in a few lines for the terminal, and the wording that the page shares."""

from tellapart.data.names import counted
from tellapart.evaluation.intervals import Rate
from tellapart.evaluation.measures import Measures

_CLASSES_SHOWN = 12


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def interval(rate: Rate) -> str:
    return f"{100 * rate.low:.1f} to {100 * rate.high:.1f}"


def title(measures: Measures) -> str:
    return "Test accuracy" if measures.origin == "test" else "Estimated accuracy on new images"


def is_from_training(measures: Measures) -> bool:
    return measures.origin in ("out-of-fold", "held-out")


def basis(measures: Measures) -> str:
    """Say which images a score rests on."""
    kind = "training" if is_from_training(measures) else measures.origin
    text = counted(measures.images, f"{kind} image")
    is_grouped = measures.groups < measures.images
    if is_grouped:
        text += f" in {counted(measures.groups, 'group')}"
    if measures.origin == "out-of-fold":
        text += f", each {'group' if is_grouped else 'image'} held out once"
    return text + ", held out" * (measures.origin == "held-out")


def describe(measures: Measures, *, with_classes: bool) -> str:
    lines = [
        f"{title(measures)}: {percent(measures.accuracy.value)} "
        f"(95% interval {interval(measures.accuracy)})",
        f"  from {basis(measures)}",
        f"  balanced accuracy {_rate(measures.balanced_accuracy)}; always naming the commonest "
        f"class scores {percent(measures.majority_baseline)}",
    ]
    if is_from_training(measures):
        lines.append("  views of one video, patient or part flatter it unless --groups names them")
    return "\n".join(lines + (_class_table(measures) if with_classes else []))


def _rate(rate: Rate | None) -> str:
    return f"{percent(rate.value)} ({interval(rate)})" if rate else "not measured"


def _class_table(measures: Measures) -> list[str]:
    rows, ending = measures.classes, []
    if len(rows) > _CLASSES_SHOWN:
        ending = [
            f"  These are the {_CLASSES_SHOWN} classes with the lowest recall, of {len(rows):,}."
        ]
        rows = sorted(rows, key=lambda row: row.recall.value if row.recall else 2)[:_CLASSES_SHOWN]
    # The name comes last, where its width on screen cannot upset the columns.
    layout = "  {:>6}  {:>23}  {:>23}  {}".format
    return [
        "",
        layout("images", "recall", "precision", "class"),
        *(
            layout(
                row.images,
                _rate(row.recall),
                _rate(row.precision),
                row.name + " (never trained on)" * (not row.trained),
            )
            for row in rows
        ),
        *ending,
    ]
