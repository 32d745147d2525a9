"""What the networks share as estimators: reading, the training settings and prediction."""

import copy
import hashlib
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.classifiers.base import class_numbers
from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_choice, check_count, check_number, check_positive
from tellapart.core.device import resolve_device
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.data.conversion import ANY_BANDS, MAX_SIZE, MIN_SIZE, Bands, Conversion
from tellapart.data.images import Images
from tellapart.features.batches import deep_range
from tellapart.nets.augmentation import Augmentation
from tellapart.nets.checkpoints import Checkpoints
from tellapart.nets.feed import Feed, out_of_memory
from tellapart.nets.history import History
from tellapart.nets.inputs import as_images, is_collection, one_for_each
from tellapart.nets.intake import lighting_spread
from tellapart.nets.network import MOST_VIEWS, Network
from tellapart.nets.optimizers import DECAYS, RATES
from tellapart.nets.reading import conversion_for, read_all
from tellapart.nets.stepper import PRECISIONS, Recipe
from tellapart.nets.trainer import Job, Trainer

_STRENGTHS = ("shift", "rotation", "scale", "crop", "colour", "erase")
_LEAST_PICTURE, _LARGEST_UNASKED = 16, 64
_PREDICTED_AT_ONCE = 2**18
"""Pixels; more leave the processor's cache."""


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A network and how to train it. docs/networks.md describes the settings.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    network_ : torch.nn.Module
        On the CPU. Maps (n, height, width, channels) to logits.
    curve_ : list of dict
        ``step``, ``epoch``, ``seconds``, ``loss``, ``validation_loss`` and
        ``validation_accuracy``, with None where one was not measured.
    n_steps_ : int
        The steps taken.
    notes_ : list of str
        What training decided or recovered from.
    """

    epochs: float | None = None
    steps: int | None = None
    budget: float | None = None
    batch_size: int | None = None
    optimizer: str = "muon"
    learning_rate: float | None = None
    weight_decay: float | None = None
    label_smoothing: float = 0.1
    shift: float | None = None
    rotation: float | None = None
    scale: float | None = None
    crop: float | None = None
    colour: float | None = None
    erase: float | None = None
    mirror: bool | str = "auto"
    views: int = 1
    size: int | None = None
    precision: str = "auto"
    device: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    random_state: Any = 0
    verbose: bool = False

    finish_share: ClassVar[float] = 0.15
    """The steps and time of `finish`, as a share of those of `train`."""
    is_pretrained: ClassVar[bool] = False
    _augmentation: ClassVar[Augmentation] = Augmentation()
    _epochs: ClassVar[tuple[int, int]] = (20, 200)
    """Without a budget, and the most within one."""

    def fit(self, X: Any, y: ArrayLike, validation: tuple[Any, ArrayLike] | None = None) -> Self:
        """Fit to an array of images or of rows, or to paths or PIL images.

        ``validation`` is images and labels that are never trained on. They choose the checkpoint,
        and whether to mirror.
        """
        started = time.perf_counter()
        self.check_settings()
        device, progress = resolve_device(self.device), Progress(shown=self.verbose)
        pixels = self._read(X, reset=True)
        labels = one_for_each(validate_data(self, y=y, reset=False), pixels)
        self.classes_, truth = class_numbers(labels)
        training, held = Feed(pixels, truth, device), None
        if validation is not None:
            others = self._read(validation[0], reset=False)
            known = one_for_each(column_or_1d(validation[1]), others)
            if not np.isin(known, self.classes_).all():
                raise TellapartError(
                    "The validation images have a class that the training images lack."
                )
            held = Feed(others, np.searchsorted(self.classes_, known), device)
        checkpoints = Checkpoints(None, progress)
        if self.checkpoint is not None:
            data = [_digest(feed) for feed in (training, held) if feed]
            checkpoints = Checkpoints.within(
                Path(self.checkpoint), progress, self.identity, device, data
            )
        deadline = started + (self.budget or self.implied_budget(len(pixels)))
        job = Job(training, held, len(self.classes_), deadline, checkpoints, progress)
        with self.seeded(device):
            network = self.build(job)
            history = self.train(network, job)
        self.network_, self.curve_ = network.cpu(), history.curve
        self.n_steps_, self.notes_ = history.step, history.notes
        checkpoints.clear()
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the softmax of the logits, which is not calibrated."""
        feed, network = self.feed(X), self.network_
        if feed.device != "cpu":
            network = copy.deepcopy(network).to(feed.device)
        at_once = max(1, _PREDICTED_AT_ONCE // (math.prod(network.size) * len(network.views)))
        if not np.isfinite(logits := feed.through(network, min(at_once, 1024))).all():
            raise TellapartError("The images hold NaN, infinite or far too large values.")
        return softmax(logits, axis=1)

    def predict(self, X: Any) -> Array:
        """Return the label of each image."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def fitted_network(self) -> Network:
        check_is_fitted(self, "network_")
        return self.network_

    def feed(self, X: Any) -> Feed:
        """Return new images as the fitted network reads them."""
        self.fitted_network()
        pixels = self._read(X, reset=False)
        return Feed(pixels, np.zeros(len(pixels), np.intp), resolve_device(self.device))

    def check_settings(self) -> None:
        """Raise `TellapartError` if a setting is unusable, whatever the data."""
        for name in ("epochs", "budget", "learning_rate"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        for name, least, most in (
            ("steps", 1, math.inf),
            ("batch_size", 2, math.inf),
            ("size", MIN_SIZE, MAX_SIZE),
        ):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least, most)
        if self.epochs and self.steps:
            raise TellapartError("Give epochs or steps, not both.")
        check_choice("optimizer", self.optimizer, RATES)
        check_number("weight_decay", self.weight_decay or 0)
        check_number("label_smoothing", self.label_smoothing, 0, 0.9)
        check_choice("mirror", self.mirror, ("auto", True, False))
        check_count("views", self.views, 1, MOST_VIEWS)
        check_choice("precision", self.precision, PRECISIONS)
        Augmentation(**self._strengths)

    @property
    def identity(self) -> str:
        """The settings that an interrupted training must share with the one that takes it up."""
        free = ("budget", "checkpoint", "verbose")
        binding = [item for item in self.get_params().items() if item[0] not in free]
        return f"{type(self).__name__}{binding}"

    def implied_budget(self, count: int) -> float:
        """Return the seconds that training on ``count`` images may take when no budget is given."""
        return math.inf

    @contextmanager
    def seeded(self, device: str) -> Iterator[None]:
        """Seed PyTorch, and give the program its own random state back afterwards."""
        seed = self.random_state
        with torch.random.fork_rng([] if device == "cpu" else [device]), torch.enable_grad():
            torch.manual_seed(
                seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
            )
            try:
                yield
            except torch.OutOfMemoryError:
                raise out_of_memory() from None

    def conversion_for(self, images: Images, base: Conversion, bands: Bands | None) -> Conversion:
        """Return how to read such images. ``base`` brings the range of deep ones."""
        return conversion_for(images, base, bands, self.size, _LARGEST_UNASKED)

    def settled(self, history: History) -> dict[str, Any]:
        """Return the settings that the clock had a say in."""
        return {"steps": history.step}

    def build(self, job: Job) -> Network:
        """Return the untrained network, on the CPU."""
        raise NotImplementedError

    def train(self, network: Network, job: Job) -> History:
        trainer = self._trainer(network, job)
        trainer.resume()
        trainer.run()
        return trainer.conclude()

    def finish(self, network: Network, job: Job, everything: Feed, history: History) -> list[str]:
        """Learn briefly from all images, the held-out ones too, and return any notes."""
        recipe = self._recipe(network, job)
        recipe = replace(
            recipe,
            steps=math.ceil(self.finish_share * recipe.steps),
            learning_rate=0.2 * recipe.learning_rate,
            mirror=bool(history.mirror),
        )
        trainer = Trainer(
            network, replace(job, training=everything, held=None), recipe, "Training on all images"
        )
        trainer.resume()
        trainer.run()
        return trainer.conclude().notes

    def _shares(self, network: Network) -> Mapping[str, float]:
        return {}

    def _usual(self, count: int) -> tuple[int, float]:
        """Return the batch size and the learning rate for ``count`` images."""
        return int(np.clip(count // 16, 16, 128)), RATES[self.optimizer]

    def _trainer(self, network: Network, job: Job) -> Trainer:
        network.to(job.training.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Trainer(network, job, self._recipe(network, job), "Training")

    @property
    def _strengths(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STRENGTHS if getattr(self, name) is not None}

    def _recipe(self, network: Network, job: Job) -> Recipe:
        count = len(job.training)
        batch_size, rate = self._usual(count)
        batch_size = min(self.batch_size or batch_size, count)
        epochs = self._epochs[math.isfinite(job.deadline)]
        usual_steps = max(epochs * count // batch_size, 15 * epochs)
        is_picture = network.shape[2] in (1, 3) and min(network.size) >= _LEAST_PICTURE
        may_mirror = self.mirror == "auto" and is_picture and job.held
        suited = (
            replace(self._augmentation, colour=lighting_spread(job.training))
            if is_picture
            else Augmentation()
        )
        return Recipe(
            self.steps
            or (math.ceil(self.epochs * count / batch_size) if self.epochs else usual_steps),
            batch_size,
            self.optimizer,
            self.learning_rate or rate,
            self._shares(network),
            DECAYS[self.optimizer] if self.weight_decay is None else self.weight_decay,
            self.label_smoothing,
            replace(suited, **self._strengths),
            None if may_mirror else self.mirror != "auto" and bool(self.mirror),
            self.precision,
            torch.initial_seed(),
        )

    def _read(self, X: Any, *, reset: bool) -> Array:
        """Return (n, height, width, channels). An array of numbers is taken as it is."""
        if reset:
            self.conversion_: Conversion | None = None
            if self.is_pretrained or is_collection(X):
                images = Images.of(X)
                bands = None if self.is_pretrained else ANY_BANDS
                base = Conversion(MIN_SIZE, deep_range(images, bands))
                self.conversion_ = self.conversion_for(images, base, bands)
        if self.conversion_ is not None:
            pixels = read_all(Images.of(X), self.conversion_)
        elif is_collection(X):
            raise TellapartError(
                "This network was fitted to an array, so it needs one of the same shape."
            )
        else:
            pixels = as_images(self, X, reset=reset)
        if reset:
            self.shape_ = pixels.shape[1:]
        if pixels.shape[1:] != self.shape_:
            raise TellapartError(
                f"The images have the shape {pixels.shape[1:]}, and training had {self.shape_}."
            )
        return pixels


def _digest(feed: Feed) -> str:
    digest = hashlib.sha256(f"{feed.pixels.shape}".encode() + feed.truth.tobytes())
    for image in feed.pixels:
        digest.update(image.tobytes())
    return digest.hexdigest()
