"""What the search tries after the default classifier, and in which order.

The order follows what has helped on images of each kind; docs/search.md gives the reasons.
"""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.evaluation.selection import blend_weights
from tellapart.search.catalogue import OF_LAYOUT, OF_OBJECTS
from tellapart.search.copies import MOST_ROWS
from tellapart.search.heads import ON_ALL_IMAGES, Blend
from tellapart.search.labelled import Labelled
from tellapart.search.menu import WHOLES, WITHOUT_WEIGHTS
from tellapart.search.network_menu import NETWORKS
from tellapart.search.workbench import Workbench

SMALL, _DETAILED, _LARGE = 96, 280, 800
"""The longer side of images for networks from scratch, for more pixels, and for tiles."""
_POOR, _NEAR_GUESSING = 0.1, 0.5
_LEAST_FOR_NETWORKS, _MOST_FOR_CLASSICAL, _MOST_CLASSES_FOR_TILES = 250, 10_000, 20
_COPIES = 2


class Rung(NamedTuple):
    """A method, and roughly what it needs before it has been timed here.

    ``passes`` is in readings of the images by the default classifier, and ``seconds`` comes on
    top. A network, or tiles, may take a ``share`` of the time that is left. One that ``is_quicker``
    is tried for its speed of prediction.
    """

    name: str
    passes: float
    seconds: float = 0.0
    share: float = 1.0
    is_quicker: bool = False

    # Reading the name as a `Method` would import PyTorch or scikit-learn, which takes seconds.
    @property
    def is_network(self) -> bool:
        return self.name.partition(":")[0] in NETWORKS

    @property
    def is_whole(self) -> bool:
        return self.name.partition(":")[0] in WHOLES


HALF = Rung("ridge:size=112", 0.27, is_quicker=True)
_LARGER = Rung("ridge:size=336", 2.6)
_CONVNEXT = Rung("ridge:backbone=convnext", 0.8)
_SIGLIP = Rung("ridge:backbone=siglip", 2.2)
_BASE = Rung("ridge:backbone=dinov2_base", 3.2)
_WITH_COPIES = Rung(f"ridge:copies={_COPIES}", _COPIES, 2)
_TILES = Rung("tiles", 0)
_CNN = Rung("cnn", 0, 40, 0.6)
_CLASSICAL = [
    Rung("hog+colour+lbp+svm", 0.4, 10),
    Rung(WITHOUT_WEIGHTS[2], 1, 20),
    Rung(WITHOUT_WEIGHTS[1], 1.5, 30),
]
_TOKENS = Rung("backbone+tokens:depth=middle+llc", 2.5, 30)
_QUICK = [
    Rung("ridge:size=112,blocks=6", 0.15, is_quicker=True),
    Rung("ridge:size=56", 0.09, is_quicker=True),
]


def ladder(bench: Workbench, labelled: Labelled, default: Blend, side: int) -> list[Rung]:
    """Return the rungs for images of that usual ``side``, on which the default did so."""
    options, count = bench.options, len(labelled.entries)
    is_own, is_free = options.backbone == DEFAULT_BACKBONE, options.size is None
    # A network is judged on a fifth of the images, which must be enough to tell anything.
    trains = count >= _LEAST_FOR_NETWORKS and labelled.plan.trained_on is None
    scratch = [_CNN] * (trains and side <= SMALL)
    is_classical = count <= _MOST_FOR_CLASSICAL and not options.exportable
    if bench.weights is None:
        return [] if options.fast else _CLASSICAL * is_classical + [_CNN] * trains
    least = 60 if bench.device == "cpu" else 20
    if options.fast:
        small = Rung(
            "finetune:size=56,depth=middle" if is_own and is_free else "finetune", 0, least
        )
        return _QUICK * (is_own and is_free) + (scratch + [small] * trains) * bool(options.budget)

    tuning = [Rung("finetune", 1.5 if side <= SMALL else 4, least)] * trains
    others = [_CONVNEXT, _SIGLIP, _BASE]
    if leans_on(default, OF_OBJECTS):
        others = [_SIGLIP, _BASE, _CONVNEXT]
    if find_spec("transformers") is None:
        others.remove(_SIGLIP)
    frozen = others * (is_own and is_free) + [_LARGER] * (is_own and is_free and side >= _DETAILED)
    rungs = tuning + frozen if leans_on(default, OF_LAYOUT) else frozen + tuning
    rungs += [_WITH_COPIES] * ((1 + _COPIES) * count <= MOST_ROWS) + scratch
    rungs += [*_CLASSICAL, _TOKENS] * is_classical + [HALF] * (is_own and is_free)
    has_room = len(labelled.classes) <= _MOST_CLASSES_FOR_TILES and not options.exportable
    if not (side >= _LARGE and is_free and has_room):
        return rungs
    error, guessing = 1 - default.corrected.mean(), 1 - default.calibration.priors.max()
    if error > _NEAR_GUESSING * guessing:
        return [_TILES, *rungs]
    return [_TILES._replace(share=0.5), *rungs] if error > _POOR else [*rungs, _TILES]


def leans_on(default: Blend, mixes: tuple[str, ...]) -> bool:
    """Say whether those mixes have most of the weight among the default classifier's."""
    # Of many images, the mixes were weighed on a sample, and the final fit is listed after them.
    own = [one for one in default.candidates if not one.name.startswith(ON_ALL_IMAGES)]
    weights = blend_weights(np.array([one.loss or 0 for one in own]))
    return bool(weights @ [one.name.partition(",")[0] in mixes for one in own] > 0.5)
