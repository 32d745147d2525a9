"""A run's ``state`` folder: its images, groups, folds and held-out scores."""

import hashlib
import io
import json
from pathlib import Path

import numpy as np

from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.search.ledger import Entry, Seen
from tellapart.search.training import Run

_FORMAT = 1
_IMAGES, _SCORES = "state/images.json", "state/held_out.npz"


def state_files(run: Run, model_file: bytes, pattern: str | None) -> dict[str, bytes]:
    """Return the content of each state file, by name. ``pattern`` is that of ``--groups``."""
    plan = run.training.plan
    images = {
        "format": _FORMAT,
        "model": _digest(model_file),
        "pattern": pattern,
        "training": [_record(entry) for entry in run.training.entries],
        "test": [_record(entry) for entry in (run.test.entries if run.test else [])],
        "test_uses": int(run.test is not None),
    }
    scores = io.BytesIO()
    np.savez(
        scores,
        groups=plan.groups,
        folds=plan.folds,
        judged=plan.judged,
        scores=run.blend.held_out.scores,
    )
    return {_IMAGES: json_bytes(images, indent=None), _SCORES: scores.getvalue()}


def read_seen(model_file: Path) -> Seen | None:
    """Return what the model was trained on, if the state of its own run lies beside it."""
    path = model_file.parent / _IMAGES
    if not path.is_file():
        return None
    try:
        state = json.loads(path.read_bytes())
        if state["model"] != _digest(model_file.read_bytes()):
            return None
        seen = Seen.of((image["fingerprint"], image["group"]) for image in state["training"])
        return seen._replace(pattern=state["pattern"])
    except (ValueError, KeyError, TypeError) as error:
        raise TellapartError(
            f"{path} is damaged ({error}). Train again, or delete it to score without ruling out "
            "training images."
        ) from None


def _record(entry: Entry) -> dict[str, str | None]:
    row = entry.row
    return {
        "path": row.name,
        "label": entry.label,
        "split": row.split,
        "group": row.group,
        "fingerprint": entry.fingerprint,
    }


def _digest(model_file: bytes) -> str:
    return hashlib.sha256(model_file).hexdigest()
