"""Timing tellapart beside its peers in one process, and the data that the races use."""

import argparse
import gzip
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import tellapart
from tellapart.core.settings import thread_count

_RUNS, _SECONDS_FOR_REPEATS = 5, 6


def run_chosen(description, jobs):
    """Run the jobs that the command line names, or all of them."""
    by_name = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="a folder; docs/benchmarks.md says what it holds")
    parser.add_argument("jobs", nargs="*", help=" ".join(by_name))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.jobs or by_name:
        by_name[name](arguments.data)


def best_time(function, seconds=_SECONDS_FOR_REPEATS):
    """Return the least time of up to five runs, and the result. A long job runs once."""
    times = []
    while len(times) < _RUNS and sum(times) < seconds:
        time.sleep(0.2)  # The last run's idle threads spin for a while.
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def race(title, ours, peers, compare):
    """Print one row. ``compare`` says how our result and the fastest peer's agree."""
    seconds, result = best_time(ours)
    timed = {name: best_time(peer) for name, peer in peers.items()}
    fastest, theirs = min(timed.values(), key=lambda pair: pair[0])
    listed = "; ".join(f"{name} {pair[0]:.3g} s" for name, pair in timed.items())
    ratio = f"{fastest / seconds:.1f}x"
    print(
        f"| {title} | {seconds:.3g} s | {listed} | {ratio} | {compare(result, theirs)} |",
        flush=True,
    )


def on_all_threads(function, items):
    """Give a peer that has no threads of its own as many as we have."""
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))


@cache
def images_and_labels(data, name, split):
    if name != "fashion-mnist":
        with np.load(data / f"{name}-{split}.npz") as archive:
            return archive["images"], archive["labels"]
    prefix = data / name / {"train": "train", "test": "t10k"}[split]
    images, labels = (
        np.frombuffer(gzip.decompress(Path(f"{prefix}-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    return images[16:].reshape(-1, 28, 28).copy(), labels[8:].astype(int)


def pixels(data, name, split):
    images, labels = images_and_labels(data, name, split)
    return images.reshape(len(images), -1).astype(np.float32), labels


@cache
def photographs(data, task, count, mode, shape):
    """Return a spread of a task's training images, resized to (width, height), and their labels."""
    rows = tellapart.read_dataset(data / task / "train").rows
    rows = [rows[index] for index in np.linspace(0, len(rows) - 1, count).astype(int)]
    images = [np.asarray(Image.open(row.source).convert(mode).resize(shape)) for row in rows]
    return np.array(images), np.array([row.labels[0] for row in rows])


@cache
def sift_descriptors(data, count):
    images, _ = photographs(data, "scenes15", 300, "L", (256, 256))
    rows = tellapart.features.DenseSIFT().transform(images).reshape(-1, 128)
    return np.random.default_rng(0).permutation(rows[rows.any(axis=1)])[:count]
