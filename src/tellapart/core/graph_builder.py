"""Writing small ONNX graphs one operator at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from tellapart.core.arrays import Array
from tellapart.core.graph import Graph

OPSET = 20
# The onnx package would stamp its newest file version, which older runtimes refuse.
IR_VERSION = 10

Shape = Sequence[int | str]


class GraphBuilder:
    """Collects operators. Tensors are known by name; any other input becomes a constant.

    Examples
    --------
    >>> builder = GraphBuilder("x", np.float32, [2])
    >>> graph = builder.finish(y=(builder.op("Mul", "x", 3.0), np.float32, [2]))
    >>> graph(np.ones(2, np.float32))[0].tolist()
    [3.0, 3.0]
    """

    def __init__(self, input_name: str, dtype: DTypeLike, shape: Shape) -> None:
        self._input = _declare(input_name, dtype, shape)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def precise(self, value: Any) -> str:
        """Add a constant in double precision."""
        return self._add(np.asarray(value, np.float64))

    def texts(self, values: Sequence[str]) -> str:
        return self._add(
            np.array([one.encode(errors="backslashreplace") for one in values], object)
        )

    def largest(self, vector: str, count: int) -> str:
        """Add the ``count`` largest values of a vector."""
        output = self.op("TopK", vector, [count])
        self._nodes[-1].output.append(f"{output}_places")
        return output

    def inline(self, graph: Graph, value: str) -> list[str]:
        """Add a copy of another graph, fed with ``value``, and return its outputs' names."""
        inner = onnx.ModelProto.FromString(graph.serialised).graph
        inner = onnx.compose.add_prefix_graph(inner, f"graph_{len(self._nodes)}/")
        self._nodes += [helper.make_node("Identity", [value], [inner.input[0].name]), *inner.node]
        self._constants += inner.initializer
        return [output.name for output in inner.output]

    def finish(
        self, metadata: dict[str, str] | None = None, /, **outputs: tuple[str, DTypeLike, Shape]
    ) -> Graph:
        """Return the graph. Each output is given as its tensor, type and shape."""
        nodes = self._nodes + [
            helper.make_node("Identity", [value], [name]) for name, (value, _, _) in outputs.items()
        ]
        declared = [_declare(name, dtype, shape) for name, (_, dtype, shape) in outputs.items()]
        model = helper.make_model(
            helper.make_graph(nodes, "tellapart", [self._input], declared, self._constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
        helper.set_model_props(model, metadata or {})
        return Graph(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        return self._add(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))

    def _add(self, array: Array) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def _declare(name: str, dtype: DTypeLike, shape: Shape) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, list(shape))
