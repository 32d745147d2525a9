"""The commands that go back to a finished run: `report` and `decide`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tellapart.cli.output import REPORT_NAME, SUMMARY_NAME, title_of
from tellapart.cli.predict import image_files
from tellapart.cli.results import AnyResults, print_results, readable_files
from tellapart.core.errors import TellapartError
from tellapart.core.files import write_atomically
from tellapart.core.progress import Progress, printable
from tellapart.data.layouts import read_dataset
from tellapart.model.archive import load, to_bytes
from tellapart.model.evidence import Evidence
from tellapart.model.model import Model, model_path
from tellapart.report.labels import LabelsResults
from tellapart.report.page import Results
from tellapart.report.text import rules
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.probing import probe
from tellapart.search.scored import Scored
from tellapart.search.scoring import score_new
from tellapart.search.state import State
from tellapart.search.summary import summarise_decision, summarise_scores, summarise_tagged
from tellapart.search.uses import count_use, record_use

_SECONDS_FOR_PICTURES = 10


def run_report(path: Path, data: Path | None, *, full: bool) -> None:
    model, state, progress = load(path), State.beside(model_path(path)), Progress(shown=True)
    if state is None or not state.is_complete:
        raise TellapartError(
            f"A report needs the state folder that `train` of this release writes beside {path}. "
            "Train again, or use `tellapart evaluate -o`."
        )
    results = _results(model, state, data, progress)
    if full:
        if isinstance(results, LabelsResults):
            raise TellapartError("A model with several labels per image takes no --full.")
        if not results.scores:
            raise TellapartError("No image of this run was held out, so --full has none to try.")
        results = results._replace(probes=probe(model, results.scores[-1], progress))
    files = readable_files(results, _SECONDS_FOR_PICTURES)
    write_atomically({state.folder / name: content for name, content in files.items()})
    print_results(results, {"Report": state.folder / REPORT_NAME})


def run_decide(
    path: Path,
    settings: dict[str, Any],
    *,
    priors_from: Path | None,
    on: Path | None,
    output: Path | None,
) -> None:
    file, model, ledger = model_path(path), load(path), Ledger(Progress(shown=True))
    if not (priors_from or on or any(value is not None for value in settings.values())):
        print(printable("\n".join(rules(model)) or "The model decides as training left it."))
        return
    if output and output.exists():
        raise TellapartError(f"{output} exists. Give -o the name of a new model file.")
    if priors_from and settings["priors"]:
        raise TellapartError("Give --priors or --priors-from, not both.")
    state, tuning = State.beside(file), list[Entry]()
    settings["priors"] = settings["priors"] and _priors(settings["priors"])
    if priors_from:
        images = list(image_files([str(priors_from)]))
        tracked = ledger.progress.track(images, len(images), "Reading images")
        settings["priors"] = model.estimate_priors(tracked)
    if on:
        model, tuning = _with_evidence(model, state, on, ledger)
    model = model.decide(**settings | {"reset": bool(settings["reset"])})
    model_file = to_bytes(model)
    files, results = {output or file: model_file}, None
    if state and not output:
        state = state.changed(model_file, tuning)
        results = _rescored(model, state, ledger) if state.is_complete else None
        beside = state.files() | (readable_files(results, _SECONDS_FOR_PICTURES) if results else {})
        files = {state.folder / name: content for name, content in beside.items()} | files
    write_atomically(files)
    if results:
        # The test's figures stay off the terminal, where settings are tried one after another.
        shown: list[Any] = [one for one in results.scores if one.measures.origin != "test"]
        written = {"Model": file, "Report": file.with_name(REPORT_NAME)}
        print_results(results._replace(scores=shown), written)
    else:
        print(printable("\n".join([*rules(model), f"Model:  {output or file}"])))


def _rescored(model: Model, state: State, ledger: Ledger) -> AnyResults:
    results = _results(model, state, None, ledger.progress)
    for test in (one for one in results.scores if one.measures.origin == "test"):
        uses = count_use(state.folder, test.entries, test.measures.accuracy, ledger)
        results.summary["test_uses"] = uses
        record_use(state.folder, test.entries, ledger)
    return results


def _with_evidence(
    model: Model, state: State | None, data: Path, ledger: Ledger
) -> tuple[Model, list[Entry]]:
    dataset = read_dataset(data, classes=model.names)
    if not (dataset := dataset.split("train", "val")):
        raise TellapartError(f"{data} has only a test split, which must steer no choice.")
    outcomes = score_new(model, dataset, state.seen if state else None, ledger)
    known = outcomes.part(np.flatnonzero(outcomes.held_out.truth < len(model.classes)))
    return replace(model, evidence=Evidence.of(known.held_out)), known.entries


def _priors(text: str) -> dict[str, float]:
    """Read ``a=0.9,b=0.1`` or ``b=10%``. A name may itself hold a comma or an equals sign."""
    pair = r"\s*(.+?)\s*=\s*(\d*\.?\d+(?:[eE]-?\d+)?)\s*(%?)\s*(?:[,;]|$)"
    matches = list(re.finditer(pair, text))
    priors = {match[1]: float(match[2]) / (100 if match[3] else 1) for match in matches}
    if "".join(match[0] for match in matches) != text or len(priors) < len(matches):
        raise TellapartError(f"--priors takes shares such as ok=0.99,bad=0.01, not {text!r}.")
    return priors


def _results(model: Model, state: State, data: Path | None, progress: Progress) -> AnyResults:
    if not (rows := state.rows(data)):
        progress.note(
            f"The images are no longer in {state.data}, so the report shows none. "
            "`tellapart report --data` says where they are."
        )
    try:
        summary = json.loads((state.folder / SUMMARY_NAME).read_bytes())
    except ValueError as error:
        raise TellapartError(f"{state.folder / SUMMARY_NAME} is damaged ({error}).") from None
    summary["decision"], title = summarise_decision(model), title_of(state.data)
    summary.setdefault("task", model.task)
    if model.task == "multi-label":
        estimate, test = state.tagged(model, rows)
        summary |= summarise_tagged("estimate", estimate) | summarise_tagged("test", test)
        return LabelsResults(title, model, summary, [estimate, test] if test else [estimate])
    outcomes, library = state.restored(rows)
    scores = [Scored.of(model, one, state.notes["combine"]) if one else None for one in outcomes]
    summary |= summarise_scores("estimate", scores[0]) | summarise_scores("test", scores[1])
    return Results(title, model, summary, list(filter(None, scores)), library, state.pictures)
