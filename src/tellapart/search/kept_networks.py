"""A search's trained networks in the feature cache, from which a larger budget goes on."""

import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array
from tellapart.core.cache import cache_key
from tellapart.core.graph import Graph
from tellapart.core.parts import describe, restore
from tellapart.data.conversion import Conversion
from tellapart.features.extractor import Extractor
from tellapart.model.kinds import class_of, kind_of
from tellapart.model.model import Member
from tellapart.search.built import Built
from tellapart.search.entrant import Entrant, Trained
from tellapart.search.entrants import Entrants
from tellapart.search.familiar import Familiar
from tellapart.search.method import Method


def keep(rung: str, entrant: Entrant, entrants: Entrants) -> None:
    built, trained, arrays = entrant.build(), entrant.trained, dict[str, Array]()
    [member] = built.members
    if trained is None or type(member.extractor.conversion) is not Conversion:
        return
    graph = np.frombuffer(member.extractor.graphs[0].serialised, np.uint8)
    pictures = tuple((name, np.asarray(one)) for name, one in trained.pictures.items())
    parts = entrant.scores, entrant.right, graph, member.head, tuple(built.familiar), pictures
    notes = {
        "parts": describe(parts, "part", kind_of, arrays.__setitem__),
        "entrant": [entrant.name, entrant.seconds, entrant.tries, entrant.backbone],
        "member": [member.extractor.conversion.size, member.weight],
        "trained": [trained.curve, trained.is_finished],
    }
    stored: dict[str, Any] = {name.removesuffix(".npy"): one for name, one in arrays.items()}
    np.savez(buffer := io.BytesIO(), notes=json.dumps(notes), **stored)
    entrants.cache.put(_key(rung, entrants), buffer.getvalue())


def recall(rung: str, entrants: Entrants) -> Entrant | None:
    """Return the network that an earlier run trained on the same images and folds."""
    if not (stored := entrants.cache.get(_key(rung, entrants))):
        return None
    arrays, labelled = np.load(io.BytesIO(stored)), entrants.labelled
    notes = json.loads(arrays["notes"].item())
    scores, right, graph, head, familiar, pictures = restore(
        notes["parts"], class_of, arrays.__getitem__
    )
    (name, seconds, tries, backbone), (size, weight) = notes["entrant"], notes["member"]
    conversion = Conversion(**asdict(entrants.bench.conversion) | {"size": size})
    member = Member(Extractor(conversion, (Graph(graph.tobytes()),)), head, weight)
    (curve, is_finished), built = notes["trained"], Built((member,), Familiar(*familiar))
    return Entrant(
        name,
        Method.of(rung),
        seconds,
        labelled.plan.first_part(),
        scores,
        lambda: built,
        right,
        tries=tries,
        trained=Trained(curve, {kind: Image.fromarray(one) for kind, one in pictures}, is_finished),
        backbone=backbone,
    )


def _key(rung: str, entrants: Entrants) -> str:
    bench, (entries, _, truth, plan, metric) = entrants.bench, entrants.labelled
    settings = bench.weights and bench.weights.digest, bench.conversion, bench.options.size, metric
    data = [entry.fingerprint for entry in entries], truth.tolist(), plan.groups.tolist()
    return cache_key(rung, settings, bench.options.seed, data, plan.folds.tolist())
