"""The images in a request, within limits of size and time."""

import asyncio

from fastapi import HTTPException, Request
from starlette.exceptions import HTTPException as FormError
from starlette.requests import ClientDisconnect
from starlette.types import Message

_SECONDS_TO_SEND = 60


async def read_uploads(
    request: Request, most_bytes: int, most_files: int
) -> list[tuple[str, bytes]]:
    """Return each image's name and bytes. A name is only ever handed back."""
    received = 0

    def check(length: int) -> None:
        if length > most_bytes:
            raise HTTPException(413, f"The body is above the limit of {most_bytes / 1e6:g} MB.")

    async def counting() -> Message:
        nonlocal received
        message = await request.receive()
        check(received := received + len(message.get("body", b"")))
        return message

    check(int(request.headers.get("content-length", 0)))
    limited = Request(request.scope, counting)
    try:
        async with asyncio.timeout(_SECONDS_TO_SEND):
            if (
                not request.headers.get("content-type", "")
                .lower()
                .startswith("multipart/form-data")
            ):
                return [("image", await limited.body())]
            async with limited.form(max_files=most_files) as form:
                parts = [part for _, part in form.multi_items()]
                files = [part for part in parts if not isinstance(part, str)]
                uploads = [(file.filename or "image", await file.read()) for file in files]
    except HTTPException:
        raise
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {_SECONDS_TO_SEND} s.") from None
    except (ClientDisconnect, FormError, ValueError) as error:
        cause = getattr(error, "detail", None) or str(error) or "it was cut short"
        raise HTTPException(400, f"The form cannot be read: {cause}") from None
    if not uploads:
        raise HTTPException(
            422, "The form holds no file. Upload images; no address or path is opened."
        )
    return uploads
