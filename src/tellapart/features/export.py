"""Exporting a backbone for ONNX Runtime, with int8 matrix products where they prove accurate."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn

from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.features.network import TokenNetwork, ViewNetwork
from tellapart.features.tracing import bare, quietly, traced
from tellapart.features.weights import Weights

_LEAST_COSINE = 0.97


def export_network(
    weights: Weights, size: int, *, quantise: bool, tokens_at: str | None = None
) -> Graph:
    """Return a graph from size × size × 3 pixels to the views, or to one depth's tokens."""
    with quietly():
        network = (
            TokenNetwork(weights, size, tokens_at) if tokens_at else ViewNetwork(weights, size)
        )
    return checked_graph(network, size, weights.name, quantise=quantise)


def checked_graph(network: nn.Module, size: int, name: str, *, quantise: bool) -> Graph:
    """Return the ONNX form of a module that reads one image, once it agrees with PyTorch."""
    with quietly():
        exact = traced(network, (size, size, 3), name)
        for model in [bare(_quantised(exact)), exact] if quantise else [exact]:
            graph = Graph(model.SerializeToString())
            if agreement(graph, network, size) >= _LEAST_COSINE:
                graph.check_is_plain_arithmetic()
                return graph
    raise TellapartError(f"The ONNX form of {name} disagrees with PyTorch. Choose another.")


def agreement(graph: Graph, network: nn.Module, size: int) -> float:
    """Return the lowest cosine between the two forms of any view, on two photographs."""
    cosines = []
    for photograph in load_sample_images().images:
        pixels = np.array(Image.fromarray(photograph).resize((size, size)))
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
