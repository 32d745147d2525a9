"""A run's ``state`` folder: its images, groups, folds and held-out scores."""

import hashlib
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from tellapart.audit.roll import Roll
from tellapart.core.arrays import Array
from tellapart.core.errors import TellapartError
from tellapart.core.files import json_bytes
from tellapart.data.dataset import Row
from tellapart.data.supplies import Supply
from tellapart.data.survey import Form
from tellapart.evaluation.held_out import HeldOut
from tellapart.model.model import Model
from tellapart.search.familiar import Library
from tellapart.search.leaks import Seen
from tellapart.search.ledger import Entry
from tellapart.search.multi_label import LabelsRun, Tagged
from tellapart.search.options import Options
from tellapart.search.scored import Outcomes
from tellapart.search.scoring import flattering_from
from tellapart.search.training import Run

_FORMAT = 2
_IMAGES, _ARRAYS = "state/images.json", "state/held_out.npz"
_SCORED = ("estimate", "test")
_OPTIONS_KEPT = (
    "backbone",
    "size",
    "bands",
    "budget",
    "seed",
    "metric",
    "positive",
    "folds",
    "normal",
    "fast",
    "exportable",
)
_UNKNOWN_FORM = (1, 1, "", False)


def state_files(
    run: Run | LabelsRun, model_file: bytes, supplies: Sequence[Supply]
) -> dict[str, bytes]:
    """Return the content of each state file, by name."""
    entries = run.training.entries if isinstance(run, Run) else run.estimate.entries
    notes: dict[str, Any] = {
        "format": _FORMAT,
        "model": _digest(model_file),
        **asked_for(run.options, supplies),
        "training": [_record(entry) for entry in entries],
        "test": [_record(entry) for entry in (run.test.entries if run.test else [])],
        "tuning": [],
        "scored": {},
    }
    arrays: dict[str, Any] = {"thumbnails": Roll(entries).thumbnails}
    if isinstance(run, LabelsRun):
        notes["flattering"] = flattering_from(run.estimate.measures.accuracy)
        arrays |= {"scores": run.estimate.scores} | (
            {"test_scores": run.test.scores} if run.test else {}
        )
        return State(Path(), notes, arrays).files()
    plan, notes["flattering"] = run.training.plan, run.flattering
    notes["was_searched"] = run.outlook is not None
    notes["interrupted"] = bool(run.outlook and run.outlook.interrupted)
    arrays |= {
        "groups": plan.groups,
        "folds": plan.folds,
        "judged": plan.judged,
        "scores": run.blend.held_out.scores,
        "corrected": run.blend.corrected,
    } | {f"picture_{name}": np.asarray(picture) for name, picture in run.pictures.items()}
    if run.familiar:
        arrays |= {"library": run.familiar.rows, "sketches": run.familiar.sketches}
    for name, scored in zip(_SCORED, (run.estimate, run.test), strict=True):
        if scored:
            one = scored.outcomes
            notes["scored"][name] = [one.held_out.origin, one.names, one.optimism, one.with_leaks]
    if run.test:
        test = run.test.outcomes
        arrays |= {"test_scores": test.held_out.scores, "test_groups": test.held_out.groups}
        arrays |= {} if test.sketches is None else {"test_sketches": test.sketches}
    return State(Path(), notes, arrays).files()


def asked_for(options: Options, supplies: Sequence[Supply]) -> dict[str, Any]:
    return {
        "data": supplies[0].path,
        "pattern": supplies[0].pattern,
        "supplies": [supply._asdict() for supply in supplies],
        "options": {name: getattr(options, name) for name in _OPTIONS_KEPT},
        "finds_groups": options.find_groups,
        "combine": options.combine,
    }


@dataclass(frozen=True)
class State:
    """The state of the run that made a model."""

    folder: Path
    notes: dict[str, Any]
    arrays: dict[str, Array]

    @classmethod
    def beside(cls, model_file: Path) -> "State | None":
        """Return the state that lies beside a model, if it is that model's own."""
        folder = model_file.parent
        if not (folder / _IMAGES).is_file():
            return None
        with _blaming(folder):
            notes = json.loads((folder / _IMAGES).read_bytes())
            if notes["model"] != _digest(model_file.read_bytes()):
                return None
            if notes["format"] < _FORMAT:
                return cls(folder, notes, {})
            with (folder / _ARRAYS).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
                return cls(folder, notes, dict(archive))

    @property
    def is_complete(self) -> bool:
        """Whether a report can be made from it. Runs from before 0.3 kept too little."""
        return bool(self.arrays)

    @property
    def seen(self) -> Seen:
        with _blaming(self.folder):
            notes = self.notes
            subjects = self._entries("training", {}) + self._entries("tuning", {})
            return Seen(
                subjects,
                notes["pattern"],
                notes.get("finds_groups", True),
                notes.get("flattering", 1),
            )

    @property
    def data(self) -> Path:
        return Path(self.notes["data"])

    def supplies(self, data: Path | None = None) -> list[Supply]:
        """Return where the run's images came from. ``data`` is where the first have moved to."""
        with _blaming(self.folder):
            first = {"path": self.notes["data"], "pattern": self.notes["pattern"]}
            supplies = [Supply(**one) for one in self.notes.get("supplies", [first])]
        return (
            [supplies[0]._replace(path=str(data.absolute())), *supplies[1:]] if data else supplies
        )

    def rows(self, data: Path | None = None) -> dict[str, Row]:
        """Return the run's images by name: from ``data``, or else from where they were."""
        rows: dict[str, Row] = {}
        for number, supply in enumerate(self.supplies(data)):
            try:
                rows |= {row.name: row for row in supply._replace(pattern=None, by=()).read().rows}
            except (TellapartError, OSError):
                if data and not number:
                    raise
        return rows

    def tagged(self, model: Model, rows: dict[str, Row]) -> tuple[Tagged, Tagged | None]:
        """Return the estimate and the test of a run with several labels per image."""
        with _blaming(self.folder):
            training, test = self._entries("training", rows), self._entries("test", rows)
            return (
                Tagged.of(model, "out-of-fold", training, self.arrays["scores"]),
                Tagged.of(model, "test", test, self.arrays["test_scores"]) if test else None,
            )

    @property
    def pictures(self) -> dict[str, Image.Image]:
        kinds = {name.removeprefix("picture_"): name for name in self.arrays if "picture_" in name}
        return {kind: Image.fromarray(self.arrays[name]) for kind, name in kinds.items()}

    def restored(self, rows: dict[str, Row]) -> tuple[list[Outcomes | None], Library | None]:
        """Return the estimate's and the test's outcomes, and the library.

        ``rows`` says where the images are now, by name.
        """
        with _blaming(self.folder):
            arrays, training = self.arrays, self._entries("training", rows)
            found: list[Outcomes | None] = [None, None]
            for name, (origin, names, optimism, with_leaks) in self.notes["scored"].items():
                if name == "test":
                    entries, scores = self._entries("test", rows), arrays["test_scores"]
                    corrected, sketches = None, arrays.get("test_sketches")
                    groups = arrays["test_groups"]
                else:
                    entries = [training[row] for row in np.flatnonzero(arrays["judged"])]
                    scores, corrected, sketches = arrays["scores"], arrays["corrected"], None
                    groups = arrays["groups"][arrays["judged"]]
                numbers = {name: number for number, name in enumerate(names)}
                truth = np.array([numbers[entry.label] for entry in entries])
                held_out = HeldOut(origin, scores, truth, groups)
                found[_SCORED.index(name)] = Outcomes(
                    entries, held_out, names, corrected, optimism, sketches, with_leaks
                )
            if test := found[1]:
                used = {image["fingerprint"] for image in self.notes["tuning"]}
                new = np.flatnonzero([entry.fingerprint not in used for entry in test.entries])
                found[1] = test.part(new) if len(new) else None
            if "library" not in arrays:
                return found, None
            return found, Library([training[row] for row in arrays["library"]], arrays["sketches"])

    def changed(self, model_file: bytes, tuning: Sequence[Entry]) -> "State":
        """Return the state for a changed model, which has now seen ``tuning`` too."""
        records = [*self.notes.get("tuning", []), *map(_record, tuning)]
        notes, arrays = self.notes | {"model": _digest(model_file), "tuning": records}, self.arrays
        if tuning and self.is_complete:
            arrays = arrays | {
                "thumbnails": np.vstack([arrays["thumbnails"], Roll(tuning).thumbnails])
            }
        return State(self.folder, notes, arrays)

    def files(self) -> dict[str, bytes]:
        files = {_IMAGES: json_bytes(self.notes, indent=None)}
        if self.is_complete:
            np.savez(buffer := io.BytesIO(), **self.arrays)  # type: ignore[arg-type]
            files[_ARRAYS] = buffer.getvalue()
        return files

    def _entries(self, kind: str, rows: dict[str, Row]) -> list[Entry]:
        first, entries = len(self.notes["training"]) * (kind == "tuning"), []
        thumbnails = self.arrays.get("thumbnails") if kind != "test" else None
        for position, image in enumerate(self.notes.get(kind, [])):
            name, label = image["path"], image["label"]
            columns = tuple(map(tuple, image.get("columns", ())))
            source = rows[name].source if name in rows else ""
            labels = tuple(image.get("labels", (label,)))
            row = Row(source, name, labels, image["split"], image["group"], columns)
            thumbnail = b"" if thumbnails is None else thumbnails[first + position].tobytes()
            form, unit = Form(*image.get("form", _UNKNOWN_FORM)), image.get("unit", position)
            entries.append(
                Entry(row, label, image["fingerprint"], None, form, thumbnail, unit=unit)
            )
        return entries


@contextmanager
def _blaming(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, BadZipFile, FileNotFoundError) as error:
        raise TellapartError(
            f"{folder / 'state'} is damaged ({error}). Train again, or delete it to score without "
            "ruling out training images."
        ) from None


def _record(entry: Entry) -> dict[str, Any]:
    return {
        "path": entry.name,
        "label": entry.label,
        "split": entry.row.split,
        "group": entry.group,
        "unit": entry.unit,
        "fingerprint": entry.fingerprint,
        "form": entry.form,
        "columns": entry.row.columns,
    } | ({} if len(entry.row.labels) == 1 else {"labels": entry.row.labels})


def _digest(model_file: bytes) -> str:
    return hashlib.sha256(model_file).hexdigest()
