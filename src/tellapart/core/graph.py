"""Running an ONNX graph, and checking one that came from a file."""

import hashlib
import threading
from functools import cache, cached_property
from importlib import machinery, util
from typing import Any

from tellapart.core.arrays import Array

_LARGE = 5_000_000


class Graph:
    """A serialised ONNX graph with one input.

    Each call runs on the calling thread alone; the thread pool supplies the parallelism.
    """

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised
        self._session: Any = None
        self._starting = threading.Lock()

    def __reduce__(self) -> tuple[type["Graph"], tuple[bytes]]:
        return Graph, (self.serialised,)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.serialised).hexdigest()

    @property
    def is_large(self) -> bool:
        """Whether it is of a backbone's size, and so takes milliseconds for an image."""
        return len(self.serialised) > _LARGE

    @property
    def session(self) -> Any:
        with self._starting:
            if self._session is None:
                import onnxruntime

                onnxruntime.disable_telemetry_events()
                options = onnxruntime.SessionOptions()
                options.intra_op_num_threads = 1
                options.log_severity_level = 4  # Failures arrive as exceptions anyway.
                # Otherwise the bytes may be taken for the runtime's own, unchecked, format.
                options.add_session_config_entry("session.load_model_format", "ONNX")
                self._session = onnxruntime.InferenceSession(
                    self.serialised, options, providers=["CPUExecutionProvider"]
                )
        return self._session

    def __call__(self, value: Array) -> list[Array]:
        session = self.session
        return session.run(None, {session.get_inputs()[0].name: value})

    def check_reads_pixels(self, shape: tuple[int, int, int]) -> None:
        inputs = [(value.type, value.shape) for value in self.session.get_inputs()]
        if inputs != [("tensor(uint8)", list(shape))]:
            raise ValueError("a graph does not take {} x {} x {} pixels".format(*shape))

    def check_is_plain_arithmetic(self) -> None:
        """Raise ValueError unless the graph is standard operators on data that it holds itself.

        That rules out files on disk, plug-in operators, loops and settings for the runtime.
        """
        onnx = _onnx_messages()
        model = onnx.ModelProto.FromString(self.serialised)
        graph = model.graph
        if model.functions or model.metadata_props or graph.sparse_initializer:
            raise ValueError("a graph carries functions, settings or sparse data")
        kinds = onnx.AttributeProto
        plain = {kinds.FLOAT, kinds.FLOATS, kinds.INT, kinds.INTS, kinds.STRING, kinds.TENSOR}
        tensors = list(graph.initializer)
        for node in graph.node:
            if node.domain not in ("", "ai.onnx"):
                raise ValueError(f"a graph uses the operator {node.domain}:{node.op_type}")
            if any(attribute.type not in plain for attribute in node.attribute):
                raise ValueError(f"a graph nests data or another graph in {node.op_type}")
            tensors += [attribute.t for attribute in node.attribute]
        if any(tensor.external_data or tensor.data_location for tensor in tensors):
            raise ValueError("a graph refers to a file outside the model")


@cache
def _onnx_messages() -> Any:
    """Return ONNX's protobuf classes without its package, whose import would double `predict`."""
    package = util.find_spec("onnx")
    spec = package and machinery.PathFinder.find_spec(
        "onnx_ml_pb2", package.submodule_search_locations
    )
    if spec is None or spec.loader is None:
        raise ImportError("The onnx package is not installed.")
    module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
