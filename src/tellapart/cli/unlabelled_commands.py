"""The options of the commands that start without labels."""

from pathlib import Path
from typing import Annotated

import typer

from tellapart.cli.arguments import (
    STARTED,
    Backbone,
    Bands,
    Device,
    Overwrite,
    RunFolder,
    Size,
    band_numbers,
    option,
)
from tellapart.core.errors import TellapartError
from tellapart.core.settings import DEFAULT_BACKBONE, WORDS_BACKBONE
from tellapart.search.options import Options

_Folder = Annotated[Path, typer.Argument(metavar="DIR", help="Images, in any subfolders or none.")]


def zero_shot(
    names: Annotated[
        list[str], typer.Argument(metavar="NAME...", help="In English. One gives a detector.")
    ],
    output: RunFolder = None,
    describe: Annotated[
        list[str] | None, option("NAME=TEXT", "What that class's images show. Repeatable.")
    ] = None,
    backbone: Annotated[
        str, option("NAME", "A SigLIP model, or a folder with its files.")
    ] = WORDS_BACKBONE,
    overwrite: Overwrite = False,
) -> None:
    """Make a model from the names of its classes alone."""
    from tellapart.cli.unlabelled import run_zero_shot

    run_zero_shot(names, describe or [], output, backbone, overwrite=overwrite, started=STARTED)


def cluster(
    images: _Folder,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="OUT", help="By default a new NAME-clusters."),
    ] = None,
    count: Annotated[int | None, option("N", "Of clusters; by default the suggested one.")] = None,
    method: Annotated[str, option("NAME", "kmeans, mixture or tree.")] = "kmeans",
    backbone: Backbone = DEFAULT_BACKBONE,
    size: Size = None,
    bands: Bands = None,
    device: Device = "auto",
    seed: Annotated[int, option("N", "Seeds the first centres.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Sort unlabelled images into groups, on a contact sheet."""
    from tellapart.cli.unlabelled import run_cluster

    options = Options.of(backbone, size, band_numbers(bands), device, None, seed)
    method = method.lower().replace("-", "")
    run_cluster(images, output, options, count=count, method=method, overwrite=overwrite)


def label(
    images: _Folder,
    more: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    classes: Annotated[
        list[str] | None,
        option("NAME...", "Start from these words. Give one, and the page hunts for it."),
    ] = None,
    examples: Annotated[
        Path | None, option("DATA", "Start from these labelled images, too.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Start from this model's answers."),
    ] = None,
    no_words: Annotated[
        bool, typer.Option("--no-words", help="Take the class names as mere names.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="The labels, to go on from; NAME-labels.csv."
        ),
    ] = None,
    blur: Annotated[bool, typer.Option("--blur", help="Start with the pictures blurred.")] = False,
    port: Annotated[int | None, option("N", "By default 8765, or any that is free.")] = None,
    backbone: Backbone = DEFAULT_BACKBONE,
    size: Size = None,
    bands: Bands = None,
    device: Device = "auto",
) -> None:
    """Label a folder in a local page that learns as you go."""
    from tellapart.cli.unlabelled import run_label

    if more and not classes:
        raise TellapartError(f"Give one folder. If {more[0]} is a class, put --classes before it.")
    run_label(
        images,
        output,
        Options.of(backbone, size, band_numbers(bands), device, None, 0),
        classes=[*(classes or []), *(more or [])],
        examples=examples,
        model=model,
        use_words=not no_words,
        blur=blur,
        port=port,
    )
