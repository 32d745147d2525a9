"""Naming the parts of a scikit-learn pipeline in the words of ``--method``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

from tellapart.classifiers.tuning import TunedClassifier
from tellapart.coding.step import CodedStep
from tellapart.core.errors import TellapartError
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.features.pooling import grids_of
from tellapart.search.grammar import Word, options_of
from tellapart.search.menu import CODERS, FEATURES, HEADS, Item
from tellapart.search.network_menu import NETWORKS
from tellapart.search.recipes import class_of


def words_of(estimator: Any) -> list[Word]:
    """Take one feature or a union of them, and then a classifier, plain or tuned."""
    *before, last = (
        [part for _, part in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    if len(before) > 1:
        raise TellapartError(
            "A method's pipeline has two steps: the features, then the classifier."
        )
    if before and isinstance(before[0], FeatureUnion) and not before[0].transformer_weights:
        before = [part for _, part in before[0].transformer_list]
    if hasattr(last, "fitted_network"):
        return [*(word for part in before for word in _features(part)), _network(last)]
    # A coder binds to the word before it, so each brings its own.
    return [*(word for part in before for word in _features(part)), _head(last)]


def _features(part: Any) -> list[Word]:
    if not isinstance(part, CodedStep):
        name, settings = _name(part, FEATURES), part.get_params()
        if settings.pop("backbone", DEFAULT_BACKBONE) != DEFAULT_BACKBONE:
            raise TellapartError("Give the backbone to ImageClassifier, not to BackboneTokens.")
        return [
            Word(name, {option: [value] for option, value in settings.items() if value is not None})
        ]
    part.check()
    estimator: Any = part
    settings = estimator.get_params(deep=False) | estimator.coder.get_params()
    [descriptor], size = _features(settings.pop("descriptor")), settings.pop("size")
    if not descriptor.item.coded_sides:
        raise TellapartError(f"A model file cannot hold a coder of {descriptor.name}.")
    name = _name(settings.pop("coder"), CODERS)
    options = {option: [value] for option, value in settings.items()}
    options["normalisation"] = [part.normalised_by]
    options["pyramid"] = [f"{rows}x{columns}" for rows, columns in grids_of(part.pyramid)]
    sized = {"size": [size]} if size else {}
    return [Word(descriptor.name, {**sized, **descriptor.options}), Word(name, options)]


def _network(estimator: Any) -> Word:
    name = _name(estimator, NETWORKS)
    plain, options = class_of(NETWORKS[name])(), {}
    for option, value in estimator.get_params().items():
        if option != "verbose" and not np.array_equal(value, getattr(plain, option)):
            if option not in options_of(name):
                raise TellapartError(
                    f"In a method, a network takes no {option}: ImageClassifier sets it."
                )
            options[option] = np.ravel(value).tolist() or [None]
    return Word(name, options)


def _head(last: Any) -> Word:
    is_tuned = isinstance(last, TunedClassifier)
    classifier = last.estimator if is_tuned else last
    name = _name(classifier, HEADS)
    if isinstance(getattr(classifier, "class_weight", None), Mapping):
        raise TellapartError('In a method, class_weight can only be "balanced" or None.')
    plain = class_of(HEADS[name])(**HEADS[name].preset)
    # What a name would leave to be chosen or suited, an estimator has settled.
    options = {
        option: [value]
        for option, value in classifier.get_params().items()
        if option in (*plain.default_grid, "standardize") or np.any(value != getattr(plain, option))
    }
    if is_tuned:
        options |= classifier.default_grid if last.grid is None else last.grid
    return Word(
        name, {option: list(values) for option, values in options.items() if values is not None}
    )


def _name(part: Any, section: Mapping[str, Item]) -> str:
    """Return the first word for the nearest of the part's classes."""
    for kind in type(part).__mro__:
        for name, item in section.items():
            if f"tellapart.{item.home}" == f"{kind.__module__}.{kind.__name__}":
                return name
    raise TellapartError(
        f"A model file cannot hold {type(part).__name__} there. A method is a name, or a pipeline "
        "of tellapart's features and one of its classifiers, or one of its networks."
    )
