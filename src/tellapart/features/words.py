"""SigLIP (Zhai et al., ICCV 2023), which puts images and sentences into one space."""

import json
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from tellapart.core.arrays import Floats
from tellapart.core.errors import TellapartError, WeightsUnavailableError
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.core.threads import batched
from tellapart.features.default_views import built_once
from tellapart.features.weights import Weights, fetch, weights_folder

_FILES = _CONFIG, _TENSORS, _TOKENS = "config.json", "model.safetensors", "tokenizer.json"
_SENTENCES_AT_ONCE = 32


class Towers:
    """The two halves of a SigLIP model. A unit vector from each has a cosine with the other's.

    ``scale`` times that cosine, plus ``bias``, is the log-odds that the sentence is the caption.
    """

    def __init__(self, backbone: str, progress: Progress) -> None:
        if find_spec("transformers") is None:
            raise WeightsUnavailableError(
                "Starting from words needs the 'zero-shot' extra: pip install transformers"
            )
        folder = weights_folder(backbone, _FILES)
        config, tensors, tokens = (
            folder / name if folder else fetch(backbone, name, _FILES, progress) for name in _FILES
        )
        from tokenizers import Tokenizer
        from transformers import SiglipModel
        from transformers.utils.logging import disable_progress_bar

        from tellapart.features.tracing import quietly

        disable_progress_bar()
        try:
            settings = json.loads(config.read_bytes())
            if settings.get("model_type") != "siglip":
                raise ValueError("it is another kind of model")
            with quietly():
                self._model = SiglipModel.from_pretrained(tensors.parent, dtype=torch.float32)
            self._tokenizer = Tokenizer.from_file(str(tokens))
        except Exception as error:  # Transformers, tokenizers and safetensors each have their own.
            raise TellapartError(
                f"Cannot load {backbone} as SigLIP: {str(error)[:200]}."
            ) from error
        self._model.eval().requires_grad_(False)
        self._weights, self._progress = Weights(backbone, settings, tensors), progress
        self.name = "siglip" if folder else backbone
        self.size: int = self._model.vision_model.config.image_size
        self.scale, self.bias = float(self._model.logit_scale.exp()), float(self._model.logit_bias)
        text = self._model.text_model.config
        self._length = text.max_position_embeddings
        # The tower reads its last position, so it must be padded exactly as it was in training.
        self._tokenizer.enable_padding(pad_id=text.pad_token_id, length=self._length)

    def sentences(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each text."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        for text, own in zip(texts, tokens, strict=True):
            if len(own) > self._length:
                raise TellapartError(
                    f"The text {text[:40]!r}... is too long: {self.name} reads about "
                    f"{self._length * 2 // 3} words."
                )
        batches = list(batched(tokens, _SENTENCES_AT_ONCE))
        vectors = [
            self._model.text_model(input_ids=torch.tensor(batch)).pooler_output
            for batch in self._progress.track(batches, len(batches), "Reading the words")
        ]
        return np.asarray(nn.functional.normalize(torch.cat(vectors)))

    def image_graph(self) -> Graph:
        """Return the graph from pixels to the image's unit vector."""

        def export() -> Graph:
            with self._progress.once(f"Preparing {self.name}"):
                from tellapart.features.export import checked_graph

                tower = _ImageTower(self._model.vision_model).eval()
                return checked_graph(tower, self.size, self.name, quantise=True)

        return built_once(export, self._weights.digest, "image tower")


class _ImageTower(nn.Module):
    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        planes = pixels.permute(2, 0, 1)[None].float() / 127.5 - 1
        vector = self.tower(pixel_values=planes).pooler_output[0]
        return {"meaning": nn.functional.normalize(vector, dim=0)}
