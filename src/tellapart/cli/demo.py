"""The `demo` command, on the handwritten digits that scikit-learn ships (Alpaydin and Kaynak)."""

import shlex
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from tellapart.cli.jobs import train_into
from tellapart.cli.output import claim_output
from tellapart.core.errors import WeightsUnavailableError
from tellapart.core.progress import Progress, printable
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.layouts import read_dataset
from tellapart.data.supplies import Supply
from tellapart.features.weights import find_weights
from tellapart.search.options import Options

_IMAGES = 600
_SIZE = 112  # Plenty for 8 × 8 pixels, and four times as fast as the default.


def run_demo(folder: Path | None, *, overwrite: bool, started: float) -> None:
    with claim_output(folder, Path("digits"), overwrite=overwrite) as output:
        try:
            find_weights(DEFAULT_BACKBONE, Progress(shown=True))
            options = Options(size=_SIZE, methods=("ridge",))
        except WeightsUnavailableError:
            print("The pretrained weights cannot be downloaded.", file=sys.stderr)
            options = Options(backbone=None)
        images = output.folder / "digits"
        _write_digits(images)
        train_into(output, [Supply(str(images.absolute()))], read_dataset(images), options, started)
    command = shlex.join(["tellapart", "predict", str(output.folder), str(images / "test" / "7")])
    print(printable(f"Try:    {command}"))


def _write_digits(folder: Path) -> None:
    digits = load_digits()

    drawn = np.random.default_rng(0).permutation(len(digits.target))[:_IMAGES]
    for position, index in enumerate(drawn):
        path = (
            folder
            / ("train" if position % 3 else "test")
            / str(digits.target[index])
            / f"{index}.png"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - digits.images[index] * 255 / 16).astype(np.uint8)).save(path)
