"""The report: one HTML file that makes no outside request."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from tellapart.classifiers.templates import sheet
from tellapart.core.errors import ImageError
from tellapart.data.names import counted
from tellapart.model.model import Label, Model
from tellapart.report import advice, charts, gallery, pictures, text
from tellapart.report.explorer import explorer_data
from tellapart.report.heat import heat_map
from tellapart.search.familiar import Library
from tellapart.search.ledger import Entry
from tellapart.search.probing import Probes, content_of
from tellapart.search.scored import Scored
from tellapart.search.summary import Summary

_TEMPLATES_SHOWN, _ATOMS_SHOWN = 50, 144
_CLUSTERS_SHOWN, _IN_A_CLUSTER, _HEAT_MAPS = 12, 4, 12


class Results(NamedTuple):
    """What a report is made from. It shows the last of ``scores`` in detail."""

    name: str
    model: Model
    summary: Summary
    scores: Sequence[Scored]
    library: Library | None = None
    pictures: Mapping[str, Image.Image] = {}
    probes: Probes | None = None


def fill(template: str, **values: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("tellapart.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": text.percent,
        "interval": text.interval,
        "headline": text.title,
        "basis": text.basis,
        "counted": counted,
    }
    environment.tests["from_training"] = text.is_from_training
    environment.globals |= {"large": pictures.LARGE, "small": pictures.SMALL}
    return environment.get_template(template).render(values).encode(errors="backslashreplace")


def render(results: Results, seconds: float = math.inf) -> bytes:
    """Return the page. Reading the images that it shows may take that many ``seconds``."""
    name, model, summary, scores, library, drawn, probes = results
    mistakes = gallery.worst_mistakes(model, scores[-1], library) if scores else []
    cells = gallery.cells_of(scores[-1]) if scores else {}
    clusters = [
        (one, [scores[-1].entries[row] for row in one.rows[:_IN_A_CLUSTER]])
        for one in (probes.clusters[:_CLUSTERS_SHOWN] if probes else [])
    ]
    wanted = [(entry, pictures.SMALL) for _, entries in clusters for entry in entries]
    wanted += gallery.in_order_of_worth(mistakes, list(cells.values()))
    script = files("tellapart.report").joinpath("templates/explorer.js").read_text(encoding="utf-8")
    return fill(
        "report.html",
        name=name,
        summary=summary,
        scores=scores,
        verdict=advice.verdict(summary),
        next_steps=list(advice.next_steps(summary)),
        flattery=advice.flattery(summary),
        rules=text.rules(model),
        mistakes=mistakes,
        cells=cells,
        most_in_matrix=gallery.MOST_IN_MATRIX,
        thumbnails=pictures.thumbnails(wanted, model.members[0].extractor.conversion, seconds),
        explorer=explorer_data(model, scores[0]) if scores else [],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        heat_maps=_heat_maps(model, scores[-1]) if scores and model.task == "normal-only" else [],
        charts=charts,
        probes=probes,
        clusters=clusters,
        spotlit=pictures.spotlit,
        pictures={kind: pictures.data_url(picture) for kind, picture in drawn.items()},
        dictionaries=_dictionaries(model),
        templates=[
            (name, pictures.data_url(Image.fromarray(picture)))
            for name, picture in model.templates()[:_TEMPLATES_SHOWN]
        ],
    )


def _heat_maps(model: Model, scored: Scored) -> list[tuple[Entry, Label | None, list[str]]]:
    """Return the most unusual images with their answers, each plain and with its heat."""
    shown, conversion = [], model.members[0].extractor.conversion
    for row in (-scored.outcomes.held_out.scores[:, 1]).argsort()[:_HEAT_MAPS]:
        if scored.entries[row].form.is_private:
            continue
        try:
            picture = conversion.picture(
                content_of(entry := scored.entries[row]), least_side=pictures.LARGE
            )
        except ImageError:
            continue
        [answer] = model.classify([entry.row.source])
        if answer.heat is not None:
            picture.thumbnail((pictures.LARGE,) * 2)
            both = picture, heat_map(picture, answer.heat)
            shown.append((entry, answer.label, [pictures.data_url(one, "jpeg") for one in both]))
    return shown


def _dictionaries(model: Model) -> list[tuple[int, str]]:
    """Return each coder's atom count, and a sheet of its first atoms if they can be drawn."""
    if not (steps := [step for step in model.members[0].extractor.steps if hasattr(step, "coder")]):
        return []
    from tellapart.coding.pictures import tiles_of
    from tellapart.coding.step import CodedStep

    drawn = [(step, tiles_of(step, _ATOMS_SHOWN)) for step in steps if isinstance(step, CodedStep)]
    return [
        (step.coder.atoms, pictures.data_url(sheet(tiles)))
        for step, tiles in drawn
        if tiles is not None
    ]
