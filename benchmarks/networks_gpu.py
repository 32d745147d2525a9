"""Networks on a GPU. Each job should have a process of its own, so that it pays for warming up."""

import tempfile
import time
from pathlib import Path

import numpy as np
from race import images_and_labels, run_chosen

import tellapart
from tellapart.nets import CNNClassifier, ResNetClassifier

DEVICE = "cuda"


def from_scratch(data, model):
    train, test = (images_and_labels(data, "cifar10", split) for split in ("train", "test"))
    start = time.perf_counter()
    model.set_params(device=DEVICE, mirror=True).fit(*train)
    seconds = time.perf_counter() - start
    labels = model.predict(test[0])
    same = np.mean(labels == model.set_params(device="cpu").predict(test[0]))
    print(
        f"| {model} | {np.mean(labels == test[1]):.2%} | {seconds:.1f} s "
        f"| {same:.2%} the same on a CPU |"
    )


def cifar(data):
    """From images in memory, as airbench is timed."""
    from_scratch(
        data,
        CNNClassifier(
            channels=(64, 256, 256), epochs=10, batch_size=1000, learning_rate=0.02, views=6
        ),
    )


def resnet(data):
    """He et al.'s recipe, with a straight fall of the rate in place of their two drops."""
    recipe = {"optimizer": "sgd", "weight_decay": 1e-4, "label_smoothing": 0, "colour": 0}
    from_scratch(data, ResNetClassifier(steps=64_000, **recipe))


def finetune(data):
    """Each task within 20 s, scored from its model file on the CPU."""
    scores = []
    for task in sorted(path.parent for path in data.glob("*/train")):
        train, test = (tellapart.read_dataset(task / split) for split in ("train", "test"))
        model = tellapart.ImageClassifier(20, method="finetune", device=DEVICE).fit(
            train.images, train.labels
        )
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder))
            scores.append(np.mean(tellapart.load(folder).predict(test.images) == test.labels))
        print(
            f"| {task.name} | {scores[-1]:.1%} | {model.summary_['seconds']:.0f} s "
            f"| `{model.summary_['method']}` |",
            flush=True,
        )
    print(f"| Mean | {np.mean(scores):.1%} |")


if __name__ == "__main__":
    run_chosen(__doc__, [cifar, resnet, finetune])
