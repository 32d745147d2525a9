"""Choosing how much of a backbone to fine-tune, and at what size, in the time that there is.

With time to spare, all of it trains at 224 pixels. Otherwise one pass over some training images,
at a small size, says two things: how fast this machine is, and at which depth the frozen features
tell the classes apart best. Deeper blocks are dropped, which for images unlike web photos is most
of them. The size is then the largest that allows enough epochs.
"""

import math
import re
import time
from typing import NamedTuple

import numpy as np
from torch import nn

from tellapart.core.errors import TellapartError
from tellapart.features.extractor import DEPTHS
from tellapart.features.weights import Weights
from tellapart.nets.network import Intake, Network
from tellapart.nets.probe import AT_ONCE, Clock, Rows, fit_probe, rows_of
from tellapart.nets.trainer import Job
from tellapart.nets.trunk import POOLS, Reading, Trunk

LARGEST = 224
ALL = 10_000
"""More blocks than any backbone has."""
_SIZES = (LARGEST, 168, 112, 84, 56)
_MOST_PROBED, _TIME_TO_PROBE = 512, 0.08
_DEEPER_COSTS, _GRID_COSTS = 0.03, 0.03
"""The share by which a third more depth, or the grid, must lower the probe's loss."""
_BACKWARD = 2.3
"""The time of a layer's backward pass and update, in forward passes."""
_EPOCHS, _EPOCHS_IF_ENLARGED = 6, 20
"""Enough to prefer a size. Enlarging an image adds no detail, so there more epochs come first."""
_EPOCH_IMAGES = 2000
"""A larger set needs no more steps than one of this many."""


class Plan(NamedTuple):
    size: int
    depth: str
    pool: str
    blocks: int


def network_on(
    body: nn.Module, width: int, weights: Weights, size: int, job: Job, views: int = 1
) -> Network:
    mean, deviation = (255 * np.array(weights.config[name]) for name in ("mean", "std"))
    intake = Intake(job.training.pixels.shape[1:], (size, size), mean, deviation)
    return Network(intake, body, width, job.class_count, views)


class Planner:
    """``epochs`` is what the user asked for, if anything."""

    def __init__(self, weights: Weights, job: Job, precision: str, epochs: float | None) -> None:
        self._weights, self._job, self._precision, self._epochs = weights, job, precision, epochs
        patch = re.search(r"patch(\d+)", weights.config["architecture"])
        unit = int(patch[1]) if patch else 32
        self._sizes = list(dict.fromkeys(unit * max(2, round(size / unit)) for size in _SIZES))

    def __call__(
        self, size: int | None, depth: str | None, pool: str | None, blocks: int | None
    ) -> Plan:
        """Fill in what is None."""
        whole = Plan(size or self._sizes[0], depth or DEPTHS[-1], pool or POOLS[0], blocks or ALL)
        if not math.isfinite(self._job.deadline) or None not in (size, depth, pool, blocks):
            return whole
        readings = [
            Reading(d, p)
            for d in ([depth] if depth else DEPTHS)
            for p in ([pool] if pool else POOLS)
        ]
        best = self._probe(readings, size)
        if self._allows(whole, _EPOCHS_IF_ENLARGED):
            return whole
        layers = self._layers[best.depth]
        last = blocks or max(1, layers // 4)
        for side in [size] if size else self._sizes:
            plan = Plan(side, *best, blocks or ALL)
            wanted = _EPOCHS_IF_ENLARGED if side > self._job.training.pixels.shape[1] else _EPOCHS
            if self._allows(plan, wanted):
                return plan
            # Where the last depth is best, the features suit the task, and pixels gain more than
            # training the first blocks would.
            if best.depth == DEPTHS[-1] and self._allows(plan._replace(blocks=last), wanted / 3):
                return plan._replace(blocks=last)
        return plan if self._allows(plan, _EPOCHS / 3) else plan._replace(blocks=last)

    def _probe(self, readings: list[Reading], size: int | None) -> Reading:
        """Return the best reading, and note the speed."""
        job = self._job
        try:
            trunk = Trunk(self._weights, side := min(size or LARGEST, self._sizes[-2]), readings)
        except TellapartError:  # Some backbones take only their own size.
            self._sizes = self._sizes[:1]
            trunk = Trunk(self._weights, side := size or self._sizes[0], readings)
        deepest = DEPTHS.index(readings[-1].depth) + 1
        self._layers = {
            depth: max(1, round(len(trunk.layers) * (place + 1) / deepest))
            for place, depth in enumerate(DEPTHS)
        }
        rows = self._timed(trunk, side, _MOST_PROBED)
        if (
            side < self._sizes[0]
            and not size
            and self._forward(LARGEST, len(trunk.layers)) * AT_ONCE < 0.5
        ):
            # On small images a device this fast mostly waits for orders, and seems slower.
            self._timed(
                Trunk(self._weights, self._sizes[0], readings[-1:]), self._sizes[0], 4 * AT_ONCE
            )

        def cost(reading: Reading) -> float:
            loss = fit_probe(rows, trunk.parts[reading], job.class_count).loss
            return loss * (
                1
                + _DEEPER_COSTS * DEPTHS.index(reading.depth)
                + _GRID_COSTS * POOLS.index(reading.pool)
            )

        return min(reversed(readings), key=cost)

    def _timed(self, trunk: Trunk, size: int, most: int) -> Rows:
        job = self._job
        network = network_on(nn.Sequential(trunk), trunk.width, self._weights, size, job).to(
            job.training.device
        )
        if job.training.device != "cpu":  # The first batch loads the kernels.
            rows_of(network, job.training, self._precision, AT_ONCE, Clock(0))
        start = time.perf_counter()
        until = start + _TIME_TO_PROBE * (job.deadline - start)
        rows = rows_of(network, job.training, self._precision, most, Clock(until, until))
        self._unit_seconds = (time.perf_counter() - start) / (
            len(rows.truth) * size**2 * len(trunk.layers)
        )
        return rows

    def _forward(self, size: int, layers: float) -> float:
        return self._unit_seconds * size**2 * layers

    def _allows(self, plan: Plan, epochs: float) -> bool:
        count, layers = len(self._job.training), self._layers[plan.depth]
        images = self._epochs * count if self._epochs else epochs * min(count, _EPOCH_IMAGES)
        training = images * self._forward(plan.size, layers + _BACKWARD * min(plan.blocks, layers))
        # The heads and the held-out images take at least about three forward passes over the set.
        fixed = 3 * min(count, _EPOCH_IMAGES) * self._forward(plan.size, layers)
        return time.perf_counter() + training + fixed < self._job.deadline
