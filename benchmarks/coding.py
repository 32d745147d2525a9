"""The coders beside SPAMS and VLFeat, on the same threads."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import spams
import vlfeat
from common import TELLAPART, empty_cache, timed
from PIL import Image
from race import on_all_threads, photographs, pixels, race, run_chosen, sift_descriptors
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import tellapart
from tellapart.coding import VLAD, FisherVector, SparseCoding, sparse_encode
from tellapart.core.settings import thread_count
from tellapart.features import DenseSIFT, WhitenedPatches


def _objective(rows, dictionary, alpha, codes):
    left = rows - codes.astype(np.float64) @ dictionary.astype(np.float64)
    return (np.square(left).sum() / 2 + alpha * abs(codes).sum()) / len(rows)


def _by_spams(rows, dictionary, alpha, threads=None):
    return spams.lasso(rows.T, dictionary.T, lambda1=alpha, numThreads=threads or thread_count()).T


def _patches(data):
    images = photographs(data, "flowers", 100, "RGB", (128, 128))[0]
    rows = WhitenedPatches(step=3).fit_transform(images).reshape(-1, 108)
    return normalize(np.random.default_rng(0).permutation(rows))


def lasso(data):
    def row(title, rows, atoms, alpha, count):
        dictionary = (
            SparseCoding(atoms=atoms, alpha=alpha, batches=20).fit(rows[count:]).dictionary_
        )
        problem = rows[:count], dictionary, alpha

        def compare(ours, theirs):
            ratio = _objective(*problem, ours) / _objective(*problem, theirs)
            return f"objective × {ratio:.6f}; {ours.nnz / count:.0f} atoms a code"

        race(
            f"Codes of {count:,} {title}, {atoms:,} atoms, λ = {alpha}",
            partial(sparse_encode, *problem, sparse_output=True),
            {"SPAMS": partial(_by_spams, *problem)},
            compare,
        )

    sift = sift_descriptors(data, 150_000)
    row("SIFT", sift, 1024, 0.15, 50_000)
    row("SIFT", sift, 128, 0.3, 50_000)
    row("SIFT", sift, 1024, 0.01, 5_000)
    row("SIFT", sift, 4096, 0.15, 10_000)
    row("whitened patches", _patches(data), 512, 0.1, 20_000)
    row(
        "Fashion-MNIST images",
        normalize(pixels(data, "fashion-mnist", "train")[0]),
        2048,
        0.05,
        5_000,
    )


def dictionary(data):
    def row(title, rows, atoms, alpha, iterations):
        held_out, training = rows[:10_000], rows[10_000:]

        def objective(found):
            return _objective(held_out, found, alpha, sparse_encode(held_out, found, alpha))

        def theirs():
            options = {"lambda1": alpha, "numThreads": thread_count(), "verbose": False}
            return spams.trainDL(training.T, K=atoms, batchsize=512, iter=iterations, **options).T

        def ours(batches):
            return SparseCoding(atoms=atoms, alpha=alpha, batches=batches).fit(training).dictionary_

        goal, batches = objective(theirs()), 10
        while objective(ours(batches)) > goal and batches < 2 * iterations:
            batches = round(1.3 * batches)
        race(
            f"Dictionary of {atoms:,} atoms, {title}; SPAMS takes {iterations:,} batches",
            partial(ours, batches),
            {"SPAMS": theirs},
            lambda *both: "held-out objective {:.5f} against {:.5f}".format(*map(objective, both)),
        )

    row("SIFT", sift_descriptors(data, 210_000), 1024, 0.15, 400)
    row("whitened patches", _patches(data), 256, 0.1, 300)


def aggregation(data):
    def row(title, images, atoms):
        sample = np.concatenate(images[::4])
        mixture, words = FisherVector(atoms=atoms).fit(sample), VLAD(atoms=atoms).fit(sample)
        model = (
            part.astype(np.float32)
            for part in (mixture.weights_, mixture.dictionary_, mixture.variances_)
        )
        peers = {
            mixture: partial(lambda *given: vlfeat.fisher(given[-1], *given[:-1]), *model),
            words: partial(vlfeat.vlad, centres=words.dictionary_),
        }

        def theirs(function):
            with threadpool_limits(1):
                return on_all_threads(
                    lambda rows: vlfeat.one_thread() or function(rows).ravel(), images
                )

        for coder, peer in peers.items():
            race(
                f"{type(coder).__name__}, {title}, {atoms} atoms",
                partial(coder.transform_sets, images),
                {"VLFeat": partial(theirs, peer)},
                lambda *both: (
                    f"cosine {np.einsum('nd,nd', *map(np.array, both)) / len(images):.5f}"
                ),
            )

    scenes = photographs(data, "scenes15", 100, "L", (256, 256))[0]
    sift = DenseSIFT(step=4, root=True, contrast=0).transform(scenes).reshape(100, -1, 128)
    centred = sift - sift.mean(axis=(0, 1))
    axes = np.linalg.eigh(np.cov(centred[::10].reshape(-1, 128).T))[1][:, -80:].astype(np.float32)
    row("100 × 3,721 SIFT in 80 dimensions", centred @ axes, 256)
    row("400 × 400 whitened patches", _patches(data)[:160_000].reshape(400, 400, -1), 32)


def pipeline(data):
    """ScSPM from files to predictions. The peer is given its penalty, and we choose ours."""
    dataset, start = tellapart.read_dataset(data / "scenes15"), time.perf_counter()
    training, test = dataset.split("train"), dataset.split("test")

    def describe(row):
        image = Image.open(row.source).convert("L").resize((256, 256), Image.Resampling.BICUBIC)
        return vlfeat.dense_sift(np.asarray(image), 16, 6)

    sample = np.concatenate([rows[::4] for rows in on_all_threads(describe, training.rows[::6])])
    options = {"lambda1": 0.15, "numThreads": thread_count(), "verbose": False}
    atoms = spams.trainDL(sample.T, K=1024, batchsize=512, iter=400, **options).T
    cells = np.ravel_multi_index((np.indices((41, 41)).reshape(2, -1) * 6 + 8) // 64, (4, 4))

    def features(row):
        codes, finest = (
            _by_spams(describe(row), atoms, 0.15).tocoo(),
            np.zeros((16, 1024), np.float32),
        )
        np.maximum.at(finest, (cells[codes.row], codes.col), np.abs(codes.data))
        quarters = finest.reshape(2, 2, 2, 2, -1).max(axis=(1, 3))
        return np.concatenate([finest.max(axis=0), quarters.ravel(), finest.ravel()])

    rows, queries = (normalize([features(row) for row in part.rows]) for part in (training, test))
    accuracy = LinearSVC(C=10).fit(rows, training.labels).score(queries, test.labels)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        run, cache = Path(folder, "run"), empty_cache(Path(folder, "cache"))
        ours = timed(
            TELLAPART, "train", data / "scenes15", "-o", run, "--method", "sift+scspm", cache=cache
        )
        own = json.loads((run / "summary.json").read_text(encoding="utf-8"))["test"]["accuracy"]
    print(
        f"| ScSPM on scenes15 | {ours.seconds:.3g} s, {ours.peak_gb:.2f} GB | {seconds:.3g} s "
        f"| {seconds / ours.seconds:.1f}x | accuracy {own:.1%} against {accuracy:.1%} |"
    )


if __name__ == "__main__":
    run_chosen(__doc__, [lasso, dictionary, aggregation, pipeline])
