"""Reading an ``.npz`` archive of images and labels."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from tellapart.core.arrays import Array
from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset, Row, Skipped
from tellapart.data.names import composed, some, split_role


def read_npz(path: Path, *, multi_label: bool = False) -> Dataset:
    """Read the arrays ``images`` and ``labels``, and ``split`` and ``group`` if they are there."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            names = list(archive)
            wanted = [name for name in ("images", "labels", "split", "group") if name in names]
            arrays = {name: np.asarray(archive[name]) for name in wanted}
    except (ValueError, BadZipFile, EOFError, ZlibError, MemoryError) as error:
        raise TellapartError(
            f"Cannot read {path}: {error}. Save plain arrays of numbers or strings with "
            "numpy.savez(file, images=..., labels=...)."
        ) from None
    if not {"images", "labels"} <= arrays.keys():
        raise TellapartError(
            f"{path} must hold arrays named 'images' and 'labels'; it has {some(names) or 'none'}."
        )
    images = arrays.pop("images")
    if images.ndim not in (3, 4) or len(images) == 0:
        raise TellapartError(
            f"'images' in {path} has the shape {images.shape}. It must be images x height x width, "
            "with or without channels."
        )
    columns = {name: _texts(array, name, len(images), path) for name, array in arrays.items()}
    rows, skipped = [], []
    multi_label |= any("|" in cell for cell in columns["labels"])
    for index, image in enumerate(images):
        cells = {name: column[index] for name, column in columns.items()}
        split = split_role(cells.get("split", "train"))
        if split is None:
            raise TellapartError(
                f"'split' in {path} has {cells['split']!r}; use train, val or test."
            )
        name = f"{path.name}[{index}]"
        if cells["labels"] or multi_label:
            labels = tuple(filter(None, cells["labels"].split("|")))
            rows.append(Row(image, name, labels, split, cells.get("group") or None))
        else:
            skipped.append(Skipped(name, "it has no label"))
    return Dataset(rows, skipped, multi_label=multi_label)


def _texts(array: Array, name: str, count: int, path: Path) -> list[str]:
    is_table = array.ndim == 2 and array.shape[1] > 1 and len(array) == count
    if name == "labels" and is_table and np.isin(array, (0, 1)).all():
        return ["|".join(map(str, np.flatnonzero(row))) for row in array]
    if array.shape not in ((count,), (count, 1)):
        raise TellapartError(
            f"'{name}' in {path} has the shape {array.shape}; it needs one entry for each of the "
            f"{count} images."
        )
    return [_text(value) for value in array.ravel().tolist()]


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return composed(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
