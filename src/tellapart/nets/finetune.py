"""Fine-tuning a pretrained timm backbone."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from tellapart.core.checks import check_choice, check_count, check_number
from tellapart.core.errors import TellapartError
from tellapart.core.settings import DEFAULT_BACKBONE, backbone_name
from tellapart.data.conversion import Bands, Conversion
from tellapart.data.images import Images
from tellapart.features.extractor import DEPTHS
from tellapart.features.weights import find_weights
from tellapart.nets.augmentation import Augmentation
from tellapart.nets.base import NetworkClassifier
from tellapart.nets.feed import Feed
from tellapart.nets.history import History
from tellapart.nets.network import Network
from tellapart.nets.planning import LARGEST, Plan, Planner, network_on
from tellapart.nets.probe import Clock, Rows, fit_probe, rows_of
from tellapart.nets.reading import conversion_for
from tellapart.nets.trainer import Job
from tellapart.nets.trunk import POOLS, Reading, Standardise, Trunk

_RATES = {"adamw": 2e-4, "muon": 2e-4, "sgd": 3e-3}
_LEAST_SECONDS, _SECONDS_PER_IMAGE = 120, 0.3
_MOST_FOR_HEAD, _COPIES = 5000, 8
"""Rows for a ridge head: in all, and of each image."""
_TIME_FOR_HEAD, _MOST_TIME_FOR_HEAD = 0.15, 0.3
_DOUBT, _DROPOUT = 0.2, 0.5


@dataclass(kw_only=True, eq=False, repr=False)
class FineTuneClassifier(NetworkClassifier):
    """Train a pretrained backbone on, from the ridge head of its frozen features.

    That head is fitted to augmented copies of the images, and for up to 5,000 images it is fitted
    again to the trained backbone.

    What is left None below is planned from a short probe of the images and of this machine, so
    that a small budget gets fewer pixels or only the last blocks. So is ``size``.

    Parameters
    ----------
    backbone : str or path, default=DINOv2-small
        A timm model, or a folder with its ``config.json`` and ``model.safetensors``.
    depth : {"early", "middle", "late"}, optional
        Keep a third of a transformer, two thirds or all; of other networks, up to one of the last
        three stages.
    pool : {"mean", "grid"}, optional
        Average the last tokens over the image, or over each cell of a grid.
    blocks : int, optional
        Train only this many of the last blocks; the stem counts as the first.
    layer_decay : float, default=0.8
        Each block learns at this share of the next one's rate.

    It also takes the training settings of docs/networks.md. With no ``budget``, ``epochs`` or
    ``steps`` it plans for 0.3 s an image, and at least two minutes.

    Attributes
    ----------
    plan_ : named tuple
        The ``size``, ``depth``, ``pool`` and ``blocks`` that were used.
    """

    backbone: str | os.PathLike[str] = DEFAULT_BACKBONE
    depth: str | None = None
    pool: str | None = None
    blocks: int | None = None
    layer_decay: float = 0.8
    optimizer: str = "adamw"

    is_pretrained = True
    finish_share = 0.1
    _augmentation = Augmentation(shift=0.03, rotation=7, scale=0.1)
    _epochs = (30, 30)

    def check_settings(self) -> None:
        super().check_settings()
        if not isinstance(self.backbone, str | os.PathLike):
            raise TellapartError(f"Fine-tuning needs a backbone, not {self.backbone!r}.")
        check_choice("depth", self.depth, (None, *DEPTHS))
        check_choice("pool", self.pool, (None, *POOLS))
        if self.blocks is not None:
            check_count("blocks", self.blocks)
        check_number("layer_decay", self.layer_decay, 0, 1)

    def implied_budget(self, count: int) -> float:
        if self.epochs or self.steps:
            return math.inf
        return max(_LEAST_SECONDS, _SECONDS_PER_IMAGE * count)

    def conversion_for(self, images: Images, base: Conversion, bands: Bands | None) -> Conversion:
        # The network resizes, so the images can be read before its size is planned.
        return conversion_for(images, base, bands, None, max(LARGEST, self.size or 0))

    def settled(self, history: History) -> dict[str, Any]:
        return self.plan_._asdict() | super().settled(history)

    def build(self, job: Job) -> Network:
        weights = find_weights(backbone_name(self.backbone), job.progress)
        # Planned again by the clock, an interrupted training might get another network.
        if stored := job.checkpoints.read("plan"):
            self.plan_ = Plan(*stored)
        else:
            batch_size = self.batch_size or self._usual(len(job.training))[0]
            asked = self.steps * batch_size / len(job.training) if self.steps else self.epochs
            planner = Planner(weights, job, self.precision, asked)
            self.plan_ = planner(self.size, self.depth, self.pool, self.blocks)
            job.checkpoints.write("plan", tuple(self.plan_))
        size, depth, pool, blocks = self.plan_
        trunk = Trunk(weights, size, [Reading(depth, pool)])
        self.plan_ = self.plan_._replace(blocks=min(blocks, len(trunk.layers)))
        for names in trunk.layers[:-blocks]:
            for name in names:
                trunk.get_parameter(name).requires_grad_(False)
        job.progress.note(
            f"Fine-tuning {self.plan_.blocks} of {len(trunk.layers)} blocks, up to the {depth} "
            f"depth, at {size} pixels."
        )
        body = nn.Sequential(trunk, Standardise(trunk.width), nn.Dropout(_DROPOUT))
        return network_on(body, trunk.width, weights, size, job, self.views)

    def train(self, network: Network, job: Job) -> History:
        trainer, start = self._trainer(network, job), time.perf_counter()
        count, left = len(job.training), job.deadline - start
        most, seconds, fitted = min(_MOST_FOR_HEAD, _COPIES * count), _TIME_FOR_HEAD * left, {}
        if not trainer.resume():
            clock = Clock(start + seconds, start + _MOST_TIME_FOR_HEAD * left)
            fitted[0] = rows_of(
                network, job.training, self.precision, most, clock, trainer.augmentation
            )
            _fit_head(network, fitted[0], job.class_count)
            trainer.record()
            most, seconds = len(fitted[0].truth), time.perf_counter() - start
            # A head that is sure of every image would teach the backbone nothing.
            network.head.weight.detach().mul_(_DOUBT)
        # Ridge takes out what varies within a class, which gradient descent has no cause to do. A
        # set too large for it has had steps enough.
        ends_with_ridge = most >= count and seconds <= _MOST_TIME_FOR_HEAD * left
        trainer.run(seconds if ends_with_ridge and math.isfinite(left) else 0)
        if ends_with_ridge:
            rows = rows_of(
                network,
                job.training,
                self.precision,
                most,
                Clock(job.deadline),
                trainer.augmentation,
            )
            _fit_head(network, rows, job.class_count)
            fitted[trainer.record()] = rows
        history = trainer.conclude()
        history.head_rows = fitted.get(history.chosen) if job.held else None
        return history

    def finish(self, network: Network, job: Job, everything: Feed, history: History) -> list[str]:
        """If the chosen checkpoint has a ridge head, add the held-out images to that."""
        if (rows := history.head_rows) is None or not job.held:
            return super().finish(network, job, everything, history)
        most = math.ceil(len(rows.truth) * len(job.held) / len(job.training))
        augment = replace(self._recipe(network, job).augmentation, mirror=bool(history.mirror))
        added = rows_of(network, job.held, self.precision, most, Clock(job.deadline), augment)
        _fit_head(
            network, Rows._make(map(np.concatenate, zip(rows, added, strict=True))), job.class_count
        )
        return []

    def _shares(self, network: Network) -> Mapping[str, float]:
        return {
            f"body.0.{name}": self.layer_decay**below
            for below, names in enumerate(reversed(_trunk(network).layers))
            for name in names
        }

    def _usual(self, count: int) -> tuple[int, float]:
        return int(np.clip(count // 64, 16, 64)), _RATES[self.optimizer]


def _fit_head(network: Network, rows: Rows, class_count: int) -> None:
    trunk = _trunk(network)
    probe = fit_probe(rows, trunk.parts[trunk.readings[0]], class_count)
    for module, values in (
        (network.body.get_submodule("1"), {"mean": probe.mean, "deviation": probe.deviation}),
        (network.head, {"weight": probe.head.weights, "bias": probe.head.bias}),
    ):
        module.load_state_dict({name: torch.from_numpy(value) for name, value in values.items()})


def _trunk(network: Network) -> Trunk:
    trunk = network.body.get_submodule("0")
    assert isinstance(trunk, Trunk)
    return trunk
