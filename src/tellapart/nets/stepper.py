"""One step of gradient descent, in the precision and the pieces that the device can take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tellapart.core.arrays import Ints
from tellapart.nets.augmentation import Augmentation
from tellapart.nets.feed import Feed, memory_of, out_of_memory
from tellapart.nets.network import Network
from tellapart.nets.optimizers import optimizers_for

PRECISIONS = ("auto", "float32", "bfloat16")


@dataclass(frozen=True)
class Recipe:
    """Every setting of one training, settled. ``mirror`` is None to let held-out images decide."""

    steps: int
    batch_size: int
    optimizer: str
    learning_rate: float
    shares: Mapping[str, float]
    weight_decay: float
    label_smoothing: float
    augmentation: Augmentation
    mirror: bool | None
    precision: str
    seed: int


def autocast(precision: str, device: str) -> torch.autocast:
    """By default, use bf16 only with instructions for it: emulated, it is far slower."""
    if precision != "auto":
        is_on = precision == "bfloat16"
    elif device == "cpu":
        has = torch.cpu.get_capabilities()
        is_on = bool(has.get("avx512_bf16") or has.get("amx_bf16"))
    else:
        is_on = torch.cuda.get_device_capability(device)[0] >= 8
    return torch.autocast(torch.device(device).type, torch.bfloat16, enabled=is_on)


class Stepper:
    """A batch that does not fit is taken in ``pieces``, whose gradients are added."""

    def __init__(self, network: Network, feed: Feed, recipe: Recipe) -> None:
        self._network, self._feed, self._recipe = network, feed, recipe
        self.optimizers = optimizers_for(
            network, recipe.optimizer, recipe.weight_decay, recipe.shares
        )
        needed = recipe.batch_size * _bytes_per_image(network, feed)
        self.pieces = int(np.clip(-(-2 * needed // memory_of(feed.device)), 1, self._most_pieces))
        self._autocast = autocast(recipe.precision, feed.device)

    @property
    def _most_pieces(self) -> int:
        return max(1, self._recipe.batch_size // 2)  # Batch norm needs two images.

    def __call__(self, positions: Ints, rate: float, augment: Callable[[Tensor], Tensor]) -> Tensor:
        """Learn from those images, and return their mean loss, still on the device."""
        while (loss := self._gradient(positions, augment)) is None:
            if self.pieces == self._most_pieces:
                raise out_of_memory()
            self.pieces = min(2 * self.pieces, self._most_pieces)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * group["share"]
            try:
                optimizer.step()
            except torch.OutOfMemoryError:
                raise out_of_memory() from None
        return loss

    def _gradient(self, positions: Ints, augment: Callable[[Tensor], Tensor]) -> Tensor | None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        losses = []
        try:
            for piece in np.array_split(positions, self.pieces):
                with self._autocast:
                    logits = self._network(self._feed.images(piece), augment)
                loss = functional.cross_entropy(
                    logits.float(),
                    self._feed.labels(piece),
                    label_smoothing=self._recipe.label_smoothing,
                ) * (len(piece) / len(positions))
                loss.backward()
                losses.append(loss.detach())
        except torch.OutOfMemoryError:
            return None  # Only outside this handler are the failed piece's tensors freed.
        return sum(losses[1:], losses[0])


def _bytes_per_image(network: Network, feed: Feed) -> int:
    """Add up the layers' outputs. A CPU raises no error when memory runs out; it kills."""
    sizes = []

    def count(module: nn.Module, inputs: object, output: object) -> None:
        sizes.append(output.nbytes if isinstance(output, Tensor) else 0)

    leaves = [module for module in network.modules() if not any(module.children())]
    hooks = [module.register_forward_hook(count) for module in leaves]
    feed.part(np.arange(1)).through(network.eval(), 1)
    for hook in hooks:
        hook.remove()
    return sum(sizes)
