"""A job's results, as files and on the terminal."""

import math
from pathlib import Path

from tellapart.cli.output import REPORT_NAME, SUMMARY_NAME
from tellapart.core.files import json_bytes
from tellapart.core.progress import printable
from tellapart.data.names import counted
from tellapart.report.advice import flattery
from tellapart.report.page import Results, render
from tellapart.report.text import describe, rules
from tellapart.search.summary import summarise_probes


def readable_files(results: Results, seconds: float = math.inf) -> dict[str, bytes]:
    summary = results.summary | summarise_probes(results.probes, results.scores)
    return {REPORT_NAME: render(results, seconds), SUMMARY_NAME: json_bytes(summary)}


def print_results(results: Results, written: dict[str, Path]) -> None:
    summary, blocks = results.summary, ["\n".join(rules(results.model))]
    for scored in results.scores:
        is_test = scored.measures.origin == "test"
        remark = None if is_test else flattery(summary)
        blocks.append(describe(scored, with_classes=scored is results.scores[-1], remark=remark))
    ending = [f"Skipped {counted(len(summary['skipped']), 'file')}."] * bool(summary["skipped"])
    ending += [f"{title + ':':8}{path}" for title, path in written.items()]
    print(printable("\n\n".join(filter(None, [*blocks, "\n".join(ending)]))))
