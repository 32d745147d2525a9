"""A detector from good images alone: how far each patch lies from every good patch.

After PatchCore (Roth et al., CVPR 2022) and AnomalyDINO (Damm et al., WACV 2025), with the centres
of k-means in place of a sample of the patches.
"""

import math
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tellapart.classifiers.head import LinearHead
from tellapart.core.arrays import Floats, Ints
from tellapart.core.cache import FeatureCache
from tellapart.core.checks import check_share
from tellapart.core.errors import TellapartError, TooFewError
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.core.threads import map_quick
from tellapart.data.dataset import Dataset
from tellapart.data.detectors import ANOMALOUS, NORMAL, normal_and_rest
from tellapart.data.images import Images
from tellapart.data.names import counted
from tellapart.data.source import Source
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.guarantees import needing, neyman_pearson_threshold
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.novelty import unit_rows
from tellapart.evaluation.policy import CONFIDENCE, Policy
from tellapart.features.default_views import token_graph
from tellapart.features.extractor import Extractor
from tellapart.model.evidence import Evidence
from tellapart.model.model import Member, Model
from tellapart.numerics.axes import spread_sample
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled
from tellapart.search.leaks import apart
from tellapart.search.ledger import Ledger, groups_of
from tellapart.search.method import Method
from tellapart.search.options import Options
from tellapart.search.scored import Scored, check_combine
from tellapart.search.scoring import read_outcomes
from tellapart.search.training import Run, say_what_was_found
from tellapart.search.view_reader import ViewReader
from tellapart.search.workbench import Workbench

_FALSE_ALARMS, _FOLDS = 0.05, 3
_CENTRES, _PATCHES_PER_CENTRE, _MOST_PATCHES, _ROUNDS = 4096, 4, 80_000, 2
_WORST_PATCHES, _MOST_VALUES = 8, 300_000_000


def fit_normal(
    images: Images | Iterable[Source],
    groups: ArrayLike | None = None,
    *,
    false_alarms: float | None = None,
    backbone: str | os.PathLike[str] = DEFAULT_BACKBONE,
    size: int | None = None,
    bands: Sequence[int] | None = None,
    verbose: bool = False,
) -> Model:
    """Return a model that answers ``normal`` or ``anomalous``, from normal images alone.

    With 95% confidence it calls at most ``false_alarms`` of new normal images anomalous: by default
    5%, or the least that fewer than 59 images or ``groups`` allow. `Model.classify` gives each
    image's ``heat``. The other settings are those of `ImageClassifier`.
    """
    images = Images.of(images)
    options = Options.of(
        backbone, size, bands, "cpu", None, 0, normal=(), false_alarms=false_alarms
    )
    dataset, ledger = (
        Dataset.of(images, [(NORMAL,)] * len(images), groups),
        Ledger(Progress(shown=verbose)),
    )
    model = train_normal(dataset, options, ledger, started=time.perf_counter()).model
    ledger.warn()
    return model


def train_normal(dataset: Dataset, options: Options, ledger: Ledger, *, started: float) -> Run:
    options.refuse("--normal-only", "methods", "budget", "folds", "positive")
    if options.backbone is None or options.device not in ("auto", "cpu"):
        raise TellapartError("--normal-only needs a backbone, and runs it on the CPU.")
    if options.false_alarms is not None:
        check_share("The false-alarm rate", options.false_alarms)
    # A part with a small flaw is a near copy of every good one, and must not be taken for a leak.
    options = replace(options, device="cpu", find_groups=False)
    bench = Workbench(options, [Method.of("ridge")], ledger, started)
    dataset, normal = normal_and_rest(dataset, options.normal or ())
    classes, metric = [normal, ANOMALOUS], replace(Metric.of(options.metric or "auc"), positive=1)
    with FeatureCache(ledger.progress) as cache:
        entries = ledger.admit(dataset, bench.bands, cache)
        say_what_was_found(entries, ledger)
        check_combine(options.combine, 1, entries)
        training, testing, _ = apart(entries, ledger, find=False)
        _promised(options.false_alarms, groups_of(training), ledger)
        bench.prepare(training)
        assert bench.weights is not None
        tokens = token_graph(bench.weights, bench.conversion.size, "late", ledger.progress)
        patches = Extractor(bench.conversion, (_reading(tokens, None),))
        reader = ViewReader(patches, cache, ledger)
        read, features, unread = reader.sample(training, _MOST_VALUES // patches.width)
        if unread:
            ledger.note(f"A draw of {len(read):,} normal images is used, as more add little.")
        groups, width = groups_of(read), tokens.session.get_outputs()[0].shape[-1]
        rate = _promised(options.false_alarms, groups, ledger)
        if options.false_alarms is None and rate > _FALSE_ALARMS:
            ledger.note(
                f"With {counted(int(groups.max()) + 1, 'independent image')}, no rate of false "
                f"alarms under {rate:.0%} can be promised."
            )
        centres, distances = _cross_fitted(features.reshape(len(read), -1, width), groups, ledger)
        extractor = Extractor(bench.conversion, (_reading(tokens, centres),))
        head = _head(extractor, distances, neyman_pearson_threshold(distances, rate, groups=groups))
        scores = np.column_stack([0 * distances, head.weights[1, -1] * distances + head.bias[1]])
        held_out = HeldOut("out-of-fold", scores, np.zeros(len(read), np.intp), groups)
        model = Model(
            tuple(classes),
            (Member(extractor, head),),
            Calibration(1.0, np.zeros(2), np.full(2, 0.5)),
            Decision(np.ones(2)),
            backbone=bench.weights.name,
            metric=metric,
            policy=Policy(1),
            evidence=Evidence.of(held_out),
            task="normal-only",
            rest=1,
        ).decide(false_alarms=rate)
        outcomes = read_outcomes(model, testing, cache, ledger)
    unjudged = np.zeros(len(read), bool)
    return Run(
        model=model,
        options=options,
        device="cpu",
        training=Labelled(
            read, classes, held_out.truth, FoldPlan(groups, groups, unjudged), metric
        ),
        blend=Blend([], model.calibration, model.decision, held_out.part(unjudged), np.empty(0)),
        test=Scored.of(model, outcomes, options.combine) if outcomes else None,
    )


def usual_rate(groups: int) -> float:
    """Return the default rate of false alarms, or else the least that can be promised."""
    return max(_FALSE_ALARMS, math.ceil(100 * (1 - (1 - CONFIDENCE) ** (1 / groups))) / 100)


def _promised(asked: float | None, groups: Ints, ledger: Ledger) -> float:
    """Return the rate of false alarms to promise, or raise if the groups are too few."""
    if (count := int(groups.max(initial=-1)) + 1) < _FOLDS:
        raise TellapartError(
            f"{TooFewError(_FOLDS, count, 'any rate of false alarms')}{ledger.first_skip}"
        )
    rate = asked or usual_rate(count)
    with needing(f"at most {100 * rate:g}% false alarms", "that are normal"):
        neyman_pearson_threshold(np.zeros(count), rate)
    return rate


def _cross_fitted(patches: Floats, groups: Ints, ledger: Ledger) -> tuple[Floats, Floats]:
    """Return the centres of all images' patches, and each image's score without its own group."""
    distances = np.empty(len(patches), np.float32)
    for fold in ledger.progress.track(range(_FOLDS + 1), _FOLDS + 1, "Learning the patches"):
        held = groups % _FOLDS == fold  # The last round holds out nothing.
        centres = _centres(patches, np.flatnonzero(~held))
        distances[held] = _scores(patches[held], centres)
    return centres, distances


def _centres(patches: Floats, images: Ints) -> Floats:
    from tellapart.clustering.kmeans import KMeans  # Other runs need not wait for scikit-learn.

    places = spread_sample(np.arange(len(images) * patches.shape[1]), _MOST_PATCHES)
    image, place = np.divmod(places, patches.shape[1])
    rows = patches[images[image], place].astype(np.float32)
    count = min(_CENTRES, max(1, len(rows) // _PATCHES_PER_CENTRE))
    fitted = KMeans(count, metric="cosine", init="random", max_iter=_ROUNDS).fit(rows)
    return unit_rows(fitted.cluster_centers_)


def _scores(images: Floats, centres: Floats) -> list[float]:
    def score(patches: Floats) -> float:
        cosines = (patches.astype(np.float32) @ centres.T).max(axis=1)
        return float(1 - np.sort(cosines)[:_WORST_PATCHES].mean())

    return list(map_quick(score, images))


def _head(extractor: Extractor, distances: Floats, alarm: float) -> LinearHead:
    """Count deviations of the normal images' scores from the alarm, where the odds are even."""
    weights = np.zeros((2, extractor.width), np.float32)
    weights[1, -1] = 1 / max(float(distances.std()), 0.01)
    return LinearHead(weights, np.array([0, -alarm * weights[1, -1]], np.float32))


def _reading(tokens: Graph, centres: Floats | None) -> Graph:
    """Return the graph to an image's unit patches or, given centres, to its heat and its score."""
    from tellapart.core.graph_builder import GraphBuilder

    rows, columns, width = tokens.session.get_outputs()[0].shape
    builder = GraphBuilder("pixels_in", np.uint8, tokens.session.get_inputs()[0].shape)
    op, count = builder.op, rows * columns
    patches = op("Reshape", builder.inline(tokens, "pixels_in")[0], [count, width])
    patches = op("Div", patches, op("Max", op("ReduceL2", patches, [1]), 1e-12))
    if centres is None:
        return builder.finish(patches=(op("Reshape", patches, [-1]), np.float32, [count * width]))
    heat = op("Sub", 1.0, op("ReduceMax", op("MatMul", patches, centres.T), [1], keepdims=0))
    score = op("ReduceMean", builder.largest(heat, min(count, _WORST_PATCHES)))
    return builder.finish(heat=(heat, np.float32, [count]), score=(score, np.float32, [1]))
