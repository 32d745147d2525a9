"""A network's features as an ONNX graph, which a model file runs as it runs a backbone."""

import numpy as np
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from tellapart.classifiers.head import LinearHead
from tellapart.core.arrays import Pixels
from tellapart.core.errors import TellapartError
from tellapart.core.graph import Graph
from tellapart.features.tracing import traced
from tellapart.nets.network import Network

_TOLERANCE = 0.01


class _OneImage(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"features": self.network.features(pixels[None])[0]}


class Export:
    """Traces the network before it is trained, and takes its weights afterwards.

    So a network with no ONNX form fails before any work, and the seconds that tracing takes are
    known when the schedule is fitted to the budget.
    """

    def __init__(self, network: Network, name: str) -> None:
        self._module, self._name = _OneImage(network).eval(), name
        # Unoptimised, the graph keeps each weight under its name. The runtime folds them itself.
        self._model = traced(self._module, network.shape, name, optimise=False)

    def graph(self, image: Pixels) -> Graph:
        """Return the graph with today's weights, checked against PyTorch on ``image``."""
        weights = self._module.cpu().eval().state_dict()
        for stored in self._model.graph.initializer:
            if stored.name in weights:
                stored.CopyFrom(numpy_helper.from_array(weights[stored.name].numpy(), stored.name))
        graph = Graph(self._model.SerializeToString())
        graph.check_is_plain_arithmetic()
        with torch.no_grad():
            expected = self._module(torch.tensor(image))["features"].numpy()
        if not np.linalg.norm(graph(image)[0] - expected) <= _TOLERANCE * (
            1 + np.linalg.norm(expected)
        ):
            raise TellapartError(f"The ONNX form of {self._name} disagrees with PyTorch.")
        return graph

    def head(self) -> LinearHead:
        layer = self._module.network.head
        return LinearHead(layer.weight.numpy(force=True), layer.bias.numpy(force=True))
