"""The model file: a zip of ``manifest.json``, NumPy arrays and ONNX graphs. See docs/model-file.md.

Nothing in it is unpickled, imported or extracted, and every part is checked before it is used.
"""

import io
import json
import math
import os
from collections.abc import Collection
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args
from zipfile import ZipFile, ZipInfo, is_zipfile

import numpy as np

from tellapart._version import __version__
from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_choice, check_count, check_flag, check_floats
from tellapart.core.errors import ModelFileError
from tellapart.core.files import json_bytes
from tellapart.core.graph import Graph
from tellapart.core.parts import describe, restore
from tellapart.data.bands import BandGrid
from tellapart.data.conversion import Conversion
from tellapart.data.depth import Range
from tellapart.data.tiling import Tiling
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.each_label import EachLabel
from tellapart.features.extractor import Extractor
from tellapart.model.kinds import BESIDE_MEMBERS, HEADS, STEPS, THRESHOLDS, class_of, kind_of
from tellapart.model.model import Label, Member, Model, Task, heat_side, model_path

FORMAT = 4
_KIND = "tellapart model"
_MANIFEST = "manifest.json"
_MOST_EXPANSION = 20


def to_bytes(model: Model) -> bytes:
    parts: dict[str, bytes] = {}

    def add(name: str, content: bytes) -> str:
        parts[name] = content
        return name

    def keep(name: str, values: Array) -> None:
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(values), allow_pickle=False)
        add(name, buffer.getvalue())

    def plain(name: str, value: object) -> Any:
        return describe(value, name, kind_of, keep)

    manifest = {
        "kind": _KIND,
        "format": FORMAT,
        "written_by": __version__,
        "backbone": model.backbone,
        "method": model.method,
        "classes": model.classes,
        "task": model.task,
        "rest": model.rest,
        "members": [
            {
                "weight": member.weight,
                "conversion": asdict(member.extractor.conversion),
                "views": [
                    add(f"members/{index}/views{number}.onnx", graph.serialised)
                    for number, graph in enumerate(member.extractor.graphs)
                ],
                "steps": plain(f"members/{index}/steps", member.extractor.steps),
                "scale": plain(f"members/{index}/scale", member.scale),
                "head": plain(f"members/{index}", member.head),
            }
            for index, member in enumerate(model.members)
        ],
        "calibration": {
            "sharpness": model.calibration.sharpness,
            "offsets": plain("calibration/offsets", model.calibration.offsets),
            "priors": plain("calibration/priors", model.calibration.priors),
        },
    } | {name: plain(name, getattr(model, name)) for name in BESIDE_MEMBERS}
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in {_MANIFEST: json_bytes(manifest), **parts}.items():
            archive.writestr(ZipInfo(name), content)  # A bare ZipInfo has no date to differ by.
    return buffer.getvalue()


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, or the one in a run folder. It needs no network and no cache.

    Raises
    ------
    TellapartError
        If the file is missing, damaged, not a model, or from a newer release.
    """
    file = model_path(path)
    if not file.is_file():
        raise ModelFileError(f"There is no model file {file}. `tellapart train` writes one.")
    foreign = ModelFileError(f"{file} is not a tellapart model. `tellapart train` writes one.")
    with file.open("rb") as stream:
        if not is_zipfile(stream):
            stream.seek(0)
            if _MANIFEST.encode() not in stream.read(64):
                raise foreign
        try:
            with ZipFile(stream) as archive:
                if (
                    sum(part.file_size for part in archive.infolist())
                    > _MOST_EXPANSION * file.stat().st_size
                ):
                    raise ValueError("it unpacks to far more than a model does")
                manifest = (
                    json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
                )
                if not isinstance(manifest, dict) or manifest.get("kind") != _KIND:
                    raise foreign
                _check_format(manifest, file)
                return _read_model(archive, manifest)
        except ModelFileError:
            raise
        except (
            Exception
        ) as error:  # zipfile, JSON, NumPy, protobuf and ONNX Runtime all raise here.
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise ModelFileError(
                f"{file} is damaged or cut short ({cause}). Copy it again, or train again."
            ) from error


def _check_format(manifest: dict[str, Any], file: Path) -> None:
    if manifest["format"] > FORMAT:
        raise ModelFileError(
            f"{file} is in model format {manifest['format']}, from a newer tellapart; release "
            f"{__version__} reads up to format {FORMAT}. Upgrade tellapart."
        )


def _read_model(archive: ZipFile, manifest: dict[str, Any]) -> Model:
    classes = tuple(manifest["classes"])
    if len(set(classes)) < max(2, len(classes)) or not all(
        isinstance(name, Label) and name == name for name in classes
    ):
        raise ValueError("its classes are not two or more distinct names")
    if not manifest["members"]:
        raise ValueError("it has no members")

    def array(name: str, length: int = len(classes)) -> Floats:
        check_floats(name, values := _read_array(archive, name), length)
        return values

    members = []
    for member in manifest["members"]:
        extractor, head = (
            _read_extractor(archive, member),
            _read_part(archive, member["head"], HEADS),
        )
        head.check(len(classes), extractor.width)
        scale = array(member["scale"], extractor.width) if member.get("scale") else None
        members.append(Member(extractor, head, _finite(member["weight"]), scale))
    calibration = manifest["calibration"]
    check_choice("its task", task := manifest.get("task", "classes"), get_args(Task))
    if (rest := manifest.get("rest")) is not None:
        check_count("its class for the rest", rest, 0, len(classes) - 1)
    if task == "normal-only":
        heat_side(members[0].extractor)
    has_many = task == "multi-label"
    if "kind" not in (decision := manifest["decision"]):
        parts: dict[str, Any] = {"decision": Decision(array(decision["gains"]))}
    else:
        given = (name for name in BESIDE_MEMBERS if manifest[name] is not None)
        kinds = {"decision": THRESHOLDS} if has_many else {}
        parts = {
            name: _read_part(archive, manifest[name], kinds.get(name, [name])) for name in given
        }
    for name, part in parts.items():
        if name == "novelty":
            part.check(parts["sketch"].weights.shape[1])
        else:
            part.check(members[0].extractor.width if name == "sketch" else len(classes))
    return Model(
        classes,
        tuple(members),
        (EachLabel if has_many else Calibration)(
            _finite(calibration["sharpness"]),
            array(calibration["offsets"]),
            array(calibration["priors"]),
        ),
        backbone=manifest["backbone"],
        method=manifest.get("method"),
        task=task,
        rest=rest,
        **parts,
    )


def _read_array(archive: ZipFile, name: str) -> Array:
    values = np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
    return np.ascontiguousarray(values)


def _read_part(archive: ZipFile, data: dict[str, Any], kinds: Collection[str]) -> Any:
    if data["kind"] not in kinds:
        raise ValueError(f"the part {data['kind']!r} is unknown")
    return restore(data, class_of, partial(_read_array, archive))


def _read_extractor(archive: ZipFile, member: dict[str, Any]) -> Extractor:
    conversion = _read_conversion(member["conversion"])
    graphs = tuple(Graph(archive.read(name)) for name in member["views"])
    for graph in graphs:
        graph.check_is_plain_arithmetic()
        graph.check_reads_pixels(conversion.shape)
    steps = tuple(_read_part(archive, step, STEPS) for step in member.get("steps", ()))
    for step in steps:
        step.check()
        step.check_learned()
    return Extractor(conversion, graphs, steps=steps)


def _read_conversion(settings: dict[str, Any]) -> Conversion:
    size, bands = settings["size"], None if settings["bands"] is None else tuple(settings["bands"])
    check_flag("windowed", windowed := settings.get("windowed", False))
    if "ranges" in settings:
        ranges = tuple(map(_range, settings["ranges"]))
        return BandGrid(
            size, bands=bands, windowed=windowed, width=settings["width"], ranges=ranges
        )
    value_range = None if settings["value_range"] is None else _range(settings["value_range"])
    if "shrink" in settings:
        return Tiling(size, value_range, bands, windowed, shrink=settings["shrink"])
    return Conversion(size, value_range, bands, windowed)


def _range(ends: list[float]) -> Range:
    low, high = map(_finite, ends)
    return low, high


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return float(value)
