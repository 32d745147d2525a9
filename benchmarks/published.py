"""Published accuracies reproduced with `tellapart train --method`."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import TELLAPART, empty_cache, timed
from race import images_and_labels, run_chosen


def as_one_file(data, name, path, validation):
    """Write both splits to one .npz, with the last training images for validation if asked."""
    parts = [images_and_labels(data, name, split) for split in ("train", "test")]
    counts = [len(parts[0][1]) - validation, validation, len(parts[1][1])]
    images, labels = map(np.concatenate, zip(*parts, strict=True))
    np.savez(path, images=images, labels=labels, split=np.repeat(["train", "val", "test"], counts))
    return path


def report(data, name, methods, validation=0, options=()):
    """Train each method, and print its test accuracy beside the published one."""
    with tempfile.TemporaryDirectory() as folder:
        scratch, source = Path(folder), data / name
        if not (source / "train").is_dir():
            source = as_one_file(data, name, scratch / "data.npz", validation)
        for number, (method, published) in enumerate(methods.items()):
            run, cache = scratch / f"run{number}", empty_cache(scratch / f"cache{number}")
            took = timed(
                TELLAPART, "train", source, "-o", run, "--method", method, *options, cache=cache
            )
            summary = json.loads((run / "summary.json").read_text(encoding="utf-8"))
            test, estimate = (100 * summary[key]["accuracy"] for key in ("test", "estimate"))
            print(
                f"| {name} | `{summary['method']}` | {test:.2f} | {published} | {estimate:.1f} "
                f"| {took.seconds:.0f} s | {took.peak_gb:.2f} GB |",
                flush=True,
            )


def fashion(data):
    methods = {"knn:metric=l1": 85.4, "knn:metric=l2": 85.2, "svm": 83.6, "softmax": 84.2}
    report(data, "fashion-mnist", methods)


def cifar(data):
    methods = {
        "knn:k=1,metric=l1": 38.6,
        "knn:k=1,metric=l2": 35.4,
        "svm:loss=hinge": 39,
        "hog+colour:space=hue+svm:loss=hinge": 44,
    }
    report(data, "cifar10", methods, validation=5000)


def scenes(data):
    """Each named pipeline as it comes, and the largest Fisher vector that was tried."""
    methods = {"spm": 81.4, "scspm": 80.3, "llc": "", "fisher": ""}
    methods["rootsift:step=4+fisher:atoms=256,pca=80,scales=5"] = ""
    report(data, "scenes15", methods)


def coders(data):
    """Every coder on the same descriptors, into the same classifier."""
    options = "pyramid=1,2,4,normalisation=l2,scales=1,samples=100000,atoms=1024"
    names = [
        *(f"bow:assignment={how},{options}" for how in ("hard", "tree", "soft")),
        *(f"{name}:{options},pooling=max" for name in ("triangle", "rbm", "autoencoder")),
        *(f"{name}:{options}" for name in ("scspm", "lcc", "llc")),
        *(f"{name}:scales=1" for name in ("supervector", "vlad", "fisher")),
    ]
    report(data, "scenes15", {f"rootsift+{name}+svm:loss=one_vs_rest": "" for name in names})


def without_weights(data):
    for task in ("eurosat", "trash"):
        report(data, task, {"default": ""}, options=["--backbone", "none"])


def triangle(data):
    report(data, "cifar10", {"triangle": 77.9}, validation=5000)


def lcc(data):
    report(data, "mnist", {"pixels+lcc:atoms=4096,pca=64,mu=0.07": 98.1}, validation=10_000)


if __name__ == "__main__":
    run_chosen(__doc__, [fashion, cifar, scenes, coders, without_weights, triangle, lcc])
