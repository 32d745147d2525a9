"""A whole model as one ONNX graph, assembled from the ONNX form of each step."""

import json

import numpy as np

from tellapart.classifiers.head import LinearHead
from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.core.graph_builder import GraphBuilder
from tellapart.model.model import Model


def onnx_form(model: Model) -> Graph:
    """Return a graph from ``image``, 8-bit RGB of any size, to the answers of `classify`."""
    builder = GraphBuilder("image", np.uint8, ["height", "width", 3])
    op = builder.op
    scores, vectors = [], []
    for member in model.members:
        if member.extractor.steps or not isinstance(member.head, LinearHead):
            raise TellapartError(f"The method {model.method} has no ONNX form.")
        pixels = member.extractor.conversion.add_to(builder, "image")
        views = [
            view for graph in member.extractor.graphs for view in builder.inline(graph, pixels)
        ]
        vectors.append(op("Concat", *views, axis=0))
        scores.append(op("Mul", member.head.add_to(builder, vectors[-1]), member.weight))
    probabilities = model.calibration.add_to(builder, op("Sum", *scores))
    unfamiliar = builder.cast(op("Identity", 0), np.bool_)
    if model.sketch and model.novelty:
        unfamiliar = model.novelty.add_to(builder, model.sketch.add_to(builder, vectors[0]))
    return builder.finish(
        {"classes": json.dumps(model.classes)},
        probabilities=(probabilities, np.float32, [len(model.classes)]),
        label=(model.decision.add_to(builder, probabilities), np.int64, []),
        unfamiliar=(unfamiliar, np.bool_, []),
    )
