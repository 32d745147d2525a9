"""The files from which an interrupted training goes on."""

import io
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tellapart._version import __version__
from tellapart.core.cache import cache_key, read_entry, write_entry
from tellapart.core.progress import Progress

_KEPT_SECONDS = 14 * 24 * 3600
_PREFIX = "training-"


@dataclass
class Checkpoints:
    """One training's own folder. Without a folder, nothing is kept."""

    folder: Path | None
    progress: Progress

    @classmethod
    def within(cls, parent: Path, progress: Progress, *identity: object) -> "Checkpoints":
        """``identity`` names the data and the settings, so that no other training is taken up."""
        key = cache_key(*identity, __version__, torch.__version__)
        return cls(parent / f"{_PREFIX}{key}", progress)

    def read(self, name: str) -> Any:
        """Return what was written, or None if it is absent or damaged."""
        stored = self.folder and read_entry(self.folder / name)
        return torch.load(io.BytesIO(stored), "cpu", weights_only=True) if stored else None

    def write(self, name: str, state: Any) -> None:
        if self.folder:
            torch.save(state, buffer := io.BytesIO())
            try:
                write_entry(self.folder / name, buffer.getvalue())
            except OSError as error:
                self.progress.note(f"Going on without checkpoints in {self.folder}: {error}")
                self.folder = None

    def clear(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


def clear_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(folder)
