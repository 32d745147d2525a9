"""Time and memory of `train` on 1,000 and on 10,000 image files.

usage: scaling.py DATA [TRAIN OPTION]...

DATA is any data set of 10,000 images or more, such as an .npz of CIFAR-10.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import TELLAPART, empty_cache, prepare_backbone, timed
from PIL import Image

import tellapart

dataset, options = tellapart.read_dataset(sys.argv[1]), sys.argv[2:]
images, labels = dataset.images, dataset.labels
seconds = []
with tempfile.TemporaryDirectory() as name:
    prepare_backbone(Path(name), *options)
    for count in (1_000, 10_000):
        scratch = Path(name, str(count))
        for row in range(count):
            path = scratch / "images" / labels[row] / f"{row}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[row].squeeze()).save(path)
        command = [
            TELLAPART,
            "train",
            scratch / "images",
            "-o",
            scratch / "run",
            "--overwrite",
            *options,
        ]
        cache = empty_cache(scratch / "cache")
        first, again = timed(*command, cache=cache), timed(*command, cache=cache)
        figures = {
            "images": count,
            "seconds": first.seconds,
            "peak_gb": first.peak_gb,
            "again_s": again.seconds,
            "estimate": json.loads((scratch / "run/summary.json").read_text())["estimate"],
        }
        print(json.dumps(figures), flush=True)
        seconds.append(first.seconds)
print(json.dumps({"times_as_long": seconds[1] / seconds[0]}))
