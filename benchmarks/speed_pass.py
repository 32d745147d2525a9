"""Every command and estimator, small and large, on inputs that no other benchmark uses.

Vectors are 12 × 12 colour patches of the test images of `trash`, and pictures are 97 × 131 crops
of those. A row gives our time, the fastest peer's, and the ratio.
"""

import asyncio
import contextlib
import io
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from common import TELLAPART, empty_cache, timed
from PIL import Image
from race import best_time, on_all_threads, run_chosen
from shipping import CLIENTS, load, started
from skimage import feature, transform
from sklearn import cluster, ensemble, mixture, neighbors, neural_network, svm, tree
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

import tellapart
from tellapart import classifiers, clustering, coding, evaluation, features, nets

CROP, PATCH = (97, 131), 12


@cache
def crops(data, count):
    rows, rng = tellapart.read_dataset(data / "trash/test").rows, np.random.default_rng(0)
    photos = [np.asarray(Image.open(row.source).convert("RGB").resize((200, 150))) for row in rows]
    picks = rng.integers(len(rows), size=count)
    corners = rng.integers((150 - CROP[0], 200 - CROP[1]), size=(count, 2))
    images = [
        photos[n][y:, x:][: CROP[0], : CROP[1]] for n, (y, x) in zip(picks, corners, strict=True)
    ]
    return np.array(images), np.array([rows[n].labels[0] for n in picks])


def vectors(data, count):
    images, labels = crops(data, 2000)
    rng = np.random.default_rng(count)
    picks = rng.integers(len(images), size=count)
    corners = rng.integers(np.subtract(CROP, PATCH), size=(count, 2))
    patches = [images[n, y:, x:][:PATCH, :PATCH] for n, (y, x) in zip(picks, corners, strict=True)]
    return np.reshape(patches, (count, -1)).astype(np.float32) / 255, labels[picks]


def row(title, sizes, jobs):
    """``jobs`` gives, for a size, our function and then the peers' by name."""
    cells = []
    for size in sizes:
        ours, peers = jobs(size)
        if size == sizes[0]:
            ours()  # Kernels are compiled at their first use.
        seconds, cell = best_time(ours, 0.6)[0], ""
        if times := {name: best_time(peer, 0.6)[0] for name, peer in peers.items()}:
            fastest = min(times, key=times.get)
            cell = f", {times[fastest] / seconds:.1f}x {fastest}"
        cells.append(f"{size:,}: {float(f'{1000 * seconds:.2g}'):,g} ms{cell}")
    print(f"| {title} | {' | '.join(cells)} |", flush=True)


def classifying(data):
    import faiss

    def fitting(ours, **peers):
        def jobs(size):
            rows, labels = vectors(data, size)

            def use(model):
                return lambda: model.fit(rows, labels).predict(rows[: size // 4])

            return use(ours), {name: use(peer) for name, peer in peers.items()}

        return jobs

    class Faiss:
        def fit(self, rows, _):
            self.index = faiss.IndexFlatL2(rows.shape[1])
            self.index.add(rows)
            return self

        def predict(self, rows):
            return self.index.search(rows, 5)

    knn, grid = neighbors.KNeighborsClassifier(), {"n_neighbors": [1, 3, 5, 9]}
    stumps = tree.DecisionTreeClassifier(max_depth=3, max_features="sqrt")
    for title, sizes, jobs in (
        (
            "KNNClassifier",
            (300, 30_000),
            fitting(classifiers.KNNClassifier(5), faiss=Faiss(), sklearn=knn),
        ),
        (
            "GaussianBayes",
            (300, 30_000),
            fitting(
                classifiers.GaussianBayes("shared"),
                sklearn=LinearDiscriminantAnalysis("lsqr", shrinkage=0.1),
            ),
        ),
        (
            "LinearClassifier",
            (300, 30_000),
            fitting(
                classifiers.LinearClassifier("softmax", alpha=1e-3, standardize=False),
                sklearn=_Logistic(1e-3),
            ),
        ),
        ("KernelSVM", (300, 4000), fitting(classifiers.KernelSVM(), sklearn=svm.SVC(C=10))),
        (
            "AdaBoost",
            (300, 4000),
            fitting(classifiers.AdaBoost(50), sklearn=ensemble.AdaBoostClassifier(stumps)),
        ),
        (
            "TunedClassifier",
            (300, 8000),
            fitting(
                classifiers.TunedClassifier(classifiers.KNNClassifier(), grid),
                sklearn=GridSearchCV(knn, grid),
            ),
        ),
        (
            "MLPClassifier",
            (300, 10_000),
            fitting(
                nets.MLPClassifier(epochs=5, batch_size=128, batch_norm=False, dropout=0),
                sklearn=neural_network.MLPClassifier((256, 256), max_iter=5, batch_size=128),
            ),
        ),
    ):
        row(title, sizes, jobs)

    def distances(size):
        rows = vectors(data, size)[0]
        ours = partial(classifiers.pairwise_distances, rows, rows, "l1")
        return ours, {"sklearn": partial(pairwise_distances, rows, rows, "l1", n_jobs=-1)}

    def auc(size):
        scores = (rng := np.random.default_rng(0)).random(size)
        truth = rng.random(size) < scores
        peers = {"sklearn": partial(roc_auc_score, truth, scores)}
        return lambda: evaluation.Roc.of(truth, scores).auc, peers

    row("pairwise_distances", (300, 3000), distances)
    row("Roc", (300, 1_000_000), auc)


class _Logistic:
    """The same objective as ours."""

    def __init__(self, alpha):
        self.alpha = alpha

    def fit(self, rows, labels):
        return LogisticRegression(C=1 / (2 * self.alpha * len(rows)), max_iter=2000).fit(
            rows, labels
        )


def clusters_and_codes(data):
    import spams
    import vlfeat

    def fitting(ours, **peers):
        def jobs(size):
            rows = vectors(data, size)[0]
            return partial(ours.fit, rows), {n: partial(one.fit, rows) for n, one in peers.items()}

        return jobs

    options = {"max_iter": 20, "tol": 0, "random_state": 0}
    ours, theirs = clustering.KMeans(24, **options), cluster.KMeans(24, n_init=1, **options)
    row("KMeans", (300, 50_000), fitting(ours, sklearn=theirs))
    ours = clustering.GaussianMixture(12, covariance="diagonal", **options)
    theirs = mixture.GaussianMixture(12, covariance_type="diag", reg_covar=1e-4, **options)
    row("GaussianMixture", (300, 20_000), fitting(ours, sklearn=theirs))
    ours, theirs = clustering.HierarchicalKMeans(2, 5), cluster.BisectingKMeans(32)
    row("HierarchicalKMeans", (300, 20_000), fitting(ours, sklearn=theirs))

    def centred(size):
        rows = vectors(data, size)[0]
        return normalize(rows - rows.mean(axis=0))

    def coded(coder, peers=lambda coder, rows: {}):
        coder.fit(centred(3000))
        return lambda size: (partial(coder.transform, rows := centred(size)), peers(coder, rows))

    def lasso(coder, rows):
        return {"SPAMS": partial(spams.lasso, rows.T, coder.dictionary_.T, lambda1=coder.alpha)}

    def nearest(coder, rows):
        return {"sklearn": partial(pairwise_distances_argmin, rows, coder.dictionary_)}

    sizes = (300, 30_000)
    row("SparseCoding", sizes, coded(coding.SparseCoding(atoms=300, batches=10), lasso))
    row("VectorQuantiser", sizes, coded(coding.VectorQuantiser(atoms=300), nearest))
    for coder in (
        coding.LLC(atoms=300),
        coding.LCC(atoms=300),
        coding.RBM(atoms=300, steps=20),
        coding.Autoencoder(atoms=300, steps=20),
    ):
        row(type(coder).__name__, sizes, coded(coder))
    for coder in (coding.VLAD(atoms=8), coding.SuperVector(atoms=8), coding.FisherVector(atoms=8)):
        row(type(coder).__name__, (300, 10_000), coded(coder))

    def sift(size):
        images = crops(data, 2000)[0][:size, :, :, 1].copy()
        theirs = partial(on_all_threads, partial(vlfeat.dense_sift, patch=16, step=6), images)
        return partial(features.DenseSIFT(patch=16, step=6).transform, images), {"VLFeat": theirs}

    row("DenseSIFT", (4, 1000), sift)


def describing(data):
    def each(ours, peer=None, name="skimage"):
        def jobs(size):
            images = crops(data, 2000)[0][:size]
            peers = {name: partial(on_all_threads, peer, images)} if peer else {}
            return partial(ours.fit(images[:50]).transform, images), peers

        return jobs

    def lbp(image):
        codes = feature.local_binary_pattern(image[:, :, 1], 8, 1, "nri_uniform")
        return np.bincount(codes.astype(np.intp).ravel(), minlength=59)

    def colours(image):
        return np.bincount(
            (image.reshape(-1, 3) >> 6) @ np.array([16, 4, 1], np.uint8), minlength=64
        )

    def pixels(image):
        return np.asarray(Image.fromarray(image).resize((32, 32)), np.float32).ravel()

    polar = partial(transform.warp_polar, output_shape=(32, 16), channel_axis=2)
    hog, sizes = partial(feature.hog, cells_per_block=(2, 2), channel_axis=2), (4, 500)
    row("HOG", sizes, each(features.HOG(), hog))
    row("LBP", sizes, each(features.LBP(), lbp))
    row("ColourHistogram", sizes, each(features.ColourHistogram(), colours, "NumPy"))
    row("RawPixels", sizes, each(features.RawPixels(size=32), pixels, "Pillow"))
    row("PolarTransform", sizes, each(features.PolarTransform(), polar))
    row("WhitenedPatches", sizes, each(features.WhitenedPatches(step=6)))
    row("BackboneTokens", (4, 60), each(features.BackboneTokens(size=112)))
    row(
        "CodedFeatures",
        (50, 500),
        each(coding.CodedFeatures(descriptor=features.DenseSIFT(), coder=coding.LLC())),
    )
    for kind in (nets.CNNClassifier, nets.ResNetClassifier, nets.STNClassifier):

        def jobs(size, kind=kind):
            images, labels = (part[:size] for part in crops(data, 2000))
            return partial(kind(epochs=1, size=32).fit, images, labels), {}

        row(kind.__name__, (64, 1000), jobs)


def _write(data, folder, count, start):
    images, labels = (part[start : start + count] for part in crops(data, 2000))
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{number}.jpg", quality=90)
    return folder


def _fastai(folder):
    """Return the seconds of fastai's stock ResNet-18 to label the files, in a running program."""
    from fastai.vision.all import ImageDataLoaders, Resize, vision_learner

    options = {"valid_pct": 0.2, "item_tfms": Resize(224), "bs": 32, "num_workers": 0}
    learner = vision_learner(ImageDataLoaders.from_folder(folder, **options), "resnet18.tv_in1k")
    files = sorted(folder.glob("*/*"))
    with learner.no_bar():
        return best_time(lambda: learner.get_preds(dl=learner.dls.test_dl(files)), 0.6)[0]


def _cleanvision(folder):
    script = f"import cleanvision; cleanvision.Imagelab({str(folder)!r}).find_issues(verbose=False)"
    return timed(sys.executable, "-c", script).seconds


def commands(data):
    """The model is that of `train --fast`. The commands share a feature cache that starts empty."""
    table = {}
    with tempfile.TemporaryDirectory() as name:
        for size in (40, 800):
            (scratch := Path(name, str(size))).mkdir()
            old, new = (
                _write(data, scratch / "old", size, 0),
                _write(data, scratch / "new", size, size),
            )
            run, cache = scratch / "run", empty_cache(scratch / "cache")
            with contextlib.redirect_stdout(io.StringIO()):
                fastai = _fastai(new)
            for title, arguments, peer in (
                ("train --fast", (old, "-o", run, "--no-find-groups"), None),
                ("predict", (run, new), ("fastai", fastai)),
                ("evaluate", (run, new), None),
                ("compare", (run, run, new), None),
                ("report", (run,), None),
                ("decide", (run, "--abstain-below", 0.3), None),
                ("export", (run, "-o", scratch / "model.onnx"), None),
                ("add", (run, new, "-o", scratch / "more"), None),
                ("inspect --quick", (new,), ("CleanVision", _cleanvision(new))),
                ("cluster", (old, "-o", scratch / "clusters", "--size", 112), None),
            ):
                seconds = timed(TELLAPART, *title.split(), *arguments, cache=cache).seconds
                ratio = f", {peer[1] / seconds:.1f}x {peer[0]}" if peer else ""
                table.setdefault(title, []).append(f"{size}: {seconds:.2g} s{ratio}")
            model, files = tellapart.load(run), sorted(new.glob("*/*"))
            seconds = best_time(partial(model.predict, files), 0.6)[0]
            cell = f"{size}: {seconds:.2g} s, {fastai / seconds:.1f}x fastai"
            table.setdefault("Model.predict", []).append(cell)
            with started(TELLAPART, "serve", run, "--port", 0) as (port, _):
                bodies, clients = (
                    [file.read_bytes() for file in files],
                    1 if size < 100 else CLIENTS,
                )
                start, done = time.perf_counter(), asyncio.run(load(port, bodies, clients, 4))[0]
                speed = len(done) / (time.perf_counter() - start)
            cell = f"{clients} at once: {speed:.0f}/s, {speed * fastai / size:.1f}x fastai"
            table.setdefault("serve", []).append(cell)
    for title, cells in table.items():
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    run_chosen(__doc__, [classifying, clusters_and_codes, describing, commands])
