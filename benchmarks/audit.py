"""Wrong labels beside cleanlab, near copies beside CleanVision, and what the report costs."""

import contextlib
import io
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from common import TELLAPART, timed
from honesty import tasks
from PIL import Image
from race import images_and_labels, run_chosen

import tellapart
from tellapart.audit import find_duplicates, find_suspects
from tellapart.core.cache import FeatureCache
from tellapart.evaluation.folds import link_groups


def clocked(job, *arguments):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        result = job(*arguments)
    return result, time.perf_counter() - start


def cleanlab_suspects(features, labels):
    from cleanlab.classification import CleanLearning

    peer = CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1})
    return np.flatnonzero(peer.find_label_issues(features, labels)["is_label_issue"])


def suspects(data):
    """Flip a tenth of the labels, five times, and find them from DINOv2's class token."""
    table = []
    for task in tasks(data):
        dataset = tellapart.read_dataset(task / "train")
        extractor = (
            tellapart.ImageClassifier()
            .fit(dataset.images, dataset.labels)
            .model_.members[0]
            .extractor
        )
        views = np.array(list(extractor.stream(dataset.images.named(), FeatureCache())), np.float32)
        features, truth = (
            views[:, extractor.views["class_late"]],
            np.unique(dataset.labels, return_inverse=True)[1],
        )
        # The peer's logistic regression is better and faster at one of these scales than as given.
        centred = (features - features.mean(axis=0)) / np.sqrt(features.var(axis=0).sum())
        jobs = [(lambda *given: find_suspects(*given)[0], features)]
        jobs += [(cleanlab_suspects, rows) for rows in (features, centred, 4 * centred)]
        rng, figures = np.random.default_rng(0), []
        for _ in range(5):
            flipped, labels = rng.choice(len(truth), len(truth) // 10, replace=False), truth.copy()
            labels[flipped] += rng.integers(1, truth.max() + 1, len(flipped))
            results = [clocked(job, rows, labels % (truth.max() + 1)) for job, rows in jobs]
            figures.append(
                [
                    (2 * np.isin(found, flipped).sum() / (len(found) + len(flipped)), s)
                    for found, s in results
                ]
            )
        scores, seconds = np.mean(figures, axis=0)[:, 0], np.median(figures, axis=0)[:, 1]
        best = 1 + scores[1:].argmax()
        table.append((scores[0], scores[best], seconds[0], seconds[best]))
        print(
            "| {} | {:.2f} | {:.2f} | {:.3f} s | {:.3f} s |".format(task.name, *table[-1]),
            flush=True,
        )
    print("| Mean | {:.2f} | {:.2f} | {:.3f} s | {:.3f} s |".format(*np.mean(table, axis=0)))


def saved_again(picture, file, rng):
    """Resize by 0.4 to 1.5 times with some filter, and save as a JPEG of quality 40 to 95."""
    scale, kinds = rng.uniform(0.4, 1.5), list(Image.Resampling)[2:]
    size = [max(24, round(side * scale)) for side in picture.size]
    resized = picture.convert("RGB").resize(size, kinds[rng.integers(len(kinds))])
    resized.save(file, "JPEG", quality=int(rng.integers(40, 96)))


def cleanvision_sets(files):
    from cleanvision import Imagelab

    lab, places = (
        Imagelab(filepaths=files, verbose=False),
        {file: at for at, file in enumerate(files)},
    )
    kinds = ("exact_duplicates", "near_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    return [[places[file] for file in same] for kind in kinds for same in lab.info[kind]["sets"]]


def found_among(sets, count, originals):
    """Return the share of the planted copies found, and how many other images were joined."""
    groups = link_groups([None] * count, pairs=[(same[0], row) for same in sets for row in same])
    first = count - len(originals)
    return np.mean(groups[originals] == groups[first:]), first - len(np.unique(groups[:first]))


def duplicates(data):
    """Copies planted among the tasks' training images, and among photos of 3 megapixels."""
    rng = np.random.default_rng(1)
    small = [file for task in tasks(data) for file in sorted(task.glob("train/*/*"))]
    for name, sources, side in (
        ("tasks", small, 0),
        ("large", sorted(data.glob("flowers/train/*/*")), 2000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{number}{file.suffix}" for number, file in enumerate(sources)]
            for source, file in zip(sources, files, strict=True):
                if side:
                    Image.open(source).resize((side, side * 3 // 4)).save(file, quality=90)
                else:
                    shutil.copy(source, file)
            originals = rng.choice(len(files), len(files) // 10, replace=False)
            for original in originals:
                files.append(f"{folder}/{len(files)}.jpg")
                saved_again(Image.open(files[original]), files[-1], rng)
            for finder in (find_duplicates, cleanvision_sets):
                clocked(finder, files[:20])
                sets, seconds = clocked(finder, files)
                share, others = found_among(sets, len(files), originals)
                print(
                    f"| {name}, {len(files):,} | {finder.__name__} | {share:.1%} | {others} | "
                    f"{seconds:.1f} s |",
                    flush=True,
                )


def scaling(data):
    """CIFAR-10 and Fashion-MNIST in memory, with 500 planted copies."""
    rng = np.random.default_rng(1)
    pool = [
        image
        for name in ("cifar10", "fashion-mnist")
        for image in images_and_labels(data, name, "train")[0]
    ]
    for count in (10_000, 30_000, 100_000):
        images = [pool[row] for row in rng.choice(len(pool), count - 500, replace=False)]
        originals = rng.choice(len(images), 500, replace=False)
        for original in originals:
            saved_again(Image.fromarray(images[original]), file := io.BytesIO(), rng)
            images.append(np.asarray(Image.open(file)))
        sets, seconds = clocked(find_duplicates, images)
        share, others = found_among(sets, count, originals)
        print(f"| {count:,} | {share:.1%} | {others} | {seconds:.1f} s |", flush=True)


def report(data):
    """The whole `report` command, which also loads the model and lists the images again."""
    for task in tasks(data):
        with tempfile.TemporaryDirectory() as run:
            timed(TELLAPART, "train", task, "-o", run)
            seconds, size = (
                timed(TELLAPART, "report", run).seconds,
                Path(run, "report.html").stat().st_size,
            )
            print(f"| {task.name} | {seconds:.1f} s | {size / 1e6:.1f} MB |", flush=True)


if __name__ == "__main__":
    run_chosen(__doc__, [suspects, duplicates, scaling, report])
