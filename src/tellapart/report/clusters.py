"""Clusters as a contact sheet and as CSV."""

from itertools import zip_longest
from pathlib import Path

import numpy as np

from tellapart.data.label_file import path_cell
from tellapart.data.spreadsheet import csv_line
from tellapart.report import charts, pictures
from tellapart.report.page import fill
from tellapart.search.clusters import Clusters
from tellapart.search.pool import Pool
from tellapart.search.summary import Summary

_TYPICAL, _ODD, _SECONDS_FOR_PICTURES = 20, 10, 20


def clusters_csv(pool: Pool, found: Clusters, folder: Path) -> bytes:
    """Paths start from the ``folder`` that the table is for, so that `train` can read it."""
    return csv_line("path", "cluster", "typicality") + b"".join(
        csv_line(
            path_cell(Path(str(pool.entries[row].row.source)), folder),
            str(found.labels[row] + 1),
            f"{found.typicality[row]:.3f}",
        )
        for row in np.lexsort((-found.typicality, found.labels))
    )


def clusters_page(name: str, pool: Pool, found: Clusters, summary: Summary) -> bytes:
    order, sheets = np.argsort(-found.typicality), []
    for number in range(len(summary["sizes"])):
        members = [pool.entries[row] for row in order[found.labels[order] == number]]
        few = len(members) <= _TYPICAL + _ODD
        sheets.append((members, []) if few else (members[:_TYPICAL], members[-_ODD:]))
    turns = zip_longest(*(typical + odd for typical, odd in sheets))
    wanted = [(entry, pictures.SMALL) for turn in turns for entry in turn if entry]
    thumbnails = pictures.thumbnails(wanted, pool.conversion, _SECONDS_FOR_PICTURES)
    return fill(
        "clusters.html",
        name=name,
        summary=summary,
        sheets=[
            [
                [entry for entry in part if (entry.name, pictures.SMALL) in thumbnails]
                for part in sheet
            ]
            for sheet in sheets
        ],
        thumbnails=thumbnails,
        chart=charts.silhouette_chart(found.silhouettes) if len(found.silhouettes) > 1 else None,
    )
