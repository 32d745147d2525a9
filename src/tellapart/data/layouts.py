"""Reading any form of ``DATA``."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset
from tellapart.data.folders import read_folders
from tellapart.data.npz import read_npz
from tellapart.data.table import read_table


def read_dataset(
    path: str | os.PathLike[str],
    *,
    groups: str | None = None,
    classes: Collection[str] = (),
    by: Sequence[str] = (),
    multi_label: bool = False,
    loose: str | None = None,
) -> Dataset:
    """Find the labelled images of a data set, without decoding them.

    Parameters
    ----------
    path : path
        A folder per class; ``train``, ``val`` and ``test`` folders of those; a CSV file with a path
        and a label column; or an ``.npz`` of ``images`` and ``labels``.
    groups : str, optional
        A regular expression on each path below the data set. Its first capture group names the
        patient, video or part.
    classes : collection of str, optional
        The classes of a trained model, for labels to be matched with.
    by : sequence of str, optional
        Further columns of a table, such as a site or a camera, for each row to keep.
    multi_label : bool, default=False
        Let an image of a table have any number of labels, even if no cell holds a ``|``.
    loose : str, optional
        The label for training images that lie in no class folders.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if by and (path.is_dir() or suffix == ".npz"):
        raise TellapartError(
            f"Scores by {by[0]} need a CSV file with that column, which {path} is not."
        )
    if path.is_dir():
        dataset = read_folders(path, classes, loose)
    elif not path.exists():
        raise TellapartError(f"There is no file or folder {path}.")
    elif suffix in (".csv", ".tsv", ".txt"):
        dataset = read_table(path, by, multi_label=multi_label)
    elif suffix == ".npz":
        dataset = read_npz(path, multi_label=multi_label)
    else:
        raise TellapartError(
            f"{path} is not a folder, a CSV file or an .npz file. Unpack an archive first, and "
            "save a workbook as 'CSV UTF-8'."
        )
    if multi_label and not dataset.multi_label:
        raise TellapartError(f"Several labels per image need a CSV or .npz file, not {path}.")
    dataset = dataset.spelled_like(classes or dataset.split("train").counts)
    return dataset if groups is None else dataset.grouped_by(groups)
