"""The labelling page's server."""

import io
import threading
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.files import json_bytes
from tellapart.search.labelling import Sitting
from tellapart.search.probing import content_of
from tellapart.search.summary import plain
from tellapart.web.hosting import add_page

_SIDES = {False: 320, True: 1400}


class _Batch(BaseModel):
    labels: dict[str, str]
    find: str | None = None


class _Undo(BaseModel):
    mark: str


class _Class(BaseModel):
    name: str


def labelling_app(sitting: Sitting, title: str, *, blur: bool) -> FastAPI:
    """``blur`` is how a new tab starts."""
    app, busy = FastAPI(openapi_url=None), threading.Lock()
    add_page(app, "label")

    def state(find: str | None, **more: Any) -> Response:
        values = plain(sitting.grid(find)) | {"classes": sitting.classes} | more
        return Response(json_bytes(values, indent=None), media_type="application/json")

    @app.exception_handler(TellapartError)
    @app.exception_handler(OSError)
    def explain(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 507 if isinstance(error, OSError) else 422)

    @app.get("/settings")
    def settings() -> Response:
        values = {
            "title": title,
            "file": sitting.file.path.name,
            "find": sitting.sought,
            "blur": blur,
        }
        return Response(json_bytes(values), media_type="application/json")

    @app.get("/grid")
    def grid(find: str | None = None) -> Response:
        with busy:
            return state(find)

    @app.post("/confirm")
    def confirm(batch: _Batch) -> Response:
        with busy:
            mark, refused = sitting.confirm(batch.labels)
            return state(batch.find, mark=mark, refused=refused)

    @app.post("/undo")
    def undo(asked: _Undo) -> Response:
        with busy:
            if not (taken := sitting.undo(asked.mark)):
                return state(None)
            return state(None, tiles=[plain(tile) | {"label": label} for tile, label in taken])

    @app.post("/classes")
    def add_class(asked: _Class) -> dict[str, Any]:
        with busy:
            return {"name": sitting.add_class(asked.name), "classes": sitting.classes}

    @app.get("/images/{image}")
    def picture(image: str, large: bool = False) -> Response:
        """Images go by their hash, so no request can name a path; and as pixels, never as files."""
        if (entry := sitting.entry(image)) is None:
            raise HTTPException(404, "There is no such image in the folder.")
        try:
            shown = sitting.conversion.picture(content_of(entry), least_side=_SIDES[large] * 3 // 4)
        except ImageError as error:
            raise HTTPException(404, error.reason) from None
        shown.thumbnail((_SIDES[large],) * 2)
        shown.save(file := io.BytesIO(), "jpeg", quality=90)
        return Response(file.getvalue(), media_type="image/jpeg")

    return app
