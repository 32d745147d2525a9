"""The commands that train and score: `train`, `evaluate` and `compare`."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from tellapart.cli.output import REPORT_NAME, Output, check_is_no_run, claim_output, title_of
from tellapart.cli.results import print_results, readable_files
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.core.progress import Progress, printable
from tellapart.data.dataset import Dataset
from tellapart.data.layouts import read_dataset
from tellapart.evaluation.comparison import compare
from tellapart.evaluation.folds import link_groups
from tellapart.evaluation.verdicts import check_way
from tellapart.model.archive import load, to_bytes
from tellapart.model.model import MODEL_NAME, Model, model_path
from tellapart.report.page import Results
from tellapart.report.text import describe_comparison
from tellapart.search.familiar import Library
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.probing import probe
from tellapart.search.scored import Scored, aimed, check_combine
from tellapart.search.scoring import score_new
from tellapart.search.state import State, state_files
from tellapart.search.summary import summarise_run, summarise_test
from tellapart.search.training import train
from tellapart.search.uses import count_use, record_use

_SECONDS_FOR_PICTURES, _SHARE_FOR_PICTURES = 1.5, 0.1


def run_train(
    data: Path,
    folder: Path | None,
    options: Options,
    *,
    groups: str | None,
    by: Sequence[str],
    overwrite: bool,
    started: float,
) -> None:
    with claim_output(folder, data, overwrite=overwrite) as output:
        train_into(output, data, read_dataset(data, groups=groups, by=by), options, started)


def train_into(
    output: Output, data: Path, dataset: Dataset, options: Options, started: float
) -> None:
    ledger = Ledger(Progress(shown=True))
    run = train(dataset, options, ledger, started=started)
    model_file, test = to_bytes(run.model), run.test
    uses = test and count_use(output.folder, test.entries, test.measures.accuracy, ledger)
    summary = summarise_run(run, ledger, time.perf_counter() - started) | {"test_uses": uses}
    scores = [scored for scored in (run.estimate, test) if scored]
    library = Library(
        [run.training.entries[row] for row in run.familiar.rows], run.familiar.sketches
    )
    results = Results(title_of(data), run.model, summary, scores, library, run.pictures)
    output.write(
        state_files(run, model_file, data, dataset.pattern)
        | readable_files(results, _seconds_for_pictures(started, options.budget))
        | {MODEL_NAME: model_file}
    )
    if test:
        record_use(output.folder, test.entries, ledger)
    run.tidy()
    ledger.progress.note("")
    if run.model.method:
        print(f"Method: {printable(run.model.method)}\n")
    if run.estimate is None:
        print("Accuracy could not be estimated: no class has two independent images.")
    print_results(
        results, {"Model": output.folder / MODEL_NAME, "Report": output.folder / REPORT_NAME}
    )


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
    if full and not folder:
        raise TellapartError("--full adds to the report. Name a folder for that with -o.")
    with claim_output(folder, data, overwrite=overwrite) if folder else nullcontext() as output:
        dataset = read_dataset(data, groups=groups, classes=model.names, by=by)
        state = State.beside(model_path(path))
        scored, uses = _scored(model, state, dataset, options, ledger)
        summary = summarise_test(model, scored, ledger, time.perf_counter() - started)
        results = Results(title_of(data), model, summary | {"test_uses": uses}, [scored])
        if output:
            library = state.restored(state.rows())[1] if state and state.is_complete else None
            probes = probe(model, scored, ledger.progress) if full else None
            results = results._replace(library=library, probes=probes)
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
    scored, uses = Scored.of(model, outcomes, options.combine), None
    if model.metric.ranks and not scored.measures.metric.ranks:
        ledger.note(f"These images lack the classes for {model.metric.name}, so accuracy is given.")
    if state:
        uses = count_use(state.folder, scored.entries, scored.measures.accuracy, ledger)
        record_use(state.folder, scored.entries, ledger)
    return scored, uses


def _seconds_for_pictures(started: float, budget: float | None) -> float:
    spent = time.perf_counter() - started
    usual = max(_SECONDS_FOR_PICTURES, _SHARE_FOR_PICTURES * spent)
    return (
        usual if budget is None else min(usual, max(_SECONDS_FOR_PICTURES / 2, budget - spent - 1))
    )
