"""The report: one HTML file with no script and no outside request."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from tellapart.classifiers.templates import sheet
from tellapart.core.errors import ImageError
from tellapart.core.threads import parallel_map
from tellapart.data.conversion import Conversion
from tellapart.data.names import counted
from tellapart.data.source import Content
from tellapart.evaluation.measures import Mistake
from tellapart.model.model import Model
from tellapart.report import text
from tellapart.report.curves import charts
from tellapart.search.scoring import Scored
from tellapart.search.summary import Summary

_MISTAKES_SHOWN = 24
_TEMPLATES_SHOWN, _ATOMS_SHOWN = 50, 144
_THUMBNAIL_SIDE = 240


def render(
    name: str,
    model: Model,
    summary: Summary,
    scores: Sequence[Scored],
    pictures: dict[str, Image.Image],
) -> bytes:
    """Return the page. It shows each of ``scores`` at the top, and the last one in detail."""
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
    conversion = model.members[0].extractor.conversion
    page = environment.get_template("report.html").render(
        name=name,
        summary=summary,
        scores=[scored.measures for scored in scores],
        mistakes=_illustrated(scores[-1], conversion) if scores else [],
        charts=charts(summary.get("curve", [])),
        pictures={kind: _png(picture) for kind, picture in pictures.items()},
        dictionaries=_dictionaries(model),
        templates=[
            (name, _png(Image.fromarray(picture)))
            for name, picture in model.templates()[:_TEMPLATES_SHOWN]
        ],
    )
    return page.encode(errors="backslashreplace")


def _dictionaries(model: Model) -> list[tuple[int, str]]:
    """Return each coder's atom count, and a sheet of its first atoms if they can be drawn."""
    if not (steps := [step for step in model.members[0].extractor.steps if hasattr(step, "coder")]):
        return []
    from tellapart.coding.pictures import tiles_of
    from tellapart.coding.step import CodedStep

    drawn = [(step, tiles_of(step, _ATOMS_SHOWN)) for step in steps if isinstance(step, CodedStep)]
    return [(step.coder.atoms, _png(sheet(tiles))) for step, tiles in drawn if tiles is not None]


def _png(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def _illustrated(scored: Scored, conversion: Conversion) -> list[dict[str, Any]]:
    def illustrate(mistake: Mistake) -> dict[str, Any]:
        row = scored.entries[mistake.row].row
        jpeg = io.BytesIO()
        try:
            picture = conversion.picture(
                Content.of(row.source, row.name), least_side=_THUMBNAIL_SIDE
            )
            picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
            picture.save(jpeg, "JPEG", quality=88)
        except ImageError:
            pass  # The file went away during the run; the mistake is still listed.
        return mistake._asdict() | {
            "path": row.name,
            "jpeg": base64.b64encode(jpeg.getvalue()).decode(),
        }

    return list(parallel_map(illustrate, scored.measures.mistakes[:_MISTAKES_SHOWN]))
