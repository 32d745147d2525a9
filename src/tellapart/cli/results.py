"""A job's results, as files and on the terminal."""

import math
from pathlib import Path

from tellapart.cli.output import REPORT_NAME, SUMMARY_NAME
from tellapart.core.files import json_bytes
from tellapart.core.progress import printable
from tellapart.data.names import counted
from tellapart.report.advice import flattery, more_time
from tellapart.report.labels import LabelsResults, describe_labels, labels_page
from tellapart.report.page import Results, render
from tellapart.report.text import describe, rules
from tellapart.search.summary import summarise_probes

AnyResults = Results | LabelsResults


def readable_files(results: AnyResults, seconds: float = math.inf) -> dict[str, bytes]:
    if isinstance(results, LabelsResults):
        page, summary = labels_page(results, seconds), results.summary
    else:
        page = render(results, seconds)
        summary = results.summary | summarise_probes(results.probes, results.scores)
    return {REPORT_NAME: page, SUMMARY_NAME: json_bytes(summary)}


def print_results(results: AnyResults, written: dict[str, Path]) -> None:
    summary, blocks = results.summary, ["\n".join(rules(results.model))]
    if isinstance(results, LabelsResults):
        blocks.append(describe_labels(results.scores))
    else:
        for scored in results.scores:
            remark = None if scored.measures.origin == "test" else flattery(summary)
            is_last = scored is results.scores[-1]
            blocks.append(describe(scored, with_classes=is_last, remark=remark))
    blocks.append(more_time(summary) or "")
    ending = [f"Skipped {counted(len(summary['skipped']), 'file')}."] * bool(summary["skipped"])
    ending += [f"{title + ':':8}{path}" for title, path in written.items()]
    print(printable("\n\n".join(filter(None, [*blocks, "\n".join(ending)]))))
