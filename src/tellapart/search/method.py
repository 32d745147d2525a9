"""A method to train: its features, its classifier, and the settings to choose among."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from tellapart.classifiers.base import Classifier, Grid
from tellapart.classifiers.tuning import TunedClassifier
from tellapart.core.errors import TellapartError
from tellapart.features.step import Step
from tellapart.search.grammar import WORDS, Word, parse
from tellapart.search.menu import FEATURES, HEADS, Item


class Look(NamedTuple):
    """What the training images are like: their usual longer side, and whether they are grey."""

    side: int
    is_grey: bool


@dataclass(frozen=True)
class Method:
    """``head`` is None for the default classifier."""

    features: tuple[Word, ...] = ()
    head: Word | None = None

    @classmethod
    def of(cls, given: Any) -> "Method":
        """Read a name or a pipeline, and check every setting that needs no images."""
        if isinstance(given, str) and given.strip().lower() == "default":
            return cls()
        words = parse(given) if isinstance(given, str) else _words_of(given)
        heads = [word for word in words if word.name in HEADS]
        if len(heads) > 1:
            raise TellapartError(
                f"{given} names {len(heads)} classifiers. To compare several, repeat --method."
            )
        features = tuple(word for word in words if word.name not in HEADS)
        method = cls(features or (Word("pixels", {}),), heads[0] if heads else Word("svm", {}))
        method.steps(Look(224, False), None)
        classifier, grid = method.classifier(0)
        classifier.check_grid(grid)
        return method

    @property
    def uses_backbone(self) -> bool:
        return self.head is None or any(word.name == "backbone" for word in self.features)

    def name(self, chosen: dict[str, Any]) -> str:
        """Return the name that trains this method with the ``chosen`` settings and no others."""
        if self.head is None:
            return "default"
        options = dict(self.head.options) | {name: [value] for name, value in chosen.items()}
        return "+".join(map(str, [*self.features, Word(self.head.name, options)]))

    def steps(self, look: Look, size: int | None) -> tuple[Step, ...]:
        """Return the steps, unfitted, with whatever was not given set to suit the images."""
        return tuple(_step(word, look, size) for word in self.features if word.name != "backbone")

    def classifier(self, seed: int) -> tuple[Classifier, Grid]:
        assert self.head is not None
        estimator = _class(self.head.item)(**self.head.item.preset)
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=seed)
        given = self.head.options
        estimator.set_params(
            **{name: values[0] for name, values in given.items() if len(values) == 1}
        )
        grid = {
            name: values for name, values in estimator.default_grid.items() if name not in given
        }
        if "p" in given and "metric" not in given:
            grid["metric"] = ["lp"]
        return estimator, grid | {name: values for name, values in given.items() if len(values) > 1}


def _class(item: Item) -> Any:
    module, _, name = item.home.rpartition(".")
    return getattr(import_module(f"tellapart.{module}"), name)


def _step(word: Word, look: Look, size: int | None) -> Step:
    for name, values in word.options.items():
        if len(values) > 1:
            raise TellapartError(
                f"{word.name} takes one {name}. To compare several, repeat --method."
            )
    given, (least, most) = (
        {name: values[0] for name, values in word.options.items()},
        word.item.sides,
    )
    step: Step = _class(word.item)(
        **({"size": size or min(max(look.side, least), most)} | dict(word.item.preset) | given)
    )
    step.check()
    side = step.size or 0
    suited: dict[str, Any] = {"grey": look.is_grey, "cell": max(2, side // 8)}
    if word.name in ("sift", "rootsift"):
        suited["patch"] = given.get("patch", 4 * max(1, side // 12))
        suited["step"] = suited["patch"] // 2
    for name in suited.keys() & word.item.options.keys() - given.keys():
        setattr(step, name, suited[name])
    return step


def _words_of(estimator: Any) -> list[Word]:
    """Name the parts of a pipeline: one feature or a union of them, and then a classifier."""
    parts = (
        [part for _, part in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    *before, last = parts
    if (
        len(before) == 1
        and isinstance(before[0], FeatureUnion)
        and not before[0].transformer_weights
    ):
        before = [part for _, part in before[0].transformer_list]
    elif len(before) > 1:
        raise TellapartError(
            "A method's pipeline has two steps: the features, then the classifier."
        )
    is_tuned = isinstance(last, TunedClassifier)
    head = _word_of(last.estimator if is_tuned else last, HEADS)
    if is_tuned:
        grid = last.estimator.default_grid if last.grid is None else last.grid
        options = (dict(head.options) | dict(grid)).items()
        head = Word(
            head.name, {name: list(values) for name, values in options if values is not None}
        )
    return [*(_word_of(part, FEATURES) for part in before), head]


def _word_of(part: Any, section: dict[str, Item]) -> Word:
    kinds = [name for name, item in section.items() if item.home and isinstance(part, _class(item))]
    if not kinds:
        raise TellapartError(
            f"A model file cannot hold {type(part).__name__} there. A method is a name, or a "
            "pipeline of tellapart's features and one of its classifiers."
        )
    name, settings = kinds[0], part.get_params()
    plain = _class(WORDS[name])(**WORDS[name].preset)
    # What a name would leave to be chosen or suited, an estimator has settled.
    settled = settings if isinstance(plain, Step) else plain.default_grid
    return Word(
        name,
        {
            option: [value]
            for option, value in settings.items()
            if value is not None and (option in settled or np.any(value != getattr(plain, option)))
        },
    )
