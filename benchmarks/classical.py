"""The classical methods beside their fastest peers, on the same threads."""

from functools import partial

import numpy as np
from race import (
    images_and_labels,
    on_all_threads,
    photographs,
    pixels,
    race,
    run_chosen,
    sift_descriptors,
)
from skimage import feature
from sklearn import cluster, discriminant_analysis, mixture, naive_bayes
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tellapart.classifiers import (
    GaussianBayes,
    KNNClassifier,
    LinearClassifier,
    TunedClassifier,
    loss_and_gradient,
)
from tellapart.clustering import GaussianMixture, KMeans
from tellapart.features import HOG, LBP, DenseSIFT


def knn(data):
    import faiss

    def row(title, metric, rows, queries):
        labels = np.arange(len(rows)) % 10

        def ours():
            return KNNClassifier(5, metric=metric).fit(rows, labels).predict(queries)

        def theirs():
            index = faiss.IndexFlat(rows.shape[1], getattr(faiss, f"METRIC_{metric.upper()}"))
            index.add(rows)
            return index.search(queries, 5)[1]

        def compare(_, found):
            own = KNNClassifier(5, metric=metric).fit(rows, labels).kneighbors(queries)[1]
            return f"{(own[:, :, None] == found[:, None]).any(axis=2).mean():.2%} of neighbours"

        race(f"kNN {metric.upper()}, {title}", ours, {"faiss": theirs}, compare)

    fashion = pixels(data, "fashion-mnist", "train")[0], pixels(data, "fashion-mnist", "test")[0]
    sift = sift_descriptors(data, 105_000)
    noise = np.random.default_rng(0).standard_normal((22_000, 1000), np.float32)
    for metric in ("l2", "l1"):
        row("Fashion-MNIST", metric, *fashion)
        row("100,000 SIFT, 5,000 queries", metric, *np.split(sift, [100_000]))
        row("20,000 × 1,000 noise, 2,000 queries", metric, *np.split(noise, [20_000]))


def kmeans(data):
    import faiss

    def row(title, rows, count):
        options = {"n_clusters": count, "init": rows[:count], "max_iter": 20, "tol": 0}

        def by_faiss():
            found = faiss.Kmeans(rows.shape[1], count, niter=20, max_points_per_centroid=len(rows))
            found.train(rows, init_centroids=rows[:count])
            return found.index.search(rows, 1)[0].sum(dtype=float)

        def by_scikit_learn(algorithm):
            return cluster.KMeans(n_init=1, algorithm=algorithm, **options).fit(rows).inertia_

        peers = {name: partial(by_scikit_learn, name.lower()) for name in ("Lloyd", "Elkan")}
        race(
            f"k-means, {title}, {count:,} centres",
            lambda: KMeans(**options).fit(rows).inertia_,
            peers | {"faiss": by_faiss},
            lambda ours, theirs: f"objective × {ours / theirs:.4f}",
        )

    colours = photographs(data, "flowers", 100, "RGB", (100, 100))[0].reshape(-1, 3)
    row("100,000 SIFT", sift_descriptors(data, 100_000), 1024)
    row("Fashion-MNIST", pixels(data, "fashion-mnist", "train")[0], 10)
    row("1,000,000 colours", np.random.default_rng(0).permutation(colours).astype(np.float32), 16)


def _tuned(title, loss, rows, labels, alphas, peers):
    """Everyone tries each penalty roughly on one split, and then fits the best to all rows."""
    rows, labels = StandardScaler().fit_transform(rows), np.unique(labels, return_inverse=True)[1]
    split = np.split(np.random.default_rng(0).permutation(len(rows)), [len(rows) * 5 // 6])

    def ours():
        tuned = TunedClassifier(
            LinearClassifier(loss, standardize=False), {"alpha": alphas}, cv=[split]
        )
        return tuned.fit(rows, labels).best_estimator_, tuned.best_params_["alpha"]

    def theirs(fit):
        training, held_out = ((rows[part], labels[part]) for part in split)
        return fit(training, held_out, (rows, labels), alphas)

    def objective(model, alpha):
        scores = rows @ model.coef_.T + model.intercept_
        return loss_and_gradient(scores, labels, loss)[0] + alpha * np.square(model.coef_).sum()

    def compare(own, other):
        if own[1] != other[1]:
            own = (
                LinearClassifier(loss, alpha=other[1], standardize=False).fit(rows, labels),
                other[1],
            )
        return f"objective × {objective(*own) / objective(*other):.4f}"

    race(title, ours, {name: partial(theirs, fit) for name, fit in peers.items()}, compare)


def _logistic(solver, training, held_out, whole, alphas):
    model, tried = LogisticRegression(solver=solver, tol=1e-3, max_iter=2000, warm_start=True), []
    for alpha in alphas:
        model.set_params(C=1 / (2 * alpha * len(training[1]))).fit(*training)
        tried.append((model.score(*held_out), alpha, model.coef_, model.intercept_))
    _, alpha, model.coef_, model.intercept_ = max(tried, key=lambda one: one[:2])
    return model.set_params(C=1 / (2 * alpha * len(whole[1])), tol=3e-4).fit(*whole), alpha


def _liblinear(training, held_out, whole, alphas):
    def fit(alpha, rows, labels, roughness):
        return LinearSVC(C=1 / (2 * alpha * len(rows)), dual=True, tol=0.1 * roughness).fit(
            rows, labels
        )

    scores = on_all_threads(lambda alpha: fit(alpha, *training, 10).score(*held_out), alphas[::-1])
    _, alpha = max(zip(scores, alphas[::-1], strict=True))
    return fit(alpha, *whole, 1), alpha


def _linear_inputs(data):
    scenes, names = photographs(data, "scenes15", 1500, "L", (128, 128))
    yield "Fashion-MNIST", *pixels(data, "fashion-mnist", "train"), [0.03, 0.003, 0.0003]
    yield "1,500 × 8,100 HOG", HOG().transform(scenes), names, [3, 0.3, 0.03]


def softmax(data):
    peers = {solver: partial(_logistic, solver) for solver in ("newton-cg", "lbfgs")}
    for title, *problem in _linear_inputs(data):
        _tuned(f"Softmax, {title}", "softmax", *problem, peers)


def svm(data):
    """liblinear's primal solver took three times as long as its dual on 12,000 of the images."""
    peers = {"LinearSVC": _liblinear}
    for title, *problem in _linear_inputs(data):
        _tuned(f"SVM, {title}", "one_vs_rest", *problem, peers)


def gaussians(data):
    rows, labels = pixels(data, "fashion-mnist", "train")
    queries, truth = pixels(data, "fashion-mnist", "test")
    peers = {
        "shared": discriminant_analysis.LinearDiscriminantAnalysis("lsqr", shrinkage=0.1),
        "separate": discriminant_analysis.QuadraticDiscriminantAnalysis(
            solver="eigen", shrinkage=0.1
        ),
        "diagonal": naive_bayes.GaussianNB(),
    }

    def accuracy(model):
        return model.fit(rows, labels).score(queries, truth)

    for covariance, peer in peers.items():
        race(
            f"Bayes, {covariance}, Fashion-MNIST",
            partial(accuracy, GaussianBayes(covariance)),
            {"scikit-learn": partial(accuracy, peer)},
            "accuracy {:.1%} against {:.1%}".format,
        )
    sift = sift_descriptors(data, 50_000)
    for covariance, count in (("diagonal", 64), ("full", 8)):
        options = {"n_components": count, "max_iter": 10, "tol": 0, "random_state": 0}
        peer = mixture.GaussianMixture(covariance_type=covariance[:4], **options)
        race(
            f"EM, {count} {covariance}, 50,000 SIFT",
            partial(GaussianMixture(covariance=covariance, **options).fit, sift),
            {"scikit-learn": partial(peer.fit, sift)},
            lambda *both: "log-likelihood {:.1f} against {:.1f}".format(
                *(m.score(sift) for m in both)
            ),
        )


def _cosine(ours, theirs, width=None):
    ours, theirs = (np.reshape(values, (-1, width or len(ours[0]))) for values in (ours, theirs))
    norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return f"cosine {np.mean((ours * theirs).sum(axis=1)[norms > 0] / norms[norms > 0]):.4f}"


def sift(data):
    from vlfeat import dense_sift

    for title, images, patch, step in (
        ("200 of 256 × 256, step 4", photographs(data, "scenes15", 200, "L", (256, 256))[0], 16, 4),
        (
            "50 of 640 × 480, patch 20, step 7",
            photographs(data, "trash", 50, "L", (640, 480))[0],
            20,
            7,
        ),
    ):
        describe = DenseSIFT(patch=patch, step=step).describe
        race(
            f"Dense SIFT, {title}",
            lambda describe=describe, images=images: [found.values for found in describe(images)],
            {
                "VLFeat": partial(
                    on_all_threads, partial(dense_sift, patch=patch, step=step), images
                )
            },
            partial(_cosine, width=128),
        )


def _histogram_inputs(data):
    yield "200 of 256 × 256", photographs(data, "scenes15", 200, "L", (256, 256))[0]
    yield "5,000 of 28 × 28", images_and_labels(data, "fashion-mnist", "train")[0][:5000]


def _either_way(function, images):
    return {
        "scikit-image": lambda: list(map(function, images)),
        "in threads": partial(on_all_threads, function, images),
    }


def hog(data):
    def theirs(image):
        return feature.hog(
            image, cells_per_block=(2, 2), channel_axis=2 if image.ndim == 3 else None
        )

    colour = "50 of 640 × 480, colour", photographs(data, "trash", 50, "RGB", (640, 480))[0]
    for title, images in [*_histogram_inputs(data), colour]:
        ours = partial(HOG(interpolate=False).transform, images)
        race(f"HOG, {title}", ours, _either_way(theirs, images), _cosine)


def lbp(data):
    def theirs(image):
        codes = feature.local_binary_pattern(image, 8, 1, "nri_uniform")[1:-1, 1:-1]
        return np.bincount(codes.astype(np.intp).ravel(), minlength=59) / codes.size

    for title, images in _histogram_inputs(data):
        race(
            f"LBP, {title}", partial(LBP().transform, images), _either_way(theirs, images), _cosine
        )


if __name__ == "__main__":
    run_chosen(__doc__, [knn, kmeans, softmax, svm, gaussians, sift, hog, lbp])
