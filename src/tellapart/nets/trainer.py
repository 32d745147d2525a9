"""The one training loop.

The schedule is cut into rounds. After each, the loss goes on the curve and the state is copied, to
go back to if the loss stops being finite. After every second, held-out images are scored. Only then
does the loop wait for the device.
"""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tellapart.core.arrays import Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.nets.augmentation import Augmentation
from tellapart.nets.checkpoints import Checkpoints
from tellapart.nets.feed import Feed
from tellapart.nets.history import History
from tellapart.nets.mirroring import is_harmless
from tellapart.nets.network import Network
from tellapart.nets.schedule import Pace, rate_at
from tellapart.nets.stepper import Recipe, Stepper

_ROUNDS = 20
_TRAINED_PER_SCORED = 4
"""Between two scorings, which keeps them under a tenth of the time."""
_MIRROR_TRIED = 0.2, 0.65
_RETRIES, _CAUTION, _EXPLODED = 4, 0.1, 1000
_SAVE_SECONDS, _WORK_PER_SAVE = 2.0, 50


@dataclass(frozen=True)
class Job:
    """What a training is given. ``deadline`` is a `time.perf_counter` reading, or infinity."""

    training: Feed
    held: Feed | None
    class_count: int
    deadline: float
    checkpoints: Checkpoints
    progress: Progress


class Trainer:
    """Trains ``network`` in place. ``title`` names its progress bar and its checkpoint."""

    def __init__(self, network: Network, job: Job, recipe: Recipe, title: str) -> None:
        self._network, self._job, self._recipe, self._title = network, job, recipe, title
        self._stepper = Stepper(network, job.training, recipe)
        self._history = History(mirror=recipe.mirror)
        network.place_views(mirror=bool(recipe.mirror))
        self._best: dict[str, Tensor] = {}
        self._losses: list[Tensor] = []
        self._order: tuple[int, Ints] = (-1, np.empty(0, np.intp))
        self._retries = 0

    def resume(self) -> bool:
        """Take up an interrupted training, and say whether there was one."""
        if (state := self._job.checkpoints.read(self._title)) is not None:
            self._restore(state)
            self._retries = state["retries"]
            self._job.progress.note(
                f"Going on from step {self._history.step:,} of an interrupted run."
            )
        return state is not None

    @property
    def augmentation(self) -> Augmentation:
        return replace(self._recipe.augmentation, mirror=bool(self._history.mirror))

    def run(self, reserve: float = 0.0) -> None:
        """Train until the steps are done, or until ``reserve`` seconds before the deadline."""
        percents = 100 - int(100 * self._history.progress)
        for _ in self._job.progress.track(
            self._percents(self._job.deadline - reserve), percents, self._title
        ):
            pass

    def conclude(self) -> History:
        """Leave the network with the chosen checkpoint's weights."""
        history, held = self._history, self._job.held
        if held and history.chosen < len(history.scores) - 1:
            self._network.load_state_dict(self._best)
        if history.step < self._recipe.steps and held:
            history.notes.append(
                f"The time allowed {history.curve[-1]['epoch']:.1f} passes over the images."
            )
        if self._stepper.pieces > 1:
            history.notes.append(
                f"To fit in memory, each batch was taken in {self._stepper.pieces} pieces."
            )
        if self._retries:
            history.notes.append(
                f"The loss exploded or stopped being finite, so training went back and on at "
                f"{_CAUTION**self._retries:g} of the learning rate."
            )
        self._network.zero_grad()
        self._network.eval()
        return history

    def _percents(self, deadline: float) -> Iterator[None]:
        job, recipe = self._job, self._recipe
        # Scoring an image takes well under half as long as learning from it.
        pace = Pace(recipe.steps, deadline, self._scored / recipe.batch_size / 2)
        sound, shown = [copy.deepcopy(self._state())], int(100 * self._history.progress)
        began = time.perf_counter()
        due, worked = began + _SAVE_SECONDS, self._history.seconds
        self._network.train()
        while (before := self._history.progress) < 1:
            history, start = self._history, time.perf_counter()
            history.progress = pace.after(history.step, before)
            self._step(rate_at((before + history.progress) / 2))
            pace.timed((now := time.perf_counter()) - start)
            history.seconds = worked + now - began
            ends_round = _round(history.progress) > _round(before)
            if not ends_round and now < due:
                pass
            elif not self._is_sound():
                # The step that did the harm may be the last before the newest copy.
                self._go_back(sound[0])
                del sound[1:]
            else:
                if ends_round:
                    self.record(may_score=_round(history.progress) // 2 > _round(before) // 2)
                    sound = [sound[-1], copy.deepcopy(self._state())]
                if now >= due or history.progress == 1:
                    start = time.perf_counter()
                    job.checkpoints.write(self._title, self._state())
                    now = time.perf_counter()
                    due = now + max(_SAVE_SECONDS, _WORK_PER_SAVE * (now - start))
            for _ in range(shown, shown := max(shown, int(100 * self._history.progress))):
                yield

    def _step(self, share: float) -> None:
        history, recipe, count = self._history, self._recipe, len(self._job.training)
        # Every batch is full. What an epoch leaves over, such as one image, differs each time.
        epoch, turn = divmod(history.step, count // recipe.batch_size)
        if epoch != self._order[0]:
            self._order = epoch, np.random.default_rng([recipe.seed, epoch]).permutation(count)
        positions = self._order[1][turn * recipe.batch_size : (turn + 1) * recipe.batch_size]
        rate = share * recipe.learning_rate * _CAUTION**self._retries
        self._losses.append(self._stepper(np.sort(positions), rate, self.augmentation))
        history.step += 1

    def _is_sound(self) -> bool:
        tensors = [*self._network.parameters(), *self._network.buffers()]
        sums = torch.stack([tensor.detach().sum().float() for tensor in tensors])
        return bool(sums.isfinite().all() & (torch.stack(self._losses) < _EXPLODED).all())

    def _go_back(self, sound: dict[str, Any]) -> None:
        if self._retries == _RETRIES:
            raise TellapartError(
                f"The loss is not finite at step {self._history.step:,}, even at "
                f"{_CAUTION**_RETRIES:g} of the learning rate. Lower learning_rate, or turn "
                "batch_norm on."
            )
        self._retries += 1
        self._restore(copy.deepcopy(sound))

    @property
    def _scored(self) -> int:
        return len(self._job.held or ()) * len(self._network.views)

    def record(self, *, may_score: bool = True) -> int:
        """Add a point to the curve, with held-out figures if they are due.

        Return the number of the last checkpoint that has those.
        """
        history, held, batch_size = self._history, self._job.held, self._recipe.batch_size
        point = {
            "step": history.step,
            "epoch": history.step * batch_size / len(self._job.training),
            "seconds": history.seconds,
            "loss": float(torch.stack(self._losses).mean()) if self._losses else None,
            "validation_loss": None,
            "validation_accuracy": None,
        }
        self._losses = []
        history.curve.append(point)
        trained = (history.step - history.scored_step) * batch_size
        is_due = may_score and trained >= _TRAINED_PER_SCORED * self._scored
        if held and (is_due or history.progress in (0, 1)):
            point |= self._judge(held)
        return len(history.scores) - 1

    def _judge(self, held: Feed) -> dict[str, float]:
        """Make a checkpoint of the present weights, and return its figures."""
        history, scores = self._history, self._scores(held)
        logits = torch.from_numpy(scores)
        if history.add_checkpoint(logits, held.truth):
            self._best = {
                name: value.to("cpu", copy=True)
                for name, value in self._network.state_dict().items()
            }
        if history.mirror is None and _MIRROR_TRIED[0] <= history.progress <= _MIRROR_TRIED[1]:
            history.mirror = is_harmless(scores, self._scores(held, mirrored=True), held.truth)
            self._network.place_views(mirror=history.mirror)
            if history.mirror:
                history.notes.append(
                    "Held-out images showed mirroring to be harmless, so training used it."
                )
        return {
            "validation_loss": float(
                functional.cross_entropy(logits, torch.from_numpy(held.truth).long())
            ),
            "validation_accuracy": float((scores.argmax(axis=1) == held.truth).mean()),
        }

    def _scores(self, held: Feed, *, mirrored: bool = False) -> Floats:
        network = self._network.eval()
        at_once = math.ceil(self._recipe.batch_size / self._stepper.pieces)
        scores = held.through(
            lambda images: network(images.flip(2) if mirrored else images), at_once
        )
        network.train()
        return np.nan_to_num(scores, posinf=0, neginf=0)

    def _state(self) -> dict[str, Any]:
        device = self._job.training.device
        return {
            "network": self._network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._stepper.optimizers],
            "history": vars(self._history),
            "best": self._best,
            "losses": self._losses,
            "retries": self._retries,
            "random": [
                torch.get_rng_state(),
                *([] if device == "cpu" else [torch.cuda.get_rng_state(device)]),
            ],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        device = self._job.training.device
        self._network.load_state_dict(state["network"])
        for optimizer, own in zip(self._stepper.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(own)
        self._history, self._best = History(**state["history"]), state["best"]
        self._losses = [loss.to(device) for loss in state["losses"]]
        torch.set_rng_state(state["random"][0])
        if device != "cpu":
            torch.cuda.set_rng_state(state["random"][1], device)


def _round(progress: float) -> int:
    return int(_ROUNDS * progress + 1e-9)
