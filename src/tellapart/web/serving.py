"""The prediction server."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from tellapart._version import __version__
from tellapart.core.files import json_bytes
from tellapart.core.threads import in_pool
from tellapart.data.formats import pixel_limit
from tellapart.model.model import Model, Prediction
from tellapart.report.predictions import as_json
from tellapart.web import schemas
from tellapart.web.hosting import add_page
from tellapart.web.uploads import read_uploads


class Limits(NamedTuple):
    """``queue`` counts the images that are being sent, are waiting or are being read."""

    body_bytes: int
    pixels: int
    queue: int


class _Queue:
    """Only the event loop's thread counts here, so no lock is needed."""

    def __init__(self, room: int) -> None:
        self._room, self.length = room, 0

    @contextmanager
    def places(self, count: int) -> Iterator[None]:
        if self.length + count > self._room:
            raise HTTPException(503, "The queue is full. Try again soon.", {"retry-after": "1"})
        self.length += count
        try:
            yield
        finally:
            self.length -= count


class _Metrics:
    def __init__(self, queue: _Queue) -> None:
        self.registry = registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "tellapart", "registry": registry}
        self.requests = Counter("requests", "Prediction requests.", ["status"], **own)
        self.seconds = Histogram("request_seconds", "Time to answer a prediction request.", **own)
        self.answers = Counter("answers", "Labels given; empty for none.", ["label"], **own)
        self.unfamiliar = Counter("unfamiliar", "Images flagged as unfamiliar.", **own)
        Gauge("queue", "Images accepted and not yet answered.", **own).set_function(
            lambda: queue.length
        )
        ProcessCollector(registry=registry)

    @contextmanager
    def request(self) -> Iterator[None]:
        start, status = time.perf_counter(), 500
        try:
            yield
            status = 200
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            self.requests.labels(status).inc()
            self.seconds.observe(time.perf_counter() - start)

    def count(self, answer: Prediction, *, has_many: bool) -> None:
        for label in (answer.labels if has_many else None) or [answer.label]:
            self.answers.labels("" if label is None else _text(str(label))).inc()
        self.unfamiliar.inc(bool(answer.unfamiliar))


class _UnreadableError(HTTPException):
    """Some images are unreadable. The answers for the others go with the refusal."""

    def __init__(self, detail: str, predictions: list[dict[str, Any]]) -> None:
        super().__init__(422, detail)
        self.predictions = predictions


def serving_app(model: Model, limits: Limits, token: str | None = None) -> FastAPI:
    app = FastAPI(title="tellapart", version=__version__, docs_url=None, redoc_url=None)
    add_page(app, "serve")
    metrics = _Metrics(queue := _Queue(limits.queue))
    bearer = HTTPBearer(auto_error=False)

    async def authorise(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)],
    ) -> None:
        if not (
            given and token and secrets.compare_digest(given.credentials.encode(), token.encode())
        ):
            raise HTTPException(
                401,
                "Send the token as 'Authorization: Bearer TOKEN'.",
                {"www-authenticate": "Bearer"},
            )

    guards = [Depends(authorise)] if token else []

    def classify(name: str, content: bytes) -> Prediction:
        before = pixel_limit.set(limits.pixels)
        try:
            return next(model.classify([content]))._replace(name=name)
        finally:
            pixel_limit.reset(before)

    @app.exception_handler(_UnreadableError)
    async def with_answers(_: Request, error: _UnreadableError) -> Response:
        return _json({"detail": error.detail, "predictions": error.predictions}, 422)

    @app.post("/predict", dependencies=guards, **schemas.PREDICT)
    async def predict(request: Request) -> Response:
        """Classify the files of a form, or the one image that is the body."""
        with metrics.request(), queue.places(1):
            uploads = await read_uploads(request, limits.body_bytes, limits.queue)
            with queue.places(len(uploads) - 1):
                answers = await asyncio.gather(
                    *(asyncio.wrap_future(in_pool(classify, *upload)) for upload in uploads)
                )
            for answer in answers:
                if answer.error is None:
                    metrics.count(answer, has_many=model.task == "multi-label")
            rows = [{"name": answer.name} | as_json(answer, model) for answer in answers]
            if broken := [answer for answer in answers if answer.error]:
                raise _UnreadableError(f"Cannot read {broken[0].name}: {broken[0].error}.", rows)
            return _json({"predictions": rows})

    @app.get("/model", dependencies=guards, response_model=schemas.About, responses=schemas.REFUSED)
    async def about() -> Response:
        """What the model answers, and the server's limits."""
        return _json({"classes": model.classes, "task": model.task, "limits": limits._asdict()})

    @app.get("/health")
    async def health() -> schemas.Health:
        """The model is loaded, and the server answers."""
        return schemas.Health(status="ok")

    @app.get("/metrics", dependencies=guards, **schemas.METRICS)
    async def prometheus() -> Response:
        """Counts and times, in Prometheus's text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


def _json(value: object, status: int = 200) -> Response:
    return Response(json_bytes(value, indent=None), status, media_type="application/json")


def _text(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
