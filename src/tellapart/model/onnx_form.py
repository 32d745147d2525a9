"""A whole model as one ONNX graph, assembled from the ONNX form of each step."""

import json

import numpy as np
from numpy.typing import DTypeLike

from tellapart.classifiers.head import LinearHead
from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.core.graph_builder import GraphBuilder, Shape
from tellapart.data.conversion import Conversion
from tellapart.model.model import Model, heat_side


def onnx_form(model: Model) -> Graph:
    """Return a graph from ``image``, 8-bit RGB of any size, to the answers of `classify`."""
    if not all(member.has_onnx_form for member in model.members):
        raise TellapartError(
            f"The method {model.method} has no ONNX form. Train with --exportable for a model "
            "that has one; `tellapart serve` takes any model."
        )
    builder = GraphBuilder("image", np.uint8, ["height", "width", 3])
    op, count = builder.op, len(model.classes)
    scores, vectors, converted = [], [], dict[Conversion, str]()
    for member in model.members:
        assert isinstance(member.head, LinearHead)
        if (conversion := member.extractor.conversion) not in converted:
            converted[conversion] = conversion.add_to(builder, "image")
        vectors.append(vector := member.extractor.add_to(builder, converted[conversion]))
        scaled = vector if member.scale is None else op("Mul", vector, member.scale)
        scores.append(op("Mul", member.head.add_to(builder, scaled), member.weight))
    probabilities = model.calibration.add_to(builder, op("Sum", *scores))
    unfamiliar = builder.cast(op("Identity", 0), np.bool_)
    if model.sketch and model.novelty:
        unfamiliar = model.novelty.add_to(builder, model.sketch.add_to(builder, vectors[0]))
    label = model.decision.add_to(builder, probabilities)
    outputs: dict[str, tuple[str, DTypeLike, Shape]] = {
        "probabilities": (probabilities, np.float32, [count]),
        "label": (label, np.int64, []),
        "unfamiliar": (unfamiliar, np.bool_, []),
        # Some runtimes, JavaScript's among them, do not give out a file's metadata.
        "name": (op("Gather", builder.texts([*map(str, model.classes), ""]), label), object, []),
    }
    if (floors := model.decision.set_floors) is not None:
        outputs["labels"] = op("GreaterOrEqual", probabilities, floors), np.bool_, [count]
    if model.task == "normal-only":
        side = heat_side(model.members[0].extractor)
        heat = op("Reshape", op("Slice", vectors[0], [0], [side * side]), [side, side])
        outputs["heat"] = op("Div", heat, model.alarm), np.float32, [side, side]
    metadata = {"classes": json.dumps(model.classes), "task": model.task}
    if value_range := model.members[0].extractor.conversion.value_range:
        metadata["value_range"] = json.dumps(value_range)
    return builder.finish(metadata, **outputs)
