"""The commands that train and score: `train`, `evaluate` and `compare`."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from tellapart.cli.output import REPORT_NAME, Output, check_is_no_run, claim_output, title_of
from tellapart.cli.results import AnyResults, print_results, readable_files
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.core.progress import Progress, printable
from tellapart.data.dataset import Dataset
from tellapart.data.detectors import NORMAL
from tellapart.data.layouts import read_dataset
from tellapart.data.supplies import Supply
from tellapart.evaluation.comparison import compare
from tellapart.evaluation.folds import link_groups
from tellapart.evaluation.verdicts import check_way
from tellapart.model.archive import load, to_bytes
from tellapart.model.model import MODEL_NAME, Model, model_path
from tellapart.report.labels import LabelsResults
from tellapart.report.page import Results
from tellapart.report.text import describe_comparison
from tellapart.search.extending import deciding_as, goes_on, has_met
from tellapart.search.ledger import Ledger
from tellapart.search.multi_label import LabelsRun, Tagged, score_labels, train_labels
from tellapart.search.normal import train_normal
from tellapart.search.options import Options
from tellapart.search.probing import probe
from tellapart.search.scored import Scored, aimed, check_combine
from tellapart.search.scoring import score_new
from tellapart.search.state import State, state_files
from tellapart.search.summary import (
    summarise_labels_run,
    summarise_model,
    summarise_run,
    summarise_tagged,
    summarise_test,
)
from tellapart.search.training import Run, train
from tellapart.search.uses import count_use, record_use

_SECONDS_FOR_PICTURES, _SHARE_FOR_PICTURES = 1.5, 0.1


def run_train(
    data: Path,
    folder: Path | None,
    options: Options,
    *,
    groups: str | None,
    by: Sequence[str],
    multi_label: bool,
    overwrite: bool,
    started: float,
) -> None:
    loose = None
    if options.normal is not None:
        is_named = len(options.normal) == 1 and "*" not in options.normal[0]
        loose = options.normal[0] if is_named else NORMAL
    supply = Supply(str(data), groups, by, multi_label, loose)

    def read() -> tuple[Supply, Dataset]:
        dataset = supply.read()
        return supply._replace(path=str(data.absolute()), multi_label=dataset.multi_label), dataset

    if folder and options.budget and not overwrite and (folder / MODEL_NAME).is_file():
        state, (source, dataset) = State.beside(folder / MODEL_NAME), read()
        if state and goes_on(state, source, dataset, options):
            dataset = dataset.noting(f"Going on from the run in {folder.name}, with more time.")
            with claim_output(folder, data, overwrite=True) as output:
                train_into(output, [source], dataset, options, started, like=load(folder))
            return
    with claim_output(folder, data, overwrite=overwrite) as output:
        source, dataset = read()
        train_into(output, [source], dataset, options, started)


def train_into(
    output: Output,
    supplies: Sequence[Supply],
    dataset: Dataset,
    options: Options,
    started: float,
    *,
    like: Model | None = None,
) -> None:
    """Train, and write the run. It decides as the model ``like`` does, if one is given."""
    ledger, title = Ledger(Progress(shown=True)), title_of(Path(supplies[0].path))
    fit = train_labels if dataset.multi_label else train
    run = (fit if options.normal is None else train_normal)(
        dataset, options, ledger, started=started
    )
    if like and isinstance(run, Run) and run.outlook and not has_met(like, run.outlook.tried):
        raise TellapartError(
            f"The search did not get as far as the model in {output.folder}, which is kept. Give "
            "it more time, or add --overwrite."
        )
    if like:
        run = run.deciding(deciding_as(like, run.model, ledger))
    model_file, test = to_bytes(run.model), run.test
    results = _results_of(title, run, ledger, started)
    if test:
        uses = count_use(output.folder, test.entries, test.measures.accuracy, ledger)
        results.summary["test_uses"] = uses
    output.write(
        state_files(run, model_file, supplies)
        | readable_files(results, _seconds_for_pictures(started, options.budget))
        | {MODEL_NAME: model_file}
    )
    if test:
        record_use(output.folder, test.entries, ledger)
    if isinstance(run, Run):
        run.tidy()
    ledger.progress.note("")
    if run.model.method:
        print(f"Method: {printable(run.model.method)}\n")
    if options.normal is not None and not test:
        print("How many faults it finds is unmeasured until `tellapart evaluate` is given some.")
    elif options.normal is None and run.estimate is None:
        print("Accuracy could not be estimated: no class has two independent images.")
    print_results(
        results, {"Model": output.folder / MODEL_NAME, "Report": output.folder / REPORT_NAME}
    )


def _results_of(title: str, run: Run | LabelsRun, ledger: Ledger, started: float) -> AnyResults:
    seconds = time.perf_counter() - started
    if isinstance(run, LabelsRun):
        tagged = [one for one in (run.estimate, run.test) if one]
        return LabelsResults(title, run.model, summarise_labels_run(run, ledger, seconds), tagged)
    summary, scores = summarise_run(run, ledger, seconds), [run.estimate, run.test]
    return Results(title, run.model, summary, [*filter(None, scores)], run.library, run.pictures)


def run_evaluate(
    path: Path,
    data: Path,
    folder: Path | None,
    options: Options,
    *,
    groups: str | None,
    by: Sequence[str],
    full: bool,
    overwrite: bool,
    started: float,
) -> None:
    model = aimed(load(path), options.metric, options.positive)
    ledger = Ledger(Progress(shown=True))
    check_way(options.combine, model.metric.positive)
    check_is_no_run(folder)
    if model.task == "multi-label":
        options.refuse("A model with several labels per image", "metric", "positive", "combine")
        if full or by:
            raise TellapartError("A model with several labels per image takes no --full or --by.")
    if full and not folder:
        raise TellapartError("--full adds to the report. Name a folder for that with -o.")
    with claim_output(folder, data, overwrite=overwrite) if folder else nullcontext() as output:
        has_many, state = model.task == "multi-label", State.beside(model_path(path))
        dataset = read_dataset(
            data, groups=groups, classes=model.names, by=by, multi_label=has_many and data.is_file()
        )
        results: AnyResults
        if has_many:
            results = _tagged(model, state, dataset, options, ledger, title_of(data), started)
        else:
            scored, uses = _scored(model, state, dataset, options, ledger)
            summary = summarise_test(model, scored, ledger, time.perf_counter() - started)
            has_library = output and state and state.is_complete
            results = Results(
                title_of(data),
                model,
                summary | {"test_uses": uses},
                [scored],
                state.restored(state.rows())[1] if state and has_library else None,
                probes=probe(model, scored, ledger.progress) if full else None,
            )
        if output:
            output.write(readable_files(results, _seconds_for_pictures(started, None)))
    ledger.progress.note("")
    print_results(results, {"Report": folder / REPORT_NAME} if folder else {})


def run_compare(paths: Sequence[Path], data: Path, *, groups: str | None, as_json: bool) -> None:
    models, answers = [load(path) for path in paths], []
    for path, model in zip(paths, models, strict=True):
        dataset = read_dataset(data, groups=groups, classes=model.names)
        state, ledger = State.beside(model_path(path)), Ledger(Progress(shown=True))
        scored = _scored(model, state, dataset, Options(), ledger)[0]
        right = scored.measures.predicted == scored.outcomes.held_out.truth
        answers.append(
            {e.position: (e.unit, hit) for e, hit in zip(scored.entries, right, strict=True)}
        )
    if not (shared := sorted(answers[0].keys() & answers[1].keys())):
        raise TellapartError("None of the images is new to both models.")
    (units, first), (others, second) = (np.array([own[at] for at in shared]).T for own in answers)
    joined = link_groups(units.tolist(), others.tolist())
    result = compare(np.ones(len(shared)), first, second, joined)
    figures = {
        "models": [
            {"path": str(p), "accuracy": x.mean()}
            for p, x in zip(paths, (first, second), strict=True)
        ],
        "images": len(shared),
        "groups": int(joined.max()) + 1,
    } | result._asdict()
    print(
        json_bytes(figures).decode().rstrip()
        if as_json
        else printable(describe_comparison(figures))
    )


def _scored(
    model: Model, state: State | None, dataset: Dataset, options: Options, ledger: Ledger
) -> tuple[Scored, int | None]:
    """Score the test split or, without one, everything. Also return how often that was done."""
    seen = state.seen if state else None
    outcomes = score_new(
        model, dataset.split("test") or dataset, seen, ledger, find=options.find_groups
    )
    check_combine(options.combine, model.metric.positive, outcomes.entries)
    scored = Scored.of(model, outcomes, options.combine)
    if model.metric.ranks and not scored.measures.metric.ranks:
        ledger.note(f"These images lack the classes for {model.metric.name}, so accuracy is given.")
    return scored, _used(state, scored, ledger)


def _tagged(
    model: Model,
    state: State | None,
    dataset: Dataset,
    options: Options,
    ledger: Ledger,
    title: str,
    started: float,
) -> LabelsResults:
    seen, images = state.seen if state else None, dataset.split("test") or dataset
    tagged = score_labels(model, images, seen, ledger, find=options.find_groups)
    summary = summarise_model(model, ledger, time.perf_counter() - started)
    summary |= summarise_tagged("test", tagged) | {"test_uses": _used(state, tagged, ledger)}
    return LabelsResults(title, model, summary, [tagged])


def _used(state: State | None, scored: Scored | Tagged, ledger: Ledger) -> int | None:
    if state is None:
        return None
    uses = count_use(state.folder, scored.entries, scored.measures.accuracy, ledger)
    record_use(state.folder, scored.entries, ledger)
    return uses


def _seconds_for_pictures(started: float, budget: float | None) -> float:
    spent = time.perf_counter() - started
    usual = max(_SECONDS_FOR_PICTURES, _SHARE_FOR_PICTURES * spent)
    return (
        usual if budget is None else min(usual, max(_SECONDS_FOR_PICTURES / 2, budget - spent - 1))
    )
