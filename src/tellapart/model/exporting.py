"""Writing a model as one ONNX file, once that is seen to answer as the model does."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tellapart.core.arrays import Pixels
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.files import write_atomically
from tellapart.core.threads import parallel_map
from tellapart.data.conversion import Conversion
from tellapart.data.images import Images, name_each
from tellapart.data.source import Content, Source
from tellapart.model.model import Model
from tellapart.model.onnx_form import onnx_form

_TOLERANCE = 0.01
_SHAPES = (427, 640), (224, 224), (40, 31), (1500, 2100)


class Checked(NamedTuple):
    """How many images were compared, and the largest gap in any probability."""

    images: int
    gap: float


def export(
    model: Model, path: str | os.PathLike[str], images: Images | Iterable[Source] = ()
) -> Checked:
    """Check on made-up pictures of several sizes, and on the readable ones of ``images``."""
    graph, conversion = onnx_form(model), model.members[0].extractor.conversion

    def gap(image: tuple[Source, str]) -> float | None:
        try:
            content = Content.of(*image)
            as_shown = Conversion(
                conversion.size, conversion.value_range, None, conversion.windowed
            )
            pixels = np.asarray(as_shown.picture(content, least_side=0).convert("RGB"))
        except ImageError:
            return None
        [answer], (probabilities, label, unfamiliar, *_) = model.classify([pixels]), graph(pixels)
        if answer.probabilities is None:
            raise TellapartError(f"The model cannot read 8-bit RGB: {answer.error}.")
        # The rule is checked on the file's own probabilities, where no near tie can excuse it.
        own = model.answer("", probabilities.astype(np.float64))
        first = next(iter(own.labels or ()), None) if model.task == "multi-label" else own.label
        largest = float(np.abs(probabilities - answer.probabilities).max())
        is_same = (None if label < 0 else model.classes[label]) == first
        if not (largest <= _TOLERANCE and is_same and unfamiliar == bool(answer.unfamiliar)):
            raise TellapartError(
                f"The ONNX form disagrees with `predict` on {image[1]}, by {largest:.3f} in a "
                "probability, or in its label or flag. Nothing was written."
            )
        return largest

    made_up = [(pixels, "a made-up picture") for pixels in _pictures()]
    gaps = [one for one in parallel_map(gap, [*made_up, *name_each(images)]) if one is not None]
    write_atomically({Path(path): graph.serialised})
    return Checked(len(gaps), max(gaps))


def _pictures() -> Iterable[Pixels]:
    rng = np.random.default_rng(0)
    for height, width in _SHAPES:
        coarse = Image.fromarray(rng.integers(224, size=(9, 12, 3), dtype=np.uint8))
        smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR))
        yield smooth + rng.integers(32, size=smooth.shape, dtype=np.uint8)
