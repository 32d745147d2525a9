"""From a PyTorch module to an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import nn

from tellapart.core.errors import TellapartError
from tellapart.core.graph_builder import IR_VERSION, OPSET


def traced(
    network: nn.Module, shape: tuple[int, ...], name: str, *, optimise: bool = True
) -> onnx.ModelProto:
    """Trace a module that maps one 8-bit image of that shape to a dict of tensors."""
    example = torch.zeros(shape, dtype=torch.uint8)
    try:
        with quietly():
            program = torch.onnx.export(
                network,
                (example,),
                input_names=["pixels_in"],
                output_names=list(network(example)),
                opset_version=OPSET,
                dynamo=True,
                optimize=optimise,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise TellapartError(f"{name} has no ONNX form. Choose another.") from error
    assert program is not None
    return bare(program.model_proto)


def bare(model: onnx.ModelProto) -> onnx.ModelProto:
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
def quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
