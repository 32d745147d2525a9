"""A model from the names of its classes alone."""

import os
import re
from collections.abc import Mapping, Sequence

import numpy as np

from tellapart.classifiers.head import LinearHead
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.core.settings import WORDS_BACKBONE, backbone_name
from tellapart.data.conversion import Conversion
from tellapart.data.names import class_names, some
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.novelty import unit_rows
from tellapart.evaluation.policy import Policy
from tellapart.features.extractor import Extractor
from tellapart.model.model import Member, Model

OTHER = "other"
_PHRASES = (
    "This is a photo of {}.",
    "a photo of a {}.",
    "{}",
    "a close-up photo of {}",
    "a blurry photo of the {}",
)
_ENOUGH = -5.0
"""SigLIP's log-odds are those of being the very caption. A mere name that fits reaches this."""


def zero_shot(
    names: str | Sequence[str],
    descriptions: Mapping[str, str | Sequence[str]] | None = None,
    *,
    backbone: str | os.PathLike[str] = WORDS_BACKBONE,
    verbose: bool = False,
) -> Model:
    """Return a model that knows its classes by English words alone. Its accuracy is unmeasured.

    Parameters
    ----------
    names : str or sequence of str
        One name gives a detector, whose second class is ``other``.
    descriptions : mapping from name to one text or several, optional
        What the images of a class show, in place of its name.
    backbone : str or path
        A SigLIP model on the Hugging Face hub, or a folder with its files.
    """
    given = class_names([names] if isinstance(names, str) else names)
    classes, described = with_other(given), dict(descriptions or {})
    if unknown := [name for name in described if name not in given]:
        raise TellapartError(f"{some(unknown)} is described, and the names are {some(given, 10)}.")
    texts = [_texts(name, described.get(name)) for name in given]

    from tellapart.features.words import Towers

    towers = Towers(backbone_name(backbone), Progress(shown=verbose))
    vectors = towers.sentences([text for own in texts for text in own])
    starts = np.cumsum([0, *map(len, texts[:-1])])
    weights = towers.scale * unit_rows(np.add.reduceat(vectors, starts))
    bias, positive = np.full(len(classes), towers.bias, np.float32), None
    if len(given) == 1:
        weights, bias[1], positive = np.pad(weights, ((0, 1), (0, 0))), _ENOUGH, 0
    member = Member(
        Extractor(Conversion(towers.size), (towers.image_graph(),)), LinearHead(weights, bias)
    )
    ones = np.ones(len(classes))
    return Model(
        tuple(classes),
        (member,),
        Calibration(1.0, 0 * ones, ones / len(classes)),
        Decision(ones),
        backbone=towers.name,
        metric=Metric(positive=positive),
        policy=Policy(positive),
        task="words",
        rest=1 if len(given) == 1 else None,
    )


def with_other(names: list[str]) -> list[str]:
    """Give a lone class its counterpart."""
    if len(names) == 1 and names[0].casefold() == OTHER:
        raise TellapartError(f"Name what is to be found; {OTHER} stands for everything else.")
    if not names:
        raise TellapartError("Name at least one class.")
    return names + [OTHER] * (len(names) == 1)


def _texts(name: str, description: str | Sequence[str] | None) -> list[str]:
    if description is None:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-_./]", " ", name)
        texts = [phrase.format(words) for phrase in _PHRASES]
    else:
        texts = [description] if isinstance(description, str) else list(description)
    if not texts or not all(any(letter.isalpha() for letter in text) for text in texts):
        raise TellapartError(f"There are no words to know the class {name} by. Describe it.")
    return texts
