"""The whole job as a scikit-learn classifier."""

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tellapart.core.arrays import Array, Floats
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.dataset import Dataset, in_order
from tellapart.data.images import Images
from tellapart.data.source import Source
from tellapart.model.model import Model, Prediction
from tellapart.search.ledger import Ledger
from tellapart.search.multi_label import train_labels
from tellapart.search.options import Options
from tellapart.search.summary import summarise_labels_run, summarise_run
from tellapart.search.training import train


class ImageClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Find the classifier that tells images apart best in the time allowed.

    Parameters
    ----------
    budget : float, optional
        Seconds that `fit` may take, one-off downloads and exports left out. It searches among
        backbones, sizes, networks and their averages, and Ctrl-C keeps the best so far. A budget
        too small to read the images is refused. Without one, the default classifier is fitted.
    fast : bool, default=False
        Choose for the speed of prediction, which is then about four times the default's or more.
    exportable : bool, default=False
        Admit only models that have an ONNX form.
    method : str, pipeline or list of those, optional
        What to train in place of the search: a name as `tellapart methods` lists them,
        such as ``"hog+svm"``, or a scikit-learn pipeline of this package's features and one of its
        classifiers, or one of its networks. Of several, the best on held-out images is kept.
    backbone : str, path or None, default=DINOv2-small
        A timm model, or a folder with its ``config.json`` and ``model.safetensors``. None needs no
        download, and is less accurate. So is the default if it cannot be downloaded, with a
        warning.
    size : int, optional
        Side of the square to which each image is squashed; 224 unless the budget asks for less.
    bands : sequence of int, optional
        For images with more channels than RGB: the one or three to use, counted from 1. A network
        that is not pretrained takes any number, and by default all.
    metric : str, optional
        ``"accuracy"``, ``"balanced-accuracy"``, ``"auc"`` or, for the recall at a false-alarm rate,
        such as ``"recall@0.05"``. It chooses among the candidates.
    positive : label, optional
        The class to find. Of two, it is by default the rarer.
    cv : int, splitter or iterable of splits, optional
        In place of leaving out each group, or of a method's five folds. Training images related to
        held-out ones are dropped from a split.
    find_groups : bool, default=True
        Look for near copies and related views, and hold them out together.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
    random_state : int, default=0
        Seeds the correction of the estimate, and the folds and weights of a search or a
        ``method``. Without a budget, the default classifier does not depend on it.
    verbose : bool, default=False
        Print what was found, and progress bars, to standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted as scikit-learn expects.
    estimate_ : dict or None
        ``accuracy`` on new images with its 95% interval, ``low`` to ``high``; None if no image
        could be held out.
    summary_ : dict
        What ``summary.json`` holds, per-class figures and skipped images included.
    model_ : Model

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> model = ImageClassifier(method="hog+svm").fit(digits.images[:300], digits.target[:300])
    >>> model.predict(digits.images[300:303])
    array([7, 3, 5])
    """

    def __init__(
        self,
        budget: float | None = None,
        *,
        fast: bool = False,
        exportable: bool = False,
        method: Any = None,
        backbone: str | os.PathLike[str] | None = DEFAULT_BACKBONE,
        size: int | None = None,
        bands: Sequence[int] | None = None,
        metric: str | None = None,
        positive: object = None,
        cv: Any = None,
        find_groups: bool = True,
        device: str = "auto",
        random_state: int = 0,
        verbose: bool = False,
    ) -> None:
        self.budget = budget
        self.fast = fast
        self.exportable = exportable
        self.method = method
        self.backbone = backbone
        self.size = size
        self.bands = bands
        self.metric = metric
        self.positive = positive
        self.cv = cv
        self.find_groups = find_groups
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, images: Images | Iterable[Source], labels: ArrayLike, groups: ArrayLike | None = None
    ) -> Self:
        """Fit to paths, PIL images or arrays. Images of one group are held out together.

        For several labels per image, ``labels`` holds a set for each, or is a matrix of 0 and 1. An
        unreadable image is skipped with a warning.
        """
        started = time.perf_counter()
        options = Options.of(
            self.backbone,
            self.size,
            self.bands,
            self.device,
            self.budget,
            self.random_state,
            self.method,
            metric=self.metric,
            positive=self.positive,
            folds=int(self.cv) if isinstance(self.cv, Integral) else None,
            find_groups=self.find_groups,
            fast=bool(self.fast),
            exportable=bool(self.exportable),
        )
        images, ledger = Images.of(images), Ledger(Progress(shown=self.verbose))
        if several := _label_sets(labels):
            known, sets = several
        else:
            y = column_or_1d(labels)
            # It takes few images a class for regression.
            with warnings.catch_warnings(action="ignore"):
                check_classification_targets(y)
            known, sets = np.unique(y).tolist(), [(label,) for label in y.tolist()]
        dataset = Dataset.of(images, [in_order(map(str, own)) for own in sets], groups)
        if self.cv is not None and options.folds is None:
            splits = () if several else check_cv(self.cv).split(images, y, groups)
            every = np.arange(len(images))
            options = replace(options, folds=[(every[kept], every[held]) for kept, held in splits])
        classes = {str(label): label for label in known}
        order = {name: position for position, name in enumerate(classes)}.__getitem__
        if several:
            fit = train_labels(
                dataset, options, ledger, started=started, order=order, names=[*classes]
            )
            model, names = fit.model, list(classes)
            self.summary_ = summarise_labels_run(fit, ledger, time.perf_counter() - started)
        else:
            run = train(dataset, options, ledger, started=started, order=order)
            model, names = run.model, run.training.classes
            self.summary_ = summarise_run(run, ledger, time.perf_counter() - started)
            run.tidy()
        ledger.warn()
        self.model_ = replace(model, classes=tuple(classes[name] for name in names))
        self.classes_, self.estimate_ = self.model_.classes_, self.summary_["estimate"]
        return self

    def predict(self, images: Images | Iterable[Source]) -> Array:
        """Return each image's label. With uneven classes, a rare one needs less probability."""
        check_is_fitted(self)
        return self.model_.predict(images)

    def predict_proba(self, images: Images | Iterable[Source]) -> Floats:
        """Return calibrated probabilities of shape (n_images, n_classes)."""
        check_is_fitted(self)
        return self.model_.predict_proba(images)

    def classify(self, images: Images | Iterable[Source]) -> Iterator[Prediction]:
        """Yield each image's label, confidence and whether it is unfamiliar, as it is done."""
        check_is_fitted(self)
        return self.model_.classify(images)

    def decide(self, **settings: Any) -> Model:
        """Return a copy of the model with other decisions; see `Model.decide`."""
        check_is_fitted(self)
        return self.model_.decide(**settings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `tellapart.load` and the command line open."""
        check_is_fitted(self)
        self.model_.save(path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


def _label_sets(labels: Any) -> tuple[list[Any], list[Any]] | None:
    """Return all labels in order and those of each image, or None where each has just one."""
    rows = list(labels) if isinstance(labels, list | tuple) else list(np.atleast_1d(labels))
    if not rows or not all(isinstance(row, list | tuple | set | np.ndarray) for row in rows):
        return None
    sets = [np.array(list(row)).tolist() for row in rows]
    present, widths = {label for own in sets for label in own}, {len(own) for own in sets}
    if not isinstance(rows[0], set):
        if widths == {1}:
            return None
        if len(widths) == 1 and present <= {0, 1}:
            return list(range(widths.pop())), [np.flatnonzero(own).tolist() for own in sets]
    if any("|" in str(label) for label in present):
        raise TellapartError("Where an image has several labels, none may hold a |.")
    return sorted(present), sets
