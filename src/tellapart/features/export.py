"""Exporting a backbone for ONNX Runtime, with int8 matrix products where they prove accurate."""

import tempfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from sklearn.datasets import load_sample_images
from torch import nn

from tellapart.core.arrays import Pixels
from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.features.network import TokenNetwork, ViewNetwork
from tellapart.features.tracing import bare, quietly, traced
from tellapart.features.weights import Weights

_LEAST_COSINE = 0.97
_LEFT_IN_FLOAT = 3


def export_network(
    weights: Weights,
    size: int,
    *,
    quantise: bool,
    tokens_at: str | None = None,
    blocks: int | None = None,
) -> Graph:
    """Return a graph from size × size × 3 pixels to the views, or to one depth's tokens."""
    with quietly():
        network = (
            TokenNetwork(weights, size, tokens_at)
            if tokens_at
            else ViewNetwork(weights, size, blocks)
        )
    return checked_graph(network, size, weights.name, quantise=quantise)


def checked_graph(network: nn.Module, size: int, name: str, *, quantise: bool) -> Graph:
    """Return the ONNX form of a module that reads one image, once it agrees with PyTorch."""
    with quietly():
        exact = traced(network, (size, size, 3), name)
        for model in _quickest_first(exact, size) if quantise else [exact]:
            graph = Graph(model.SerializeToString())
            if agreement(graph, network, size) >= _LEAST_COSINE:
                graph.check_is_plain_arithmetic()
                return graph
    raise TellapartError(f"The ONNX form of {name} disagrees with PyTorch. Choose another.")


def agreement(graph: Graph, network: nn.Module, size: int) -> float:
    """Return the lowest cosine between the two forms of any view, on two photographs."""
    cosines = []
    for pixels in _photographs(size):
        for ours, view in zip(
            graph(pixels), network(torch.from_numpy(pixels)).values(), strict=True
        ):
            cosines.append(
                torch.cosine_similarity(torch.from_numpy(ours).ravel(), view.ravel(), dim=0).item()
            )
    return float(np.min(cosines))


def _photographs(size: int) -> list[Pixels]:
    images = load_sample_images().images
    return [np.array(Image.fromarray(one).resize((size, size))) for one in images]


def _quickest_first(exact: onnx.ModelProto, size: int) -> Iterator[onnx.ModelProto]:
    yield bare(_quantised(exact, []))
    yield bare(_quantised(exact, _spiky_products(exact, size)))
    yield exact


def _spiky_products(model: onnx.ModelProto, size: int) -> list[str]:
    """Name the matrix products whose input has the highest spikes.

    Larger transformers park huge values in a few tokens, beside which 8 bits keep nothing else.
    """
    weights, probe = {tensor.name for tensor in model.graph.initializer}, deepcopy(model)
    nodes = [one for one in probe.graph.node if one.op_type == "MatMul" and one.input[1] in weights]
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=node.input[0]) for node in nodes)
    inputs = Graph(probe.SerializeToString())(_photographs(size)[0])
    spikes = [np.abs(values).max() / (np.abs(values).mean() or 1) for values in inputs]
    return [nodes[place].name for place in np.argsort(spikes)[-_LEFT_IN_FLOAT:]]


def _quantised(model: onnx.ModelProto, left_out: list[str]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        # Full 8-bit weights overflow the 16-bit sums of processors without VNNI. With 7 bits none
        # does, so a model file gives the same answers wherever it was made. Convolutions stay in
        # float, where ONNX Runtime is faster.
        quantize_dynamic(
            source,
            result,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=left_out,
        )
        return onnx.load(result)
