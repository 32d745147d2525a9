"""One image as the user gave it: a path, a file's bytes, a PIL image or an array."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array
from tellapart.core.errors import ImageError
from tellapart.data import decode
from tellapart.data.formats import MAX_BYTES, REFUSALS, UnreadableError

Source = str | os.PathLike[str] | bytes | Image.Image | Array


@dataclass(frozen=True)
class Content:
    """A file's bytes or an array, held in memory so that its hash and its pixels agree."""

    name: str
    data: bytes | Array

    @classmethod
    def of(cls, source: Source, name: str) -> "Content":
        with blame(name):
            if isinstance(source, str | os.PathLike):
                return cls(name, _read(Path(source)))
            if isinstance(source, Image.Image):
                # Its own bytes would leave out its palette, profile and orientation.
                return cls(name, decode.decode_picture(source))
            return cls(name, source if isinstance(source, bytes) else np.asarray(source))

    def fingerprint(self) -> str:
        """Return a hash of the content, whatever its name."""
        if isinstance(self.data, bytes):
            return hashlib.sha256(self.data).hexdigest()[:32]
        described = f"{self.data.dtype.str}{self.data.shape}".encode()
        return hashlib.sha256(described + self.data.tobytes()).hexdigest()[:32]

    def probe(self) -> tuple[bool, bool]:
        """Cheaply say whether the image may exceed 8 bits, and whether it has further frames."""
        if isinstance(self.data, bytes):
            with blame(self.name):
                return decode.probe(self.data)
        return self.decode().dtype != np.uint8, False

    def decode(
        self, *, least_side: int = 0, as_bands: bool = False, windowed: bool = True
    ) -> Array:
        """Return height × width × channels in the image's own depth; see `decode_bytes`."""
        with blame(self.name):
            if isinstance(self.data, bytes):
                return decode.decode_bytes(
                    self.data, least_side=least_side, as_bands=as_bands, windowed=windowed
                )
            return decode.decode_array(self.data, last_is_alpha=False if as_bands else None)


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an `ImageError` that names the image."""
    try:
        yield
    except UnreadableError as error:
        raise ImageError(name, str(error)) from None
    except FileNotFoundError:
        raise ImageError(name, "there is no such file") from None
    except MemoryError:
        raise ImageError(name, "there is not enough memory to decode it") from None
    except Exception as error:  # Decoders report damage with many types of exception.
        reason = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise ImageError(name, reason) from error


def _read(path: Path) -> bytes:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise UnreadableError("it is a folder, which was not or could not be listed")
    if not stat.S_ISREG(status.st_mode):
        raise UnreadableError("it is not a regular file")
    if why := REFUSALS.get(path.suffix.lower()):
        raise UnreadableError(f"it is {why}")
    if status.st_size > MAX_BYTES:
        raise UnreadableError(f"it is larger than the limit of {MAX_BYTES / 1e9:g} GB")
    return path.read_bytes()
