"""Whether codes of the backbone's tokens would help the default classifier as further views.

usage: token_views.py DATA

It reads only training splits, up to 400 images of each. Every mix of the default classifier is also
tried with a third of its weight given to one coded view, and all are averaged as usual.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

import tellapart
from tellapart.classifiers.ridge import fit_dual
from tellapart.coding import LLC, VLAD, FisherVector, SparseCoding, VectorQuantiser
from tellapart.core.progress import SILENT
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.conversion import Conversion
from tellapart.evaluation.folds import FoldPlan, link_groups, members_of
from tellapart.evaluation.metric import Metric
from tellapart.features import BackboneTokens
from tellapart.features.default_views import default_extractor
from tellapart.features.weights import find_weights
from tellapart.search.catalogue import PENALTIES, mixes_for
from tellapart.search.heads import blend
from tellapart.search.scales import feature_scales

TASKS = ("eurosat", "flowers", "scenes15", "signs", "solar", "steel", "trash")
CODERS = {
    "VLAD": VLAD(atoms=32),
    "Fisher": FisherVector(atoms=32),
    "triangle": VectorQuantiser(atoms=512, assignment="triangle"),
    "LLC": LLC(atoms=512),
    "sparse": SparseCoding(atoms=512, batches=20),
}


def gram(rows):
    rows = rows - rows.mean(axis=0)
    rows *= feature_scales(rows.var(axis=0), {"all": slice(None)})
    return rows @ rows.T


def held_out(grams, truth, plan):
    targets, folds = np.eye(truth.max() + 1, dtype=np.float32)[truth], members_of(plan.folds)
    scores = np.array([fit_dual(one, targets, p, folds)[1] for one in grams for p in PENALTIES])
    names = dict.fromkeys(map(str, range(len(scores))), 0)
    result = blend(names, scores, truth, plan, Metric(), np.random.default_rng(0))
    loss = np.square(result.held_out.scores - targets[plan.judged]).sum(axis=1).mean()
    return 100 * result.corrected.mean(), loss


def task_figures(folder, extractor):
    dataset = tellapart.read_dataset(
        folder, groups=r"(\d+/\d+)_" if "signs" in folder.parts else None
    )
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset.rows))[:400])
    images, truth = dataset.images[rows], np.unique(dataset.labels, return_inverse=True)[1][rows]
    plan = FoldPlan.of(truth, link_groups([dataset.groups[row] for row in rows]), rows < 0)
    views = np.array(list(extractor.stream(images.named())), np.float32)
    grams = {name: gram(views[:, view]) for name, view in extractor.views.items()}
    mixes = [sum(share * grams[v] for v, share in mix.items()) for mix in mixes_for(grams).values()]
    figures = {"none": held_out(mixes, truth, plan)}
    for depth in ("middle", "late"):
        tokens = np.array(
            [d.values for d in BackboneTokens(depth=depth).fit(images).describe(images)]
        )
        flat = tokens.reshape(-1, tokens.shape[2])
        sets = normalize(PCA(128).fit(flat[::3]).transform(flat)).reshape(len(tokens), -1, 128)
        for name, coder in CODERS.items():
            coded = gram(coder.fit(sets.reshape(-1, 128)[::3]).transform_sets(sets))
            wider = mixes + [(2 * mix + coded) / 3 for mix in mixes]
            figures[f"{name}, {depth}"] = held_out(wider, truth, plan)
    return figures


if __name__ == "__main__":
    default = default_extractor(
        Conversion(224), find_weights(DEFAULT_BACKBONE, SILENT), "cpu", SILENT
    )
    results = [task_figures(Path(sys.argv[1], task, "train"), default) for task in TASKS]
    for view in results[0]:
        own, plain = (np.array([figures[name] for figures in results]) for name in (view, "none"))
        gains = " ".join(f"{gain:+.1f}" for gain in own[:, 0] - plain[:, 0])
        print(f"| {view} | {own[:, 0].mean():.2f} | {(own / plain)[:, 1].mean():.3f} | {gains} |")
