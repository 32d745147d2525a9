"""The options of the commands that ship a model."""

import os
from pathlib import Path
from typing import Annotated

import typer

from tellapart.cli.arguments import ModelPath, option


def export(
    model: ModelPath,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.onnx", help="To write.")],
    check: Annotated[
        list[str] | None, option("PATH", "Images to check it on; by default some of the run's.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
) -> None:
    """Write one ONNX file that goes from an image to the decision."""
    from tellapart.cli.shipping import run_export

    run_export(model, output, check or [], overwrite=overwrite)


def serve(
    model: ModelPath,
    host: Annotated[str, option("ADDRESS", "0.0.0.0 opens it to other machines.")] = "127.0.0.1",
    port: Annotated[int, option("N", "0 takes any that is free.")] = 8000,
    token: Annotated[
        str | None, option("TEXT", "Ask clients for this. Safer in TELLAPART_TOKEN.")
    ] = None,
    max_mb: Annotated[float, option("N", "The largest request.")] = 25,
    max_megapixels: Annotated[float, option("N", "The largest image.")] = 50,
    queue: Annotated[int, option("N", "Images that may wait; more get a 503.")] = 64,
) -> None:
    """Answer uploaded images over HTTP."""
    from tellapart.cli.shipping import run_serve

    # An empty variable is an error, and must not leave the server open.
    token = os.environ.get("TELLAPART_TOKEN") if token is None else token
    run_serve(model, host, port, token, megabytes=max_mb, megapixels=max_megapixels, queue=queue)
