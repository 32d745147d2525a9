"""The commands and their options. Each imports what it needs, so that ``--help`` is instant."""

import logging
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from tellapart._version import __version__
from tellapart.cli import shipping_commands, unlabelled_commands
from tellapart.cli.arguments import (
    STARTED,
    Backbone,
    Bands,
    By,
    Combine,
    Data,
    Device,
    Full,
    Groups,
    MetricName,
    ModelPath,
    MovedData,
    NoFinding,
    Overwrite,
    Positive,
    Ray,
    ReportFolder,
    Run,
    RunFolder,
    Size,
    band_numbers,
    option,
)
from tellapart.core.cluster import on_ray
from tellapart.core.errors import TellapartError
from tellapart.core.progress import printable
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.search.options import Options

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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

    run_demo(output, overwrite=overwrite, started=STARTED)


@app.command()
def train(
    data: Data,
    output: RunFolder = None,
    groups: Groups = None,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            help="Time for the whole command, spent on a search for the best model.",
        ),
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Choose a model for its speed of prediction.")
    ] = False,
    exportable: Annotated[
        bool, typer.Option("--exportable", help="Admit only models that `export` takes.")
    ] = False,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Train this, such as hog+svm, cnn or finetune, in place of the search; see "
            "`tellapart methods`. Repeat it to keep the best of several.",
        ),
    ] = None,
    metric: MetricName = None,
    positive: Positive = None,
    by: By = None,
    combine: Combine = "mean",
    folds: Annotated[
        int | None, option("N", "Cross-validate in this many stratified, grouped folds.")
    ] = None,
    no_find_groups: NoFinding = False,
    multi_label: Annotated[
        bool, typer.Option("--multi-label", help="Any number of labels an image, even with no |.")
    ] = False,
    normal_only: Annotated[
        bool, typer.Option("--normal-only", help="Learn from good images alone, to flag the rest.")
    ] = False,
    normal: Annotated[
        list[str] | None, option("CLASS", "The good class, if there are several. Repeatable.")
    ] = None,
    false_alarms: Annotated[
        float | None, option("SHARE", "With --normal-only: of good images to flag, at most; 0.05.")
    ] = None,
    backbone: Backbone = DEFAULT_BACKBONE,
    size: Size = None,
    bands: Bands = None,
    device: Device = "auto",
    ray: Ray = None,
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

    if not normal_only and (normal or false_alarms is not None):
        raise TellapartError(
            "--normal and --false-alarms belong to --normal-only. For other models, see "
            "`tellapart decide`."
        )
    if ray and device not in ("auto", "cpu"):
        raise TellapartError("--ray uses the nodes' processors, and takes no --device.")
    options = Options.of(
        backbone,
        size,
        band_numbers(bands),
        "cpu" if ray else device,
        budget,
        seed,
        method,
        metric=metric,
        positive=positive,
        folds=folds,
        find_groups=not no_find_groups,
        combine=combine,
        normal=tuple(normal or ()) if normal_only else None,
        false_alarms=false_alarms,
        fast=fast,
        exportable=exportable,
    )
    with on_ray(ray):
        run_train(
            data,
            output,
            options,
            groups=groups,
            by=by or (),
            multi_label=multi_label,
            overwrite=overwrite,
            started=STARTED,
        )


@app.command()
def add(
    run: Run,
    more: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="New images. The run's own are read afresh anyway."),
    ] = None,
    label: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Of every image in DATA.")
    ] = None,
    groups: Groups = None,
    data: MovedData = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="RUN", help="Write a new run, and leave this one."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Add images or a class to a run, with a fresh estimate."""
    from tellapart.cli.adding import run_add

    run_add(
        run,
        more,
        output,
        label=label,
        groups=groups,
        data=data,
        overwrite=overwrite,
        started=STARTED,
    )


@app.command()
def predict(
    model: ModelPath,
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, or folders.")],
    as_json: Annotated[
        bool, typer.Option("--json", help="One JSON object a line, with every probability.")
    ] = False,
    groups: Annotated[
        str | None,
        option("REGEX", "Add one verdict for the paths that share its first capture group."),
    ] = None,
    combine: Combine = "mean",
    copy_to: Annotated[
        Path | None, option("DIR", "Copy each file into a folder per class.")
    ] = None,
    link_to: Annotated[Path | None, option("DIR", "The same, with links.")] = None,
    heat_maps: Annotated[
        Path | None,
        option("DIR", "For a normal-only model: show where each flagged image differs."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write the rows here. After an interruption, the same command goes on.",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start that file anew.")] = False,
    ray: Ray = None,
) -> None:
    """Label images; print CSV with a row for each."""
    from tellapart.cli.predict import run_predict
    from tellapart.cli.sorting import Sorting

    sorting = Sorting(copy_to, link_to, heat_maps)
    run_predict(
        model,
        paths,
        sorting,
        as_json=as_json,
        groups=groups,
        combine=combine,
        output=output,
        overwrite=overwrite,
        ray=ray,
    )


@app.command()
def evaluate(
    model: ModelPath,
    data: Data,
    output: ReportFolder = None,
    groups: Groups = None,
    metric: MetricName = None,
    positive: Positive = None,
    by: By = None,
    combine: Combine = "mean",
    no_find_groups: NoFinding = False,
    full: Full = False,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on labelled images that it has not seen."""
    from tellapart.cli.jobs import run_evaluate

    options = Options(
        metric=metric, positive=positive, find_groups=not no_find_groups, combine=combine
    )
    with on_ray(ray):
        run_evaluate(
            model,
            data,
            output,
            options,
            groups=groups,
            by=by or (),
            full=full,
            overwrite=overwrite,
            started=STARTED,
        )


@app.command()
def compare(
    first: ModelPath,
    second: ModelPath,
    data: Data,
    groups: Groups = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Say whether one of two models is better, on the same images."""
    from tellapart.cli.jobs import run_compare

    run_compare([first, second], data, groups=groups, as_json=as_json)


@app.command()
def inspect(
    data: Data,
    output: ReportFolder = None,
    groups: Groups = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Do not look for wrong labels, which takes a training.")
    ] = False,
    backbone: Backbone = DEFAULT_BACKBONE,
    size: Size = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
) -> None:
    """Find duplicates, leaks, suspect labels and odd files."""
    from tellapart.cli.inspection import run_inspect

    options = Options.of(backbone, size, band_numbers(bands), "auto", None, 0)
    run_inspect(data, output, options, groups=groups, quick=quick, overwrite=overwrite)


@app.command()
def report(
    run: Run,
    full: Full = False,
    data: MovedData = None,
) -> None:
    """Write a run's report again."""
    from tellapart.cli.revisit import run_report

    run_report(run, data, full=full)


@app.command()
def decide(
    model: ModelPath,
    positive: Positive = None,
    recall: Annotated[
        float | None, option("SHARE", "Find this share of the positive class.")
    ] = None,
    false_alarms: Annotated[
        float | None, option("SHARE", "Call at most this share of the other images positive.")
    ] = None,
    confidence: Annotated[
        float | None,
        option(
            "SHARE", "Of that promise; 0.95 for false alarms. A recall is otherwise met on average."
        ),
    ] = None,
    threshold: Annotated[
        float | None, option("P", "Answer the positive class above this probability.")
    ] = None,
    costs: Annotated[
        Path | None, option("FILE", "CSV with a row per true class and a column per answer.")
    ] = None,
    priors: Annotated[
        str | None, option("CLASS=SHARE,...", "How common the classes are in use.")
    ] = None,
    priors_from: Annotated[
        Path | None, option("DIR", "Estimate that from these unlabelled images.")
    ] = None,
    abstain_below: Annotated[
        float | None, option("P", "Give no label unless some class is this probable.")
    ] = None,
    coverage: Annotated[
        float | None, option("SHARE", "Add a set of labels that holds the true one this often.")
    ] = None,
    per_class: Annotated[
        bool, typer.Option("--per-class", help="Meet that coverage in every class.")
    ] = False,
    unfamiliar_rate: Annotated[
        float | None, option("SHARE", "Of familiar images to flag; 0.05 at first.")
    ] = None,
    on: Annotated[
        Path | None, option("DATA", "Set thresholds on these new labelled images.")
    ] = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="First forget the earlier settings.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Write a new model file, and leave MODEL as it is.",
        ),
    ] = None,
) -> None:
    """Change how a model decides, without training again."""
    from tellapart.cli.revisit import run_decide

    settings = {
        "positive": positive,
        "recall": recall,
        "false_alarms": false_alarms,
        "confidence": confidence,
        "threshold": threshold,
        "costs": costs,
        "priors": priors,
        "abstain_below": abstain_below,
        "coverage": coverage,
        "per_class": per_class or None,
        "unfamiliar_rate": unfamiliar_rate,
        "reset": reset or None,
    }
    run_decide(model, settings, priors_from=priors_from, on=on, output=output)


@app.command()
def methods(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Show only these.")
    ] = None,
) -> None:
    """List what `train --method` takes, with the options."""
    from tellapart.report.methods import describe_methods

    print(describe_methods(names or []))


for _command in (
    unlabelled_commands.zero_shot,
    unlabelled_commands.cluster,
    unlabelled_commands.label,
    shipping_commands.export,
    shipping_commands.serve,
):
    app.command()(_command)


def main() -> None:
    """Run the command. Trouble that the user can mend ends in one message and exit status 2."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # What a decoder has to say about a bad file reaches the user as that file's reason.
    warnings.filterwarnings("ignore", module="PIL|pydicom")
    for decoder in ("PIL", "imagecodecs", "python_multipart", "tifffile"):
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
