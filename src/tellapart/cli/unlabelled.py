"""The commands that start without labels: `zero-shot`, `cluster` and `label`."""

import shlex
import time
from pathlib import Path

import numpy as np

from tellapart._version import __version__
from tellapart.cli.output import (
    REPORT_NAME,
    SUMMARY_NAME,
    beside,
    check_is_no_run,
    claim_output,
    title_of,
)
from tellapart.cli.results import readable_files
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes, sole_writer
from tellapart.core.progress import Progress, printable
from tellapart.data.filing import check_is_outside
from tellapart.data.folders import read_unlabelled
from tellapart.data.names import class_names, counted, some
from tellapart.model.archive import load, to_bytes
from tellapart.model.model import MODEL_NAME
from tellapart.report.clusters import clusters_csv, clusters_page
from tellapart.report.page import Results
from tellapart.search.clusters import check_request, clusters_of
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.pool import read_pool
from tellapart.search.starting import open_sitting
from tellapart.search.summary import plain, summarise_words
from tellapart.search.words import zero_shot

_USUAL_PORT = 8765


def run_zero_shot(
    names: list[str],
    descriptions: list[str],
    folder: Path | None,
    backbone: str,
    *,
    overwrite: bool,
    started: float,
) -> None:
    names, described = class_names(names), dict[str, list[str]]()
    for text in descriptions:
        if not (owners := [name for name in names if text.startswith(f"{name}=")]):
            raise TellapartError(f"--describe takes NAME=TEXT, for one of {some(names, 10)}.")
        described.setdefault(name := max(owners, key=len), []).append(text[len(name) + 1 :])
    with claim_output(folder, None, overwrite=overwrite, name="zero-shot-run") as output:
        model = zero_shot(names, described, backbone=backbone, verbose=True)
        summary = summarise_words(
            model, Ledger(Progress(shown=True)), time.perf_counter() - started
        )
        results = Results(some(names), model, summary | {"descriptions": described}, [])
        output.write(readable_files(results) | {MODEL_NAME: to_bytes(model)})
    check = shlex.join(["tellapart", "evaluate", str(output.folder), "DATA"])
    print(
        printable(
            f"A model of {some(model.names, 20)}, from words alone.\nIts accuracy is unmeasured "
            f"until it is given labelled images: {check}\n\nModel:  {output.folder / MODEL_NAME}"
        )
    )


def run_cluster(
    images: Path,
    folder: Path | None,
    options: Options,
    *,
    count: int | None,
    method: str,
    overwrite: bool,
) -> None:
    dataset, ledger = read_unlabelled(images), Ledger(Progress(shown=True))
    check_request(count, method, len(dataset))
    check_is_no_run(folder)
    name = f"{images.resolve().name}-clusters"
    with claim_output(folder, images, overwrite=overwrite, name=name) as output:
        pool = read_pool(dataset, options, ledger)
        found = clusters_of(pool.vectors, count, method, options.seed)
        sizes = np.trim_zeros(np.bincount(found.labels)).tolist()
        summary = {
            "method": method,
            "sizes": sizes,
            "suggested": found.suggested,
            "silhouettes": found.silhouettes,
            "notes": ledger.notes,
            "skipped": plain(ledger.skipped),
            "version": __version__,
        }
        output.write(
            {
                "clusters.csv": clusters_csv(pool, found, output.folder),
                REPORT_NAME: clusters_page(title_of(images), pool, found, summary),
                SUMMARY_NAME: json_bytes(summary),
            }
        )
    print(
        printable(
            f"{counted(len(sizes), 'cluster')}, of {some(sizes, 20)} images. The suggested count "
            f"is {found.suggested}; --count sets another.\n\n"
            f"Table:  {output.folder / 'clusters.csv'}\nReport: {output.folder / REPORT_NAME}"
        )
    )


def run_label(
    images: Path,
    table: Path | None,
    options: Options,
    *,
    classes: list[str],
    examples: Path | None,
    model: Path | None,
    use_words: bool,
    blur: bool,
    port: int | None,
) -> None:
    from tellapart.web.hosting import LOOPBACK, listen, run
    from tellapart.web.labelling import labelling_app

    if not images.is_dir():
        raise TellapartError(f"There is no folder {images}. Give it before --classes.")
    table = table or beside(images, f"{images.resolve().name}-labels.csv")
    if table.suffix.lower() != ".csv":
        raise TellapartError(f"Give -o the name of a .csv file, not {table}.")
    check_is_outside(table.parent, [str(images)])
    ledger, wanted = Ledger(Progress(shown=True)), _USUAL_PORT if port is None else port
    with sole_writer(table, "label"), listen(LOOPBACK, wanted, or_any=port is None) as listener:
        sitting = open_sitting(
            images,
            table,
            options,
            ledger,
            classes=classes,
            examples=examples,
            model=load(model) if model else None,
            use_words=use_words,
        )
        run(
            labelling_app(sitting, title_of(images), blur=blur),
            listener,
            lambda address: print(f"Label at {address} and stop with Ctrl-C.", flush=True),
        )
    print(printable(f"\nLabels: {table}\nNext:   {shlex.join(['tellapart', 'train', str(table)])}"))
