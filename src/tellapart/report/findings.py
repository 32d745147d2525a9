"""What `inspect` found: for the terminal, as a page, as CSV and as JSON."""

from itertools import zip_longest

from tellapart._version import __version__
from tellapart.data.conversion import Conversion
from tellapart.data.depth import common_range
from tellapart.data.names import counted, natural_key
from tellapart.data.spreadsheet import csv_line, guard, guard_path
from tellapart.report import pictures
from tellapart.report.page import fill
from tellapart.search.inspection import KINDS, Finding, Inspection
from tellapart.search.summary import Summary, plain

_ON_THE_TERMINAL, _ON_THE_PAGE, _SECONDS_FOR_PICTURES = 10, 100, 20


def _by_kind(inspection: Inspection) -> dict[str, list[Finding]]:
    kinds = (kind for kind in KINDS if inspection.checked_labels or kind != "suspect")
    return {kind: [one for one in inspection.findings if one.kind == kind] for kind in kinds}


def _classes(inspection: Inspection) -> list[str]:
    return sorted({name for split in inspection.counts.values() for name in split}, key=natural_key)


def describe_findings(inspection: Inspection) -> str:
    classes = counted(len(_classes(inspection)), "class")
    lines = [f"{counted(len(inspection.entries), 'image')} in {classes}.", *inspection.notes, ""]
    for kind, found in _by_kind(inspection).items():
        lines.append(f"{KINDS[kind]}: {len(found) or 'none'}")
        lines += [f"  {one.path}: {one.reason}" for one in found[:_ON_THE_TERMINAL]]
        if (rest := len(found) - _ON_THE_TERMINAL) > 0:
            lines.append(f"  and {rest:,} more, which -o DIR lists")
    return "\n".join(lines)


def findings_summary(inspection: Inspection) -> Summary:
    return {
        "classes": _classes(inspection),
        "counts": inspection.counts,
        "totals": {kind: len(found) for kind, found in _by_kind(inspection).items()},
        "findings": plain(inspection.findings),
        "notes": inspection.notes,
        "version": __version__,
    }


def findings_csv(inspection: Inspection) -> bytes:
    return csv_line("path", "label", "kind", "reason", "other") + b"".join(
        csv_line(guard_path(path), guard(label), kind, guard(reason), guard_path(other or ""))
        for kind, path, label, reason, other in inspection.findings
    )


def findings_page(name: str, inspection: Inspection, bands: tuple[int, ...] | None) -> bytes:
    entries, kinds = {entry.name: entry for entry in inspection.entries}, _by_kind(inspection)
    turns = zip_longest(*(found[:_ON_THE_PAGE] for found in kinds.values()))
    names = [path for turn in turns for one in turn if one for path in (one.path, one.other)]
    wanted = [(entries[path], pictures.SMALL) for path in names if path in entries]
    value_range = common_range(one.value_range for one in entries.values() if one.value_range)
    conversion = Conversion(pictures.SMALL, value_range, bands)
    return fill(
        "findings.html",
        name=name,
        summary=findings_summary(inspection),
        images=len(inspection.entries),
        kinds=kinds,
        titles=KINDS,
        most_shown=_ON_THE_PAGE,
        thumbnails=pictures.thumbnails(wanted, conversion, _SECONDS_FOR_PICTURES),
    )
