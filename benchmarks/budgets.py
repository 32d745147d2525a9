"""What each budget buys on small cuts of other data sets, and how well it is kept."""

import json
import tempfile
from pathlib import Path

import numpy as np
from common import TELLAPART, empty_cache, timed
from race import images_and_labels, run_chosen

TRAINING, TEST, BUDGETS = 500, 500, (20, 80)


def sweep(data, name):
    """Each budget starts with an empty feature cache. The backbones must have been exported."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for split, count in (("train", TRAINING), ("test", TEST)):
            images, labels = images_and_labels(data, name, split)
            rows = np.random.default_rng(0).permutation(len(labels))[:count]
            np.savez(scratch / f"{split}.npz", images=images[rows], labels=labels[rows])
        for budget in BUDGETS:
            run, scores = scratch / f"run{budget}", scratch / f"scores{budget}"
            command = TELLAPART, "train", scratch / "train.npz", "-o", run, "--budget", budget
            seconds = timed(*command, cache=empty_cache(scratch / f"cache{budget}")).seconds
            timed(TELLAPART, "evaluate", run, scratch / "test.npz", "-o", scores)
            trained, tested = (
                json.loads((one / "summary.json").read_text()) for one in (run, scores)
            )
            figures = {"data": name, "budget": budget, "train_s": seconds}
            figures |= {"estimate": 100 * trained["estimate"]["accuracy"]}
            figures |= {"test": 100 * tested["test"]["accuracy"]}
            shown = {key: trained[key] for key in ("method", "size", "candidates")}
            print(json.dumps(figures | shown), flush=True)


def mnist(data):
    sweep(data, "mnist")


def fashion(data):
    sweep(data, "fashion-mnist")


def cifar(data):
    sweep(data, "cifar10")


if __name__ == "__main__":
    run_chosen(__doc__, [mnist, fashion, cifar])
