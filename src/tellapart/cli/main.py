"""The commands and their options. Each imports what it needs, so that ``--help`` is instant."""

import logging
import sys
import time
import warnings
from pathlib import Path
from typing import Annotated

import typer

from tellapart._version import __version__
from tellapart.core.errors import TellapartError
from tellapart.core.progress import printable
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.search.options import Options

_STARTED = time.perf_counter()

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A folder per class; train, val and test folders of those; a CSV file with a path and "
        "a label column; or an .npz of images and labels.",
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file or its run folder.")]
RunFolder = Annotated[
    Path | None,
    typer.Option(
        "-o",
        "--output",
        metavar="RUN",
        help="Folder for the model and the report. By default a new NAME-run.",
    ),
]
Groups = Annotated[
    str | None,
    typer.Option(
        metavar="REGEX",
        help="Its first capture group, in the path below DATA, names the patient, video or part.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the results in that folder.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tellapart {__version__}")
        raise typer.Exit


@app.callback()
def _tellapart(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """From folders of images to a classifier, an honest score and one model file."""


@app.command()
def demo(output: RunFolder = None, overwrite: Overwrite = False) -> None:
    """Run the whole job on handwritten digits."""
    from tellapart.cli.demo import run_demo

    run_demo(output, overwrite=overwrite, started=_STARTED)


@app.command()
def train(
    data: Data,
    output: RunFolder = None,
    groups: Groups = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Time for the whole command; a network trains until it is up."
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Train this, such as hog+svm, cnn or finetune, in place of the default; see "
            "`tellapart methods`. Repeat it to keep the best of several.",
        ),
    ] = None,
    backbone: Annotated[
        str,
        typer.Option(metavar="NAME", help="A timm model, a folder with its weights, or none."),
    ] = DEFAULT_BACKBONE,
    size: Annotated[
        int | None,
        typer.Option(
            metavar="PIXELS",
            help="Side to which images are squashed; 224, or what suits the method.",
        ),
    ] = None,
    bands: Annotated[
        str | None,
        typer.Option(
            metavar="N[,N,N]",
            help="For many-band images: the one or three to use, from 1. cnn takes any number.",
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")
    ] = "auto",
    seed: Annotated[
        int,
        typer.Option(
            metavar="N", help="Seeds the estimate's correction, and a method's folds and weights."
        ),
    ] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train on labelled images; write a model and a report."""
    from tellapart.cli.jobs import run_train

    try:
        numbers = None if bands is None else [int(band) for band in bands.split(",")]
    except ValueError:
        raise TellapartError(f"--bands takes numbers such as 1 or 3,2,1, not {bands!r}.") from None
    options = Options.of(backbone, size, numbers, device, budget, seed, method)
    run_train(data, output, options, groups=groups, overwrite=overwrite, started=_STARTED)


@app.command()
def predict(
    model: ModelPath,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, or folders.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="One JSON object a line, with every probability.")
    ] = False,
) -> None:
    """Label images; print CSV with a row for each."""
    from tellapart.cli.predict import run_predict

    run_predict(model, paths, as_json=as_json)


@app.command()
def evaluate(
    model: ModelPath,
    data: Data,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="DIR", help="Folder for a report.")
    ] = None,
    groups: Groups = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on labelled images that it has not seen."""
    from tellapart.cli.jobs import run_evaluate

    run_evaluate(model, data, output, groups=groups, overwrite=overwrite, started=_STARTED)


@app.command()
def methods(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Show only these.")
    ] = None,
) -> None:
    """List what `train --method` takes, with the options."""
    from tellapart.report.methods import describe_methods

    print(describe_methods(names or []))


def main() -> None:
    """Run the command. Trouble that the user can mend ends in one message and exit status 2."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # What a decoder has to say about a bad file reaches the user as that file's reason.
    warnings.filterwarnings("ignore", module="PIL|pydicom")
    for decoder in ("PIL", "imagecodecs", "tifffile"):
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    try:
        app(prog_name="tellapart")
    except TellapartError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
    except MemoryError:
        _fail("There is not enough memory. Close other programs, or use fewer images.")


def _fail(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(2)
