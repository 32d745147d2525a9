"""Networks on the CPU: accuracy within a budget, fine-tuning beside a peer, and transformers."""

import json
import os
import sys
import tempfile
import time
from bisect import bisect
from pathlib import Path

import numpy as np
from common import TELLAPART, empty_cache, timed
from published import report
from race import images_and_labels, run_chosen
from sklearn.base import clone

import tellapart
from tellapart.nets import CNNClassifier, MLPClassifier, STNClassifier


def signs(data):
    report(data, "signs", {"finetune": ""}, options=["--budget", 300])


def fashion(data):
    report(data, "fashion-mnist", {"cnn": 91.6}, options=["--budget", 300])


def peer(data):
    """The least budget that reaches a peer's accuracy. $PEER is a script as speed.py takes it."""
    for task in ("eurosat", "signs", "trash"):
        theirs = json.loads(
            timed(sys.executable, os.environ["PEER"], data / task).output.splitlines()[-1]
        )
        for budget in (30, 60, 120, 240):
            with tempfile.TemporaryDirectory() as folder:
                run, cache = Path(folder, "run"), empty_cache(Path(folder, "cache"))
                options = "-o", run, "--method", "finetune", "--budget", budget
                took = timed(TELLAPART, "train", data / task / "train", *options, cache=cache)
                timed(
                    TELLAPART,
                    "evaluate",
                    run,
                    data / task / "test",
                    "-o",
                    Path(folder, "test"),
                    cache=cache,
                )
                summary = json.loads(Path(folder, "test/summary.json").read_text(encoding="utf-8"))
            ours = summary["test"]["accuracy"]
            print(
                f"| {task} | {100 * theirs['accuracy']:.1f} in {theirs['train_s']:.0f} s "
                f"| {100 * ours:.1f} in {took.seconds:.0f} s "
                f"| {took.seconds / theirs['train_s']:.2f} "
                f"| `{summary['method']}` |",
                flush=True,
            )
            if ours >= theirs["accuracy"]:
                break


PARAMETERS, STEPS, COPIES = 400_000, 3000, 4


def parameters(model, images, labels):
    fitted = clone(model).set_params(steps=1).fit(images[:200], labels[:200])
    return sum(weights.numel() for weights in fitted.network_.parameters())


def sized(make, images, labels):
    """Return the model whose dense width brings it nearest to PARAMETERS."""
    widths = range(8, 2048)
    place = bisect(widths, PARAMETERS, key=lambda width: parameters(make(width), images, labels))
    return make(widths[place])


def transformers(data, kinds=("R", "RTS")):
    """The four networks of Jaderberg et al., at equal parameters and steps."""
    (images, labels), (test, truth) = (
        images_and_labels(data, "mnist", split) for split in ("train", "test")
    )
    images, labels = np.tile(images, (COPIES, 1, 1)), np.tile(labels, COPIES)
    for kind in kinds:
        train, new = tellapart.distort(images, kind, 0), tellapart.distort(test, kind, 1)
        for name, make in networks(kind).items():
            model, start = sized(make, train, labels), time.perf_counter()
            error = 1 - model.fit(train, labels).score(new, truth)
            print(
                f"| {kind} | {name} | {parameters(model, train, labels):,} | {100 * error:.2f} "
                f"| {time.perf_counter() - start:.0f} s |",
                flush=True,
            )


def networks(kind):
    common = {"steps": STEPS, "shift": 0, "colour": 0, "dropout": 0}
    looking = common | ({"shrink": 2, "zoom": 0.75} if kind == "RTS" else {})
    stages = {"channels": (32, 64), "kernel": (9, 7), "depth": 1, "padding": "none"}
    return {
        "MLP": lambda width: MLPClassifier(hidden=(width, width), **common),
        "ST-MLP": lambda width: STNClassifier(
            channels=None, hidden=(width, width), localiser="dense", optimizer="adamw", **looking
        ),
        "CNN": lambda width: CNNClassifier(hidden=(width, width), **stages, **common),
        "ST-CNN": lambda width: STNClassifier(hidden=(width, width), **stages, **looking),
    }


if __name__ == "__main__":
    run_chosen(__doc__, [signs, fashion, peer, transformers])
