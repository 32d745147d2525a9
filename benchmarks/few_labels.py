"""From no labels to a detector: words, clusters, labelling and good images alone.

The true labels stand in for the user. The `rare` and `latency` jobs need cifar10-test.npz and
cifar10-train.npz.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import TELLAPART, empty_cache, timed
from PIL import Image
from race import images_and_labels, run_chosen
from scipy.optimize import linear_sum_assignment
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.svm import OneClassSVM

import tellapart
from tellapart.core.cache import FeatureCache
from tellapart.core.progress import SILENT
from tellapart.core.settings import DEFAULT_BACKBONE, WORDS_BACKBONE
from tellapart.data.conversion import Conversion
from tellapart.data.label_file import LabelFile
from tellapart.features.default_views import default_extractor
from tellapart.features.weights import find_weights
from tellapart.search.heads import MixSearch
from tellapart.search.labelled import Labeller
from tellapart.search.labelling import ASKED, Sitting
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.pool import read_pool
from tellapart.search.starting import open_sitting

TASKS = ["eurosat", "flowers", "scenes15", "signs", "solar", "steel", "trash"]
CIFAR = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905
DRAWS, TIMED = 3, 16


def words(data):
    """The pipeline reads the names again for each image, so only some images go through it.

    Its accuracy is from its own model, processor and phrase, with the names read once.
    """
    from transformers import pipeline

    peer = pipeline("zero-shot-image-classification", model=WORDS_BACKBONE)
    for task in ("flowers", "scenes15"):
        test = tellapart.read_dataset(data / task / "test")
        names, paths = list(test.counts), [str(row.source) for row in test.rows]
        model = tellapart.zero_shot(names)
        list(model.classify(paths[:2]))
        start = time.perf_counter()
        ours = [answer.label for answer in model.classify(paths)]
        speed = len(paths) / (time.perf_counter() - start)
        texts = [f"This is a photo of {name}." for name in names]
        tokens = peer.tokenizer(texts, padding="max_length", return_tensors="pt")
        start, theirs = time.perf_counter(), []
        with torch.no_grad():
            meanings = normalize(peer.model.text_model(**tokens).pooler_output)
            for at in range(0, len(paths), 8):
                batch = [Image.open(path).convert("RGB") for path in paths[at : at + 8]]
                pixels = peer.image_processor(batch, return_tensors="pt")
                seen = peer.model.vision_model(**pixels).pooler_output.numpy()
                theirs += [names[best] for best in (seen @ meanings.T).argmax(axis=1)]
        bare = len(paths) / (time.perf_counter() - start)
        some, start = slice(0, None, len(paths) // TIMED), time.perf_counter()
        piped = [found[0]["label"] for found in peer(paths[some], candidate_labels=names)]
        piped_speed = len(piped) / (time.perf_counter() - start)
        assert piped == theirs[some]
        right = [np.mean(np.array(labels) == test.labels) for labels in (ours, theirs)]
        print(
            f"| {task} | {right[0]:.1%} | {right[1]:.1%} | {speed:.1f} | {piped_speed:.2f} | "
            f"{bare:.1f} |",
            flush=True,
        )


def clusters(data):
    for task in TASKS:
        test = tellapart.read_dataset(data / task / "test")
        cells, count = [], len(test.counts)
        for method in ("kmeans", "mixture", "tree"):
            found = tellapart.cluster(test.images, count, method=method)
            table = contingency_matrix(test.labels, found.labels)
            cells.append(f"{table[linear_sum_assignment(-table)].sum() / len(test):.1%}")
        print(f"| {task} | {count} | {found.suggested} | {' | '.join(cells)} |", flush=True)


def views_of(images):
    weights = find_weights(DEFAULT_BACKBONE, SILENT)
    extractor = default_extractor(Conversion(224), weights, "cpu", SILENT)
    with FeatureCache() as cache:
        return np.array(list(extractor.stream(images.named(), cache))), extractor.views


def normal(data):
    with tempfile.TemporaryDirectory() as scratch:
        options = "--normal-only", "--normal", "working", "-o", Path(scratch, "run")
        cache = empty_cache(Path(scratch, "cache"))
        seconds = timed(TELLAPART, "train", data / "solar", *options, cache=cache).seconds
        details = json.loads(Path(scratch, "run/summary.json").read_text())["test_details"]
    print(f"| tellapart, {seconds:.0f} s | {details['headline']} | {details['detection']} |")
    dataset = tellapart.read_dataset(data / "solar")
    training, test = dataset.split("train"), dataset.split("test")
    good, views = views_of(training.images[np.array(training.labels) == "working"])
    new, is_bad = views_of(test.images)[0], np.array(test.labels) == "defective"
    peers = {
        "kNN": lambda a, b: NearestNeighbors(n_neighbors=1).fit(a).kneighbors(b)[0][:, 0],
        "kNN of 5": lambda a, b: NearestNeighbors(n_neighbors=5).fit(a).kneighbors(b)[0].mean(1),
        "OneClassSVM": lambda a, b: -OneClassSVM().fit(a).score_samples(b),
        "IsolationForest": lambda a, b: -IsolationForest(random_state=0).fit(a).score_samples(b),
        "LOF": lambda a, b: -LocalOutlierFactor(novelty=True).fit(a).score_samples(b),
    }
    whole = [name for name in views if name.startswith(("class", "mean"))]
    for name, peer in peers.items():
        parts = ([normalize(x[:, views[view]].astype("f4")) for x in (good, new)] for view in whole)
        areas = [roc_auc_score(is_bad, peer(*part)) for part in parts]
        print(f"| {name} | {max(areas):.3f} | best of {len(whole)}: {whole[np.argmax(areas)]} |")


def asked_in_turn(pool, labels, folder, table):
    """Return the pool's rows in the order that the page would have them trained on."""
    sitting = Sitting(pool, folder, LabelFile(table), sorted(set(labels)), {})
    rows, order = {entry.fingerprint: row for row, entry in enumerate(pool.entries)}, []
    while tiles := sitting.grid().tiles:
        sitting.confirm({tile.id: labels[rows[tile.id]] for tile in tiles})
        order += [rows[tile.id] for tile in tiles if not tile.is_check]
    return np.array(order + sorted(set(range(len(labels))) - set(order)))


def labels_needed(data):
    """Both ways train the default classifier on their labels, and are scored on the test images.

    Each draw shuffles the hashes, and so the page's random order.
    """
    ratios = []
    for task in TASKS:
        whole, rng = tellapart.read_dataset(data / task), np.random.default_rng(0)
        training, test = whole.split("train"), whole.split("test")
        pool = read_pool(training, Options(), Ledger(SILENT))
        (features, views), new = views_of(training.images), views_of(test.images)[0].astype("f4")

        def accuracy(rows, pool=pool, features=features, views=views, new=new, test=test):
            entries = [pool.entries[row]._replace(unit=row) for row in rows]
            if len({entry.label for entry in entries}) < 2:
                return 0.0
            part = Labeller(Ledger(SILENT), str, None, Options())(entries)
            search = MixSearch(features[rows], views, part, np.random.default_rng(0), SILENT)
            head, blend = search.head(), search.blend
            answers = blend.decision(blend.calibration(new @ head.weights.T + head.bias))
            return np.mean(np.array(part.classes)[answers] == test.labels)

        orders = {"page": [], "random": [rng.permutation(len(training)) for _ in range(DRAWS)]}
        for _ in range(DRAWS):
            entries = [one._replace(fingerprint=rng.bytes(8).hex()) for one in pool.entries]
            with tempfile.TemporaryDirectory() as scratch:
                own, table = pool._replace(entries=entries), Path(scratch, "labels.csv")
                orders["page"].append(asked_in_turn(own, training.labels, data / task, table))
        everything, needed = accuracy(np.arange(len(training))), {}
        for name, draws in orders.items():
            count, below = ASKED, None
            while count < len(training):
                gap = everything - 0.02 - np.mean([accuracy(order[:count]) for order in draws])
                if gap <= 0:
                    count -= (count - below[0]) * gap / (gap - below[1]) if below else 0
                    break
                count, below = ASKED * -(-count * 13 // (10 * ASKED)), (count, gap)
            needed[name] = min(round(count), len(training))
        ratios.append([needed["page"], needed["random"]])
        print(f"| {task} | {len(training)} | {everything:.1%} | {ratios[-1]} |", flush=True)
    page, random = np.transpose(ratios)
    print(
        f"Means {page.mean():.0f} and {random.mean():.0f}; mean ratio {np.mean(page / random):.2f}"
    )


def rare(data):
    """Each class of CIFAR-10 in turn is 100 of 5,000 images. Random checks count as shown."""
    images, labels = images_and_labels(data, "cifar10", "test")
    by_class = [np.flatnonzero(labels == number)[:545] for number in range(10)]
    for number, name in enumerate(CIFAR):
        others = np.transpose([own for own in by_class if own is not by_class[number]]).ravel()
        cells = []
        with tempfile.TemporaryDirectory() as scratch:
            folder, example = Path(scratch, "images"), Path(scratch, "example")
            folder.mkdir()
            example.mkdir()
            for row in [*by_class[number][:100], *others[:4900]]:
                Image.fromarray(images[row]).save(folder / f"{row}.png")
            Image.fromarray(images[by_class[number][100]]).save(example / "one.png")
            for at, start in enumerate([{}, {"examples": example, "use_words": False}]):
                table, ledger = Path(scratch, f"{at}.csv"), Ledger(SILENT)
                sitting = open_sitting(folder, table, Options(), ledger, classes=[name], **start)
                shown = []
                while len(shown) < 250:
                    tiles = sitting.grid(name).tiles
                    shown += (hits := [labels[int(one.name[:-4])] == number for one in tiles])
                    pairs = zip(tiles, hits, strict=True)
                    sitting.confirm({one.id: name if hit else "other" for one, hit in pairs})
                cells.append(sum(shown[:250]))
        print(f"| {name} | {cells[0]} | {cells[1]} |", flush=True)


def latency(data):
    """In Chromium, from Enter until the next grid's pictures are drawn.

    The images are read at 42 pixels to save time; the vectors are as long as at any size.
    """
    from playwright.sync_api import sync_playwright

    images, labels = images_and_labels(data, "cifar10", "train")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        (folder := Path(scratch, "images")).mkdir()
        for row, image in enumerate(images):
            Image.fromarray(image).save(folder / f"{row}.png", compress_level=1)
        options = "--no-words", "--size", "42", "-o", Path(scratch, "labels.csv"), "--classes"
        command = [TELLAPART, "label", folder, *options, *CIFAR[:9]]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = server.stdout.readline().split()[2]
                page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
                page.goto(address)
                times = []
                for _ in range(20):
                    page.wait_for_selector("body[aria-busy=false]")
                    for name in page.eval_on_selector_all(
                        "#grid img", "all => all.map(x => x.alt)"
                    ):
                        page.keyboard.press("123456789x"[labels[int(name[:-4])]])
                    times.append(page.evaluate(_TIMED_ENTER))
            finally:
                server.terminate()
    print(
        f"| {len(images):,} images | median {np.median(times):.0f} ms | most {max(times):.0f} ms |"
    )


_TIMED_ENTER = """async () => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
  while (document.body.ariaBusy === "true") await new Promise((go) => setTimeout(go, 2));
  return performance.now() - start;
}"""


def several(data):
    """Each image joins two CIFAR-10 images side by side, and has the labels of both."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import StandardScaler

    def pairs(split):
        images, labels = (part[:1000] for part in images_and_labels(data, "cifar10", split))
        marks = np.eye(10, dtype=int)[labels]
        return np.concatenate([images[::2], images[1::2]], axis=2), marks[::2] | marks[1::2]

    (images, marks), (new, truth) = pairs("train"), pairs("test")
    (known, views), fresh = views_of(tellapart.Images(images)), views_of(tellapart.Images(new))[0]
    start = time.perf_counter()
    model = tellapart.ImageClassifier().fit(images, marks)
    seconds, estimate = time.perf_counter() - start, model.summary_["estimate_details"]
    print(f"Estimate: {estimate['mean_average_precision']}, exact {estimate['accuracy']}")
    exact = (model.predict(new) == truth).all(axis=1).mean()
    print(f"Test {average_precision_score(truth, model.predict_proba(new)):.3f}, exact {exact:.3f}")
    scaler = StandardScaler().fit(known[:, views["class_late"]])
    known, fresh = (
        scaler.transform(x[:, views["class_late"]].astype("f4")) for x in (known, fresh)
    )
    peer = OneVsRestClassifier(LogisticRegression()).fit(known, marks)
    print(
        f"Peer {average_precision_score(truth, peer.predict_proba(fresh)):.3f}; ours "
        f"{seconds:.1f} s"
    )


def adding(data):
    """A tenth class for `eurosat`, whose images are not in the cache."""
    with tempfile.TemporaryDirectory() as scratch:
        *old, new = sorted((data / "eurosat" / "train").resolve().iterdir())
        (folder := Path(scratch, "images")).mkdir()
        for one in old:
            (folder / one.name).symlink_to(one)
        cache, run = empty_cache(Path(scratch, "cache")), Path(scratch, "run")
        first = timed(TELLAPART, "train", folder, "-o", run, cache=cache).seconds
        added = timed(TELLAPART, "add", run, new, "--class", new.name, cache=cache).seconds
    print(f"| train {first:.1f} s | add {added:.1f} s |")


if __name__ == "__main__":
    run_chosen(__doc__, [words, clusters, normal, labels_needed, rare, latency, several, adding])
