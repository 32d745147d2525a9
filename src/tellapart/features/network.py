"""A timm backbone with its pooling, in PyTorch: what a GPU runs, and what is exported for a CPU.

Three depths are read: the ends of each third of a transformer (blocks 4, 8 and 12 of
DINOv2-small), or the last three stages of a network that shrinks its maps. Each depth gives the
views ``class`` (the class token, where there is one), ``mean`` and ``max`` (over all patch tokens)
and ``grid`` (the mean in each cell of a 4 × 4 grid, or 2 × 2 for very wide maps). The middle depth
also gives ``fine``: an 8 × 8 grid, with each cell projected onto 128 random directions.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.errors import TellapartError
from tellapart.features.extractor import DEPTHS
from tellapart.features.pooling import mean_pooling_matrix
from tellapart.features.weights import Weights

_WIDEST_FOR_FOUR_CELLS = 768
_FINE_DEPTH, _FINE_SIDE, _FINE_WIDTH = DEPTHS[1], 8, 128


class ViewNetwork(nn.Module):
    """Maps 8-bit pixels, (size, size, 3) or a batch of those, to one vector per view."""

    mean: Tensor
    std: Tensor
    fine_cells: Tensor
    directions: Tensor

    def __init__(self, weights: Weights, size: int, blocks: int | None = None) -> None:
        super().__init__()
        self.backbone = load_backbone(weights, size)
        self.size = size
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(weights.config[name]).view(1, 3, 1, 1))
        self._options = reading_options(self.backbone, blocks)
        self.eval().requires_grad_(False)
        try:
            trial = self._read(torch.zeros(1, size, size, 3))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise TellapartError(
                f"{weights.name} cannot read {size}-pixel images ({error}). Choose another size or "
                "backbone."
            ) from error
        for depth, (maps, _) in trial.items():
            matrix = mean_pooling_matrix((maps.shape[2], maps.shape[3]), grid_side(maps))
            self.register_buffer(f"cells_{depth}", torch.from_numpy(matrix))
        _, width, rows, columns = trial[_FINE_DEPTH][0].shape
        matrix = mean_pooling_matrix((rows, columns), min(_FINE_SIDE, rows))
        self.register_buffer("fine_cells", torch.from_numpy(matrix))
        # NumPy keeps this generator's stream fixed, so a GPU and a cached graph always agree.
        signs = np.random.RandomState(0).choice([-1, 1], (width, _FINE_WIDTH)) / np.sqrt(width)
        self.register_buffer("directions", torch.from_numpy(signs).float())

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        views = {}
        for depth, (maps, prefix) in self._read(pixels.view(-1, self.size, self.size, 3)).items():
            tokens = maps.flatten(2).transpose(1, 2)
            if prefix is not None:
                views[f"class_{depth}"] = prefix[:, 0]
            views[f"mean_{depth}"] = tokens.mean(dim=1)
            views[f"max_{depth}"] = tokens.amax(dim=1)
            views[f"grid_{depth}"] = self.get_buffer(f"cells_{depth}") @ tokens
            if depth == _FINE_DEPTH:
                views[f"fine_{depth}"] = self.fine_cells @ tokens @ self.directions
        return {name: view.reshape(*pixels.shape[:-3], -1) for name, view in views.items()}

    def _read(self, batch: Tensor) -> dict[str, tuple[Tensor, Tensor | None]]:
        planes = (batch.permute(0, 3, 1, 2).float() - self.mean) / self.std
        found = self.backbone.forward_intermediates(planes, **self._options)
        pairs = [item if isinstance(item, tuple) else (item, None) for item in found]
        return dict(zip(DEPTHS, pairs, strict=True))


class TokenNetwork(ViewNetwork):
    """Maps (size, size, 3) pixels to the (rows, columns, width) patch tokens of one depth."""

    def __init__(self, weights: Weights, size: int, depth: str) -> None:
        super().__init__(weights, size)
        self.depth = depth

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        maps, _ = self._read(pixels.view(1, self.size, self.size, 3))[self.depth]
        return {"tokens": maps[0].permute(1, 2, 0)}


class BatchRunner:
    """Runs a `ViewNetwork` on a device, with its products in bf16.

    Kernels are picked by shape, so every batch is padded to the same size: an image then gets
    one answer in any company.
    """

    def __init__(
        self,
        weights: Weights,
        size: int,
        device: str,
        batch_size: int = 64,
        blocks: int | None = None,
    ) -> None:
        self.batch_size = batch_size
        self._busy = threading.Lock()
        self._recording: torch.cuda.CUDAGraph | None = None
        with _explaining_full_memory():
            self._network = ViewNetwork(weights, size, blocks).to(device)
            self._batch = torch.zeros(batch_size, size, size, 3, dtype=torch.uint8, device=device)
            self._staged = torch.zeros_like(
                self._batch, device="cpu", pin_memory=self._batch.is_cuda
            )
            self._views = self._compute()
            if self._batch.is_cuda:
                # Launched one by one, hundreds of kernels would each wait for the GIL behind the
                # decoding threads. Recorded, they are one launch.
                self._recording = torch.cuda.CUDAGraph()
                with (
                    torch.cuda.device(device),
                    torch.cuda.graph(self._recording, stream=torch.cuda.Stream()),
                ):
                    self._views = self._compute()

    def __call__(self, images: list[Pixels]) -> Floats:
        """Return the joined views of up to ``batch_size`` images."""
        with self._busy, _explaining_full_memory():
            # One join takes the GIL once, where a copy per image would queue for it each time.
            joined = np.frombuffer(b"".join(image.data for image in images), np.uint8)
            self._staged.numpy().reshape(-1)[: len(joined)] = joined
            self._batch.copy_(self._staged, non_blocking=True)
            if self._recording is None:
                self._views = self._compute()
            else:
                self._recording.replay()
            return self._views.cpu().numpy()[: len(images)]

    def _compute(self) -> Tensor:
        with torch.no_grad(), torch.autocast(self._batch.device.type, torch.bfloat16):
            return torch.cat([view.float() for view in self._network(self._batch).values()], dim=1)


def grid_side(maps: Tensor) -> int:
    return 4 if maps.shape[1] <= _WIDEST_FOR_FOUR_CELLS else 2


def reading_options(backbone: Any, blocks: int | None = None) -> dict[str, Any]:
    """Return the arguments with which ``forward_intermediates`` gives the three depths."""
    stages = backbone.feature_info
    count = len(stages)
    is_isotropic = len({stages[index]["reduction"] for index in range(count)}) == 1
    if blocks and not (is_isotropic and len(DEPTHS) <= blocks <= count):
        raise TellapartError(f"Blocks are kept of a transformer, from 3 to all; not {blocks}.")
    count = blocks or count
    ends = (
        [count * third // 3 for third in (1, 2, 3)] if is_isotropic else range(count - 2, count + 1)
    )
    options: dict[str, Any] = {
        "indices": [end - 1 for end in ends],
        "norm": True,
        "intermediates_only": True,
        "stop_early": True,
    }
    accepted = inspect.signature(backbone.forward_intermediates).parameters
    if "return_prefix_tokens" in accepted and getattr(backbone, "num_prefix_tokens", None):
        options["return_prefix_tokens"] = True
    return options


@contextmanager
def _explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise TellapartError(
            "The GPU ran out of memory. Free some, or run again with --device cpu."
        ) from None


def load_backbone(weights: Weights, size: int) -> Any:
    config = weights.config
    if not timm.is_model(config["architecture"]):
        raise TellapartError(f"timm {timm.__version__} does not know {config['architecture']}.")
    try:
        model = timm.create_model(
            config["architecture"],
            pretrained=True,
            pretrained_cfg_overlay={"file": str(weights.tensors), "custom_load": False},
            **config["arguments"]
            | {"num_classes": 0}
            | ({"img_size": size} if config["fixed_size"] else {}),
        )
    except Exception as error:  # timm, PyTorch and safetensors each have their own.
        raise TellapartError(
            f"Cannot load {weights.tensors} as {config['architecture']}: {str(error)[:200]}. "
            f"Either the model takes no {size}-pixel images, or the file is damaged and must be "
            "fetched again."
        ) from error
    if not hasattr(model, "forward_intermediates"):
        raise TellapartError(
            f"timm offers no inner layers of {weights.name}. Choose another backbone."
        )
    patch = getattr(getattr(model, "patch_embed", None), "patch_size", (1,))
    if isinstance(patch, tuple) and size % patch[0]:
        raise TellapartError(
            f"{weights.name} reads patches of {patch[0]} pixels, so the size must be a multiple of "
            f"{patch[0]}; {size} would cut off the edge of each image."
        )
    return model
