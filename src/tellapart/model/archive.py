"""The model file: a zip of ``manifest.json``, NumPy arrays and ONNX graphs. See docs/model-file.md.

Nothing in it is unpickled, imported or extracted, and every part is checked before it is used.
"""

import io
import json
import math
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo, is_zipfile

import numpy as np

from tellapart._version import __version__
from tellapart.classifiers.head import LinearHead
from tellapart.core.arrays import Floats
from tellapart.core.errors import ModelFileError
from tellapart.core.files import json_bytes
from tellapart.core.graph import Graph
from tellapart.data.conversion import Conversion
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.features.extractor import Extractor
from tellapart.model.model import Label, Member, Model, model_path

FORMAT = 1
_KIND = "tellapart model"
_MANIFEST = "manifest.json"
_MOST_EXPANSION = 20


def to_bytes(model: Model) -> bytes:
    parts: dict[str, bytes] = {}

    def add(name: str, content: bytes) -> str:
        parts[name] = content
        return name

    def array(name: str, values: Floats) -> str:
        buffer = io.BytesIO()
        np.save(buffer, values, allow_pickle=False)
        return add(f"{name}.npy", buffer.getvalue())

    manifest = {
        "kind": _KIND,
        "format": FORMAT,
        "written_by": __version__,
        "backbone": model.backbone,
        "classes": model.classes,
        "members": [
            {
                "weight": member.weight,
                "conversion": asdict(member.extractor.conversion),
                "views": [
                    add(f"members/{index}/views{number}.onnx", graph.serialised)
                    for number, graph in enumerate(member.extractor.graphs)
                ],
                "head": {
                    "kind": "linear",
                    "weights": array(f"members/{index}/weights", member.head.weights),
                    "bias": array(f"members/{index}/bias", member.head.bias),
                },
            }
            for index, member in enumerate(model.members)
        ],
        "calibration": {
            "sharpness": model.calibration.sharpness,
            "offsets": array("calibration/offsets", model.calibration.offsets),
            "priors": array("calibration/priors", model.calibration.priors),
        },
        "decision": {"gains": array("decision/gains", model.decision.gains)},
    }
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
        isinstance(name, Label) for name in classes
    ):
        raise ValueError("its classes are not two or more distinct names")
    if not manifest["members"]:
        raise ValueError("it has no members")

    def array(name: str, *width: int) -> Floats:
        values = np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
        shape = (len(classes), *width)
        if values.shape != shape or values.dtype.kind != "f" or not np.isfinite(values).all():
            raise ValueError(f"{name} is not finite numbers of shape {shape}")
        return values

    members = []
    for member in manifest["members"]:
        extractor, head = _read_extractor(archive, member), member["head"]
        if head["kind"] != "linear":
            raise ValueError(f"the head {head['kind']!r} is unknown")
        linear = LinearHead(array(head["weights"], extractor.width), array(head["bias"]))
        members.append(Member(extractor, linear, _finite(member["weight"])))
    calibration = manifest["calibration"]
    return Model(
        classes,
        tuple(members),
        Calibration(
            _finite(calibration["sharpness"]),
            array(calibration["offsets"]),
            array(calibration["priors"]),
        ),
        Decision(array(manifest["decision"]["gains"])),
        manifest["backbone"],
    )


def _read_extractor(archive: ZipFile, member: dict[str, Any]) -> Extractor:
    settings = member["conversion"]
    value_range = None
    if settings["value_range"] is not None:
        low, high = map(_finite, settings["value_range"])
        value_range = low, high
    size, bands = settings["size"], settings["bands"]
    conversion = Conversion(size, value_range, None if bands is None else tuple(bands))
    graphs = tuple(Graph(archive.read(name)) for name in member["views"])
    for graph in graphs:
        graph.check_is_plain_arithmetic()
        inputs = [(value.type, value.shape) for value in graph.session.get_inputs()]
        if inputs != [("tensor(uint8)", [size, size, 3])]:
            raise ValueError(f"a graph does not take {size} x {size} x 3 pixels")
    return Extractor(conversion, graphs)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return float(value)
