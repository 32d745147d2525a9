"""Whether the scores can be trusted: intervals, grouping, chance level and unfamiliar images."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from common import TELLAPART, timed
from PIL import Image
from race import images_and_labels, run_chosen

import tellapart
from tellapart.core.cache import FeatureCache
from tellapart.evaluation import wilson

POOLS = ("mnist", "fashion-mnist", "cifar10")
DRAWS, IMAGES, VIEWS, POOL, SUBJECTS = 70, 300, 4, 4000, 750


def tasks(data):
    return sorted(path.parent for path in data.glob("*/train"))


def another_view(image, rng):
    """Turn by up to 5°, move by 4% of the side, change the light by 15%, and add noise."""
    shift = tuple(rng.uniform(-0.04, 0.04, 2) * len(image))
    moved = Image.fromarray(image).rotate(
        rng.uniform(-5, 5), Image.Resampling.BILINEAR, translate=shift
    )
    lit = np.asarray(moved) * rng.uniform(0.85, 1.15) + rng.normal(0, 3, image.shape)
    return lit.clip(0, 255).astype(np.uint8)


def coverage(data):
    """Train on 300 images, independent or 4 views each of 75 subjects; score on 3,000 others."""
    for name in POOLS:
        rng = np.random.default_rng(0)
        images, labels = (part[-POOL:] for part in images_and_labels(data, name, "train"))
        subjects = np.append(np.arange(POOL), np.arange(SUBJECTS).repeat(VIEWS - 1))
        images, labels = (
            np.array([another_view(images[at], rng) for at in subjects]),
            labels[subjects],
        )
        [member] = tellapart.ImageClassifier(size=112).fit(images[:99], labels[:99]).model_.members
        with FeatureCache() as cache:
            features = np.array(
                list(member.extractor.stream(tellapart.Images(images).named(), cache))
            )
        for count, among in ((IMAGES, POOL), (IMAGES // VIEWS, SUBJECTS)):
            figures = []
            for _ in range(DRAWS):
                drawn = rng.choice(among, count, replace=False)
                rows = (
                    drawn
                    if count == IMAGES
                    else rng.permutation(np.flatnonzero(np.isin(subjects, drawn)))
                )
                fresh = rng.choice(np.setdiff1d(np.arange(POOL), drawn), 10 * IMAGES, replace=False)
                fitted = tellapart.ImageClassifier(size=112).fit(images[rows], labels[rows])
                model, (estimate, low, high) = fitted.model_, fitted.estimate_.values()
                head = model.members[0].head
                scores = features[fresh].astype(np.float32) @ head.weights.T + head.bias
                truth = np.mean(
                    model.classes_[model.decision(model.calibration(scores))] == labels[fresh]
                )
                plain = wilson(estimate, count)
                figures.append(
                    (
                        low <= truth <= high,
                        (high - low) / (plain.high - plain.low),
                        estimate - truth,
                    )
                )
            held, width, error = np.mean(figures, axis=0)
            print(
                f"| {name} | {count} | {held:.1%} | {width:.2f} | {100 * error:+.1f} |", flush=True
            )


def summary_of(folder, run, *options):
    timed(TELLAPART, "train", folder, "-o", run, "--overwrite", *options)
    return json.loads((run / "summary.json").read_text(encoding="utf-8"))


def grouping(data):
    """Each task's estimate with and without looking for groups, and with its names scrambled."""
    for task in tasks(data):
        with tempfile.TemporaryDirectory() as name:
            run, scrambled = Path(name, "run"), Path(name, "scrambled")
            files = sorted(task.glob("t*/*/*"))
            for number, file in zip(
                np.random.default_rng(0).permutation(len(files)), files, strict=True
            ):
                (folder := scrambled / file.parent.relative_to(task)).mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copy(file, folder / f"{number}{file.suffix}")
            cells = [
                f"{summary_of(task / 'train', run, '--no-find-groups')['estimate']['accuracy']:.1%}"
            ]
            for summary in (summary_of(task, run), summary_of(scrambled, run)):
                estimate, test = summary["estimate"]["accuracy"], summary["test"]["accuracy"]
                cells.append(
                    f"{estimate:.1%} in {summary['grouping']['groups']:,} groups; test {test:.1%}"
                )
            print(f"| {task.name} | {' | '.join(cells)} |", flush=True)


def shuffled(data):
    """Twenty shuffles of the labels of 200 images, with many candidates."""
    images = images_and_labels(data, "cifar10", "train")[0][:200]
    many = ["ridge", "pixels+knn", "hog+knn", "hog+svm", "hog+bayes", "lbp+softmax", "colour+knn"]
    for name, method in (("default", None), ("seven methods", many), ("kNN", "pixels+knn")):
        rng, figures = np.random.default_rng(0), []
        for _ in range(20):
            model = tellapart.ImageClassifier(
                method=method, size=None if method == "pixels+knn" else 56
            )
            summary = model.fit(images, rng.permutation(200) % 2).summary_
            best = max(candidate["score"] for candidate in summary["candidates"])
            estimate, low, high = summary["estimate"].values()
            figures.append((len(summary["candidates"]), best, estimate, low <= 0.5 <= high))
        print(
            "| {} | {:.0f} | {:.1%} | {:.1%} | {:.0%} |".format(name, *np.mean(figures, axis=0)),
            flush=True,
        )


def unfamiliar(data):
    """The share flagged of a task's own test images, of other tasks', and of classes left out."""
    sets = {task.name: tellapart.read_dataset(task) for task in tasks(data)}

    def flagged(model, images):
        return [one.unfamiliar for one in model.model_.read(images.named(), FeatureCache())]

    rows = []
    for name, dataset in sets.items():
        train, test = dataset.split("train"), dataset.split("test")
        model, labels = (
            tellapart.ImageClassifier().fit(train.images, train.labels),
            np.array(train.labels),
        )
        others = [
            flagged(model, sets[other].split("test").images[::3]) for other in sets if other != name
        ]
        held = []
        for left_out in list(train.counts)[:3] if len(train.counts) > 2 else []:
            kept = labels != left_out
            without = tellapart.ImageClassifier().fit(train.images[kept], labels[kept])
            held.append(np.mean(flagged(without, test.images[np.array(test.labels) == left_out])))
        own = np.mean(flagged(model, test.images))
        rows.append((own, np.mean(list(map(np.mean, others))), np.mean(held) if held else np.nan))
        print("| {} | {:.1%} | {:.1%} | {:.1%} |".format(name, *rows[-1]), flush=True)
    print("| Mean | {:.1%} | {:.1%} | {:.1%} |".format(*np.nanmean(rows, axis=0)))


if __name__ == "__main__":
    run_chosen(__doc__, [coverage, grouping, shuffled, unfamiliar])
