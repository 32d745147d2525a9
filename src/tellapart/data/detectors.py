"""Reading any number of classes as a detector's two: the one that it knows, and the rest."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset
from tellapart.data.names import counted, folded, some

NORMAL, ANOMALOUS = "normal", "anomalous"
_MEAN_NORMAL = (NORMAL, "good", "ok")


def normal_and_rest(dataset: Dataset, patterns: Sequence[str]) -> tuple[Dataset, str]:
    """Return the normal training images and all test images, and the name of the normal class.

    Without ``patterns`` for the normal classes, there must be only one, or one called so.
    """
    dataset.check_one_label_each()
    trained = list(dataset.split("train", "val").counts)
    if patterns:
        normal = [name for name in dataset.counts if any(_fits(name, one) for one in patterns)]
    else:
        normal = trained if len(trained) == 1 else _called_normal(trained)
        normal = _called_normal(list(dataset.counts)) if _called_normal(normal) else normal
    if not set(normal) & set(trained):
        raise TellapartError(
            f"The training images are in the classes {some(trained, 10)}. Name the good one with "
            "--normal NAME or, if all are good, give --normal '*'."
        )
    name = normal[0] if len(normal) == 1 and normal[0] != ANOMALOUS else NORMAL
    if (tested := dataset.split("test").counts) and not set(normal) & set(tested):
        raise _absent(name, list(tested), "Name it with --normal NAME.")
    rows = [row for row in dataset.rows if row.split == "test" or row.labels[0] in normal]
    if unused := len(dataset) - len(rows):
        dataset = dataset.noting(f"Not {name}, so not trained on: {counted(unused, 'image')}.")
    names = {label: name if label in normal else ANOMALOUS for label in dataset.counts}
    return replace(dataset, rows=rows).renamed(names), name


def for_detector(dataset: Dataset, known: str, rest: str) -> Dataset:
    """Read every class but the ``known`` one as the ``rest``."""
    present = list(dataset.counts)
    own = _called_normal(present) if _called_normal([known]) else [known] * (known in present)
    if not own and present != [rest]:
        raise _absent(known, present, "Give its images that name.")
    names = {label: known if label in own else rest for label in present}
    changed = [f"{old} as {new}" for old, new in names.items() if old != new]
    return dataset.renamed(names).noting(*[f"Read {some(changed)}."] * bool(changed))


def _fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(folded(name), folded(pattern))


def _called_normal(names: Sequence[str]) -> list[str]:
    return [name for name in names if folded(name) in _MEAN_NORMAL]


def _absent(name: str, present: Sequence[str], advice: str) -> TellapartError:
    return TellapartError(
        f"The images to score are in the classes {some(present, 10)}, and none is {name}. {advice}"
    )
