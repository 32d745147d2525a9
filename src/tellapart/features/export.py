"""Exporting a backbone for ONNX Runtime, with int8 matrix products where they prove accurate."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from sklearn.datasets import load_sample_images

from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.core.graph_builder import IR_VERSION, OPSET
from tellapart.features.network import TokenNetwork, ViewNetwork
from tellapart.features.weights import Weights

_LEAST_COSINE = 0.97


def export_network(
    weights: Weights, size: int, *, quantise: bool, tokens_at: str | None = None
) -> Graph:
    """Return a graph from size × size × 3 pixels to the views, or to one depth's tokens.

    It is checked against PyTorch.
    """
    with _quietly():
        network = (
            TokenNetwork(weights, size, tokens_at) if tokens_at else ViewNetwork(weights, size)
        )
        example = torch.zeros(size, size, 3, dtype=torch.uint8)
        try:
            program = torch.onnx.export(
                network,
                (example,),
                input_names=["pixels_in"],
                output_names=list(network(example)),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise TellapartError(
                f"{weights.name} has no ONNX form. Choose another backbone."
            ) from error
        assert program is not None
        exact = _bare(program.model_proto)
        for model in [_bare(_quantised(exact)), exact] if quantise else [exact]:
            graph = Graph(model.SerializeToString())
            if agreement(graph, network) >= _LEAST_COSINE:
                graph.check_is_plain_arithmetic()
                return graph
    raise TellapartError(f"The ONNX form of {weights.name} disagrees with PyTorch. Choose another.")


def agreement(graph: Graph, network: ViewNetwork) -> float:
    """Return the lowest cosine between the two forms of any view, on two photographs."""
    cosines = []
    for photograph in load_sample_images().images:
        pixels = np.array(Image.fromarray(photograph).resize((network.size, network.size)))
        for ours, view in zip(
            graph(pixels), network(torch.from_numpy(pixels)).values(), strict=True
        ):
            cosines.append(
                torch.cosine_similarity(torch.from_numpy(ours).ravel(), view.ravel(), dim=0).item()
            )
    return float(np.min(cosines))


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        # Full 8-bit weights overflow the 16-bit sums of processors without VNNI. With 7 bits none
        # does, so a model file gives the same answers wherever it was made. Convolutions stay in
        # float, where ONNX Runtime is faster.
        quantize_dynamic(
            source, result, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True
        )
        return onnx.load(result)


def _bare(model: onnx.ModelProto) -> onnx.ModelProto:
    """Drop the exporter's annotations, which include paths on the user's machine."""
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.ir_version = IR_VERSION
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
