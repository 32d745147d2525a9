"""The prediction server's OpenAPI description."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tellapart.model.model import Label, Task


class Answer(BaseModel):
    name: str = Field(description="The file's name as it was sent.")
    label: Label | None = Field(description="The decision; null where the model gives none.")
    confidence: float | None
    probabilities: dict[str, float] | None
    unfamiliar: bool | None = Field(description="Unlike the training images; null if unknown.")
    error: str | None = Field(description="Why the image cannot be read.")
    labels: list[Label] | None = Field(None, description="All that apply, or a conformal set.")


class Answers(BaseModel):
    predictions: list[Answer]


class Refusal(BaseModel):
    detail: str
    predictions: list[Answer] | None = None


class About(BaseModel):
    classes: list[Label]
    task: Task
    limits: dict[str, int]


class Health(BaseModel):
    status: Literal["ok"]


def _refusals(causes: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": cause} for status, cause in causes.items()}


REFUSED = _refusals(
    {401: "The token is missing or wrong.", 403: "It came from another site's page."}
)
METRICS: dict[str, Any] = {"responses": REFUSED | {200: {"content": {"text/plain": {}}}}}
_FILE = {"type": "string", "format": "binary"}
_FORM = {
    "type": "object",
    "required": ["images"],
    "properties": {"images": {"type": "array", "items": _FILE, "minItems": 1}},
}
PREDICT: dict[str, Any] = {
    "response_model": Answers,
    "responses": REFUSED
    | _refusals(
        {
            400: "The form is malformed, or has more files than the queue has places.",
            408: "The body came too slowly.",
            413: "The body is too large.",
            422: "An image is unreadable or has too many pixels. The others have their answers.",
            503: "The queue is full.",
        }
    ),
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {
                "multipart/form-data": {"schema": _FORM},
                "application/octet-stream": {"schema": _FILE},
            },
        }
    },
}
