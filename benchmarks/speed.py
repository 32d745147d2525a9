"""Whole-command times on one task, beside a peer.

usage: speed.py TASK [PEER.py]

TASK holds train/<class>/ and test/<class>/. PEER.py is run as `python PEER.py TASK`, and prints a
JSON line with `train_s`.
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from common import TELLAPART, empty_cache, prepare_backbone, timed
from PIL import Image

PHOTOS = 200


def write_photos(sources, folder):
    """Write 12-megapixel mosaics of real images, with the grain and the quality of a phone's."""
    rng = np.random.default_rng(0)
    tiles = [np.asarray(Image.open(path).convert("RGB").resize((400, 300))) for path in sources]
    grain = rng.normal(0, 3, (3000, 4000, 1)).astype(np.int16)
    folder.mkdir()
    for index in range(PHOTOS):
        rows = [
            np.hstack([tiles[n] for n in row]) for row in rng.integers(len(tiles), size=(10, 10))
        ]
        pixels = (np.vstack(rows) + grain).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.jpg", quality=92)
    return sorted(folder.iterdir())


def show(**figures):
    print(json.dumps(figures), flush=True)


task = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    prepare_backbone(scratch)
    cache, run = empty_cache(scratch / "cache"), scratch / "run"
    first = timed(TELLAPART, "train", task / "train", "-o", run, cache=cache).seconds
    again = timed(TELLAPART, "train", task / "train", "-o", scratch / "again", cache=cache).seconds
    show(train_s=first, again_s=again, again_share=again / first)
    if len(sys.argv) > 2:
        peer = json.loads(timed(sys.executable, sys.argv[2], task).output.splitlines()[-1])
        show(peer=peer, times_as_fast=peer["train_s"] / first)

    small = sorted(task.glob("test/*/*"))[:PHOTOS]
    show(
        predict_one_s=median(timed(TELLAPART, "predict", run, small[0]).seconds for _ in range(7)),
        help_s=median(timed(TELLAPART, "--help").seconds for _ in range(7)),
    )
    large = write_photos(small, scratch / "photos")
    speeds = [
        len(files) / timed(TELLAPART, "predict", run, *files).seconds for files in (small, large)
    ]
    show(
        small_per_s=speeds[0],
        large_per_s=speeds[1],
        large_share=speeds[1] / speeds[0],
        large_mb=large[0].stat().st_size / 1e6,
    )
