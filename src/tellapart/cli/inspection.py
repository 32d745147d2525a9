"""The `inspect` command."""

from contextlib import nullcontext
from pathlib import Path

from tellapart.cli.output import REPORT_NAME, SUMMARY_NAME, check_is_no_run, claim_output, title_of
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.core.progress import printable
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.layouts import read_dataset
from tellapart.report.findings import (
    describe_findings,
    findings_csv,
    findings_page,
    findings_summary,
)
from tellapart.search.inspection import inspect
from tellapart.search.options import Options


def run_inspect(
    data: Path,
    folder: Path | None,
    options: Options,
    *,
    groups: str | None,
    quick: bool,
    overwrite: bool,
) -> None:
    check_is_no_run(folder)
    if quick and (options.backbone != DEFAULT_BACKBONE or options.size):
        raise TellapartError("--quick trains nothing, so it takes no --backbone or --size.")
    with claim_output(folder, data, overwrite=overwrite) if folder else nullcontext() as output:
        inspection = inspect(
            read_dataset(data, groups=groups),
            check_labels=not quick,
            backbone=options.backbone,
            size=options.size,
            bands=options.bands,
            verbose=True,
        )
        if output:
            output.write(
                {
                    REPORT_NAME: findings_page(title_of(data), inspection, options.bands),
                    SUMMARY_NAME: json_bytes(findings_summary(inspection)),
                    "findings.csv": findings_csv(inspection),
                }
            )
    ending = f"\n\nReport: {folder / REPORT_NAME}" if folder else ""
    print(printable(describe_findings(inspection) + ending))
