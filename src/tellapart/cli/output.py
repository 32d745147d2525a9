"""The folder that a job writes its results to."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tellapart.core.errors import TellapartError
from tellapart.core.files import write_atomically
from tellapart.data.filing import check_is_outside
from tellapart.data.names import split_role
from tellapart.model.model import MODEL_NAME

REPORT_NAME, SUMMARY_NAME = "report.html", "summary.json"


@dataclass(frozen=True)
class Output:
    folder: Path
    overwrite: bool

    def check_is_free(self) -> None:
        for name in (MODEL_NAME, REPORT_NAME, SUMMARY_NAME):
            if not self.overwrite and (self.folder / name).exists():
                raise TellapartError(
                    f"{self.folder} already holds results ({name}). Choose another folder with -o, "
                    "or add --overwrite to replace them."
                )

    def write(self, files: Mapping[str, bytes]) -> None:
        self.check_is_free()  # Another run may have finished into this folder meanwhile.
        paths = {self.folder / name: content for name, content in files.items()}
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(paths)


@contextmanager
def claim_output(
    chosen: Path | None, data: Path | None, *, overwrite: bool, name: str = ""
) -> Iterator[Output]:
    """Yield a folder that is known to be writable before the work starts.

    Without a choice it is a new one `beside` the data, with that ``name`` or one after the data's.
    """
    if chosen is None:
        source = (data or Path()).resolve()
        name = name or f"{source.name if source.is_dir() else source.stem}-run"
        base = beside(data, name) if data else Path(name)
        output, is_new = Output(base if overwrite else _new_folder(base), overwrite), not overwrite
    elif os.path.lexists(chosen) and not chosen.is_dir():
        raise TellapartError(f"{chosen} is a file. Give -o the name of a folder.")
    else:
        output, is_new = Output(chosen, overwrite), not chosen.exists()
    output.check_is_free()
    check_is_outside(output.folder, [str(data)] if data else [])
    output.folder.mkdir(parents=True, exist_ok=True)
    try:
        tempfile.TemporaryFile(dir=output.folder).close()
        yield output
    finally:
        if is_new:
            with suppress(OSError):
                output.folder.rmdir()  # Succeeds only if the job wrote nothing.


def beside(data: Path, name: str) -> Path:
    """Return a path in the working folder or, if that is the data itself, next to it."""
    return (
        data.resolve().parent if Path.cwd().resolve().is_relative_to(data.resolve()) else Path()
    ) / name


def check_is_no_run(folder: Path | None) -> None:
    if folder and (folder / MODEL_NAME).exists():
        raise TellapartError(f"{folder} is a run, with a report of its own. Choose another folder.")


def title_of(data: Path) -> str:
    path = data.resolve()
    return f"{path.parent.name}/{path.name}" if split_role(path.stem) else path.name


def _new_folder(base: Path) -> Path:
    for number in count(1):
        folder = base.with_name(f"{base.name}-{number}") if number > 1 else base
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder
