"""The arguments and options that several commands share."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tellapart.core.errors import TellapartError

STARTED = time.perf_counter()


def option(metavar: str, explanation: str) -> Any:
    return typer.Option(metavar=metavar, help=explanation)


Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA",
        help="A folder per class; train, val and test folders of those; a CSV file with a path and "
        "a label column; or an .npz of images and labels.",
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file or its run folder.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that train wrote.")]
MovedData = Annotated[
    Path | None,
    typer.Option(
        "--data", metavar="DATA", help="Where the run's images are now, if they have moved."
    ),
]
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
ReportFolder = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="DIR", help="Folder for a report.")
]
Backbone = Annotated[str, option("NAME", "A timm model, a folder with its weights, or none.")]
Size = Annotated[
    int | None,
    option("PIXELS", "Side to which images are squashed; 224, or what suits the method."),
]
Bands = Annotated[
    str | None,
    option(
        "N[,N,N]", "For many-band images: the one or three to use, from 1. cnn takes any number."
    ),
]
Device = Annotated[str, option("NAME", "auto, cpu, cuda or cuda:N.")]
Ray = Annotated[str | None, option("local|ADDRESS", "Spread the images over a Ray cluster.")]
MetricName = Annotated[
    str | None,
    option(
        "NAME",
        "accuracy, balanced-accuracy, auc, or the recall at a false-alarm rate: recall@0.05.",
    ),
]
Positive = Annotated[
    str | None, option("CLASS", "The class to find; of two, by default the rarer.")
]
By = Annotated[
    list[str] | None, option("COLUMN", "Also score by this column of the CSV file. Repeatable.")
]
Combine = Annotated[
    str,
    option(
        "mean|any", "A group's verdict: by its mean probabilities, or positive if any image is."
    ),
]
NoFinding = Annotated[
    bool,
    typer.Option(
        "--no-find-groups", help="Take images as independent unless named groups or exact copies."
    ),
]
Full = Annotated[
    bool,
    typer.Option("--full", help="Add robustness and where the model looked; 1,500 more passes."),
]


def band_numbers(bands: str | None) -> list[int] | None:
    try:
        return None if bands is None else [int(band) for band in bands.split(",")]
    except ValueError:
        raise TellapartError(f"--bands takes numbers such as 1 or 3,2,1, not {bands!r}.") from None
