"""A lazy, indexable collection of images."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array
from tellapart.core.errors import TellapartError
from tellapart.data.source import Content, Source


class Images:
    """Paths, PIL images or arrays, decoded only when asked for.

    An integer index gives height × width × channels in the image's own depth. A slice, mask or list
    gives another `Images`, which is what scikit-learn's splitters and pipelines need.

    Parameters
    ----------
    sources : iterable of paths, PIL images or arrays
        Or one array whose first axis counts the images.
    names : iterable of str, optional
        What messages call each image. By default its path, or its position.

    Examples
    --------
    >>> images = Images(np.zeros((5, 8, 6), np.uint8))
    >>> len(images[1:3]), images[0].shape
    (2, (8, 6, 1))
    """

    def __init__(self, sources: Iterable[Source], names: Iterable[str] | None = None) -> None:
        self._sources = _listed(sources)
        self.names = list(names or map(_name, self._sources, range(len(self._sources))))

    @classmethod
    def of(cls, images: "Images | Iterable[Source]") -> "Images":
        return images if isinstance(images, Images) else cls(images)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self.content(int(key)).decode()
        return self.take(np.arange(len(self))[key])

    def __repr__(self) -> str:
        return f"<{len(self)} images>"

    def take(self, rows: Iterable[int]) -> "Images":
        rows = list(rows)
        return Images([self._sources[row] for row in rows], [self.names[row] for row in rows])

    def named(self) -> Iterator[tuple[Source, str]]:
        return zip(self._sources, self.names, strict=True)

    def content(self, row: int) -> Content:
        """Read one image into memory, without decoding it."""
        return Content.of(self._sources[row], self.names[row])


def name_each(images: Images | Iterable[Source]) -> Iterator[tuple[Source, str]]:
    """Pair images with their names, without gathering those that come from an iterator."""
    if isinstance(images, Iterator):
        return ((source, _name(source, position)) for position, source in enumerate(images))
    return Images.of(images).named()


def _name(source: Source, position: int) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"image {position}"


def _listed(sources: Any) -> list[Source]:
    if isinstance(sources, str | bytes | os.PathLike | Image.Image) or not isinstance(
        sources, Iterable
    ):
        raise TellapartError(
            f"Expected a list of images, not one {type(sources).__name__}. Put a single image in a "
            "list; for a folder of classes, use tellapart.read_dataset."
        )
    if hasattr(sources, "columns"):  # Iterating over a data frame would give its column names.
        sources = np.asarray(sources)
    if isinstance(sources, np.ndarray):
        if sources.dtype.kind in "OU" and sources.shape[1:] == (1,):
            return list(sources[:, 0])
        is_one_picture = sources.shape[2:] in ((1,), (3,), (4,)) and min(sources.shape[:2]) > 4
        if sources.dtype.kind not in "OU" and (sources.ndim not in (3, 4) or is_one_picture):
            raise TellapartError(
                f"An array of shape {sources.shape} is not a stack of images. It must be "
                "images x height x width, with or without channels; put a single image in a list."
            )
    return list(sources)
