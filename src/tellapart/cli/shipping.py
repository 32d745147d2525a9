"""The commands that ship a model: `export` and `serve`."""

import sys
from pathlib import Path

import numpy as np

from tellapart.core.checks import check_count, check_number
from tellapart.core.errors import TellapartError
from tellapart.core.progress import printable
from tellapart.data.formats import MAX_BYTES, MAX_PIXELS
from tellapart.data.names import counted
from tellapart.data.source import Source
from tellapart.model.archive import load
from tellapart.model.model import model_path
from tellapart.numerics.axes import spread_sample

_CHECKED = 24


def run_export(path: Path, file: Path, check: list[str], *, overwrite: bool) -> None:
    from tellapart.cli.predict import image_files
    from tellapart.model.exporting import export
    from tellapart.search.state import State

    model = load(path)
    if file.suffix.lower() != ".onnx":
        raise TellapartError(f"Give -o the name of an .onnx file, not {file}.")
    if file.exists() and not overwrite:
        raise TellapartError(f"{file} exists. Choose another name, or add --overwrite.")
    images: list[Source] = list(image_files(check)) if check else []
    if not check and (state := State.beside(model_path(path))):
        rows, own = state.rows(), state.notes["training"]
        names = (own[row]["path"] for row in spread_sample(np.arange(len(own)), _CHECKED))
        images = [rows[name].source for name in names if name in rows]
    file.parent.mkdir(parents=True, exist_ok=True)
    checked = export(model, file, images)
    if value_range := model.members[0].extractor.conversion.value_range:
        print(
            "It takes 8 bits. Map deep images from {:g} (black) to {:g} (white).".format(
                *value_range
            ),
            file=sys.stderr,
        )
    print(
        printable(
            f"It agrees with `predict` on {counted(checked.images, 'image')}, within "
            f"{checked.gap:.1g} in every probability.\n\nONNX:   {file}"
        )
    )


def run_serve(
    path: Path,
    host: str,
    port: int,
    token: str | None,
    *,
    megabytes: float,
    megapixels: float,
    queue: int,
) -> None:
    from tellapart.web.hosting import is_loopback, listen, run
    from tellapart.web.serving import Limits, serving_app

    check_number("--max-mb", megabytes, 0.001, MAX_BYTES / 1e6)
    check_number("--max-megapixels", megapixels, 0.001, MAX_PIXELS / 1e6)
    check_count("--queue", queue)
    if token is not None and not (
        token and token.isascii() and token.isprintable() and " " not in token
    ):
        raise TellapartError("The token must be ASCII letters, digits or marks, with no space.")
    model = load(path)
    # The first image starts the runtime, which no request should wait for.
    list(model.classify([np.zeros(model.members[0].extractor.conversion.shape, np.uint8)]))
    with listen(host, port) as listener:
        if not token and not is_loopback(listener.getsockname()[0]):
            print(
                "Anyone who can reach this machine can use the model; see --token.", file=sys.stderr
            )
        app = serving_app(model, Limits(int(megabytes * 1e6), int(megapixels * 1e6), queue), token)
        run(app, listener, lambda address: print(f"Serving at {address} until Ctrl-C.", flush=True))
