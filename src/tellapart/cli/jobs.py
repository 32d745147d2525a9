"""The `train` and `evaluate` commands."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from PIL.Image import Image

from tellapart.cli.output import REPORT_NAME, SUMMARY_NAME, Output, claim_output
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.core.progress import Progress, printable
from tellapart.data.dataset import Dataset
from tellapart.data.layouts import read_dataset
from tellapart.data.names import counted, split_role
from tellapart.model.archive import load, to_bytes
from tellapart.model.model import MODEL_NAME, Model, model_path
from tellapart.report.page import render
from tellapart.report.text import describe
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.scoring import Scored, class_names, evaluate
from tellapart.search.state import read_seen, state_files
from tellapart.search.summary import Summary, summarise_run, summarise_test
from tellapart.search.training import train


def run_train(
    data: Path,
    folder: Path | None,
    options: Options,
    *,
    groups: str | None,
    overwrite: bool,
    started: float,
) -> None:
    with claim_output(folder, data, overwrite=overwrite) as output:
        train_into(output, _title(data), read_dataset(data, groups=groups), options, started)


def train_into(
    output: Output, name: str, dataset: Dataset, options: Options, started: float
) -> None:
    ledger = Ledger(Progress(shown=True))
    run = train(dataset, options, ledger, started=started)
    model_file = to_bytes(run.model)
    summary = summarise_run(run, ledger, time.perf_counter() - started)
    scores = [scored for scored in (run.estimate, run.test) if scored]
    output.write(
        state_files(run, model_file, dataset.pattern)
        | _readable_files(name, run.model, summary, scores, run.pictures)
        | {MODEL_NAME: model_file}
    )
    run.tidy()
    if run.model.method:
        print(f"Method: {printable(run.model.method)}\n")
    if run.estimate is None:
        print("Accuracy could not be estimated: no class has two independent images.")
    _print_results(
        scores, ledger, {"Model": output.folder / MODEL_NAME, "Report": output.folder / REPORT_NAME}
    )


def run_evaluate(
    path: Path,
    data: Path,
    folder: Path | None,
    *,
    groups: str | None,
    overwrite: bool,
    started: float,
) -> None:
    model, ledger = load(path), Ledger(Progress(shown=True))
    if folder and (folder / MODEL_NAME).exists():
        raise TellapartError(f"{folder} is a run, with a report of its own. Choose another folder.")
    with claim_output(folder, data, overwrite=overwrite) if folder else nullcontext() as output:
        dataset = read_dataset(data, groups=groups, classes=class_names(model))
        scored = evaluate(model, dataset, read_seen(model_path(path)), ledger)
        if output:
            summary = summarise_test(model, scored, ledger, time.perf_counter() - started)
            output.write(_readable_files(_title(data), model, summary, [scored], {}))
    _print_results([scored], ledger, {"Report": folder / REPORT_NAME} if folder else {})


def _title(data: Path) -> str:
    path = data.resolve()
    return f"{path.parent.name}/{path.name}" if split_role(path.stem) else path.name


def _readable_files(
    name: str, model: Model, summary: Summary, scores: Sequence[Scored], pictures: dict[str, Image]
) -> dict[str, bytes]:
    return {
        REPORT_NAME: render(name, model, summary, scores, pictures),
        SUMMARY_NAME: json_bytes(summary),
    }


def _print_results(scores: Sequence[Scored], ledger: Ledger, written: dict[str, Path]) -> None:
    blocks = [describe(scored.measures, with_classes=scored is scores[-1]) for scored in scores]
    ending = [f"Skipped {counted(len(ledger.skipped), 'file')}."] * bool(ledger.skipped)
    ending += [f"{title + ':':8}{path}" for title, path in written.items()]
    ledger.progress.note("")
    print(printable("\n\n".join([*blocks, "\n".join(ending)]).rstrip()))
