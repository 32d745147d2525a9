"""Two classes that differ by a planted 15-pixel mark on 2,000-pixel mosaics of real images.

usage: mosaics.py TASK MARK [BUDGET]

TASK holds train/<class>/ and test/<class>/, whose images make the training and the test mosaics.
MARK is square, cross or ring.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import TELLAPART, empty_cache, timed
from PIL import Image, ImageDraw

SIDE, PIECE, MARK = 2000, 200, 15
COUNTS = {"train": 100, "test": 50}


def plant(picture, mark, x, y):
    draw, box = ImageDraw.Draw(picture), (x, y, x + MARK - 1, y + MARK - 1)
    if mark == "square":
        draw.rectangle(box, fill=(255, 0, 0))
    elif mark == "ring":
        draw.ellipse(box, outline=(255, 255, 255), width=2)
    else:
        draw.rectangle((x + 6, y, x + 8, box[3]), fill=(255, 0, 255))
        draw.rectangle((x, y + 6, box[2], y + 8), fill=(255, 0, 255))


def write_mosaics(sources, folder, mark, count, rng):
    pieces = [np.asarray(Image.open(one).convert("RGB").resize((PIECE, PIECE))) for one in sources]
    for name in ("plain", "marked"):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            drawn = rng.integers(len(pieces), size=(SIDE // PIECE,) * 2)
            picture = Image.fromarray(np.vstack([np.hstack([pieces[n] for n in x]) for x in drawn]))
            if name == "marked":
                plant(picture, mark, *rng.integers(SIDE - MARK, size=2).tolist())
            picture.save(folder / name / f"{index}.jpg", quality=92)


if __name__ == "__main__":
    task, mark, budget = Path(sys.argv[1]), sys.argv[2], [*sys.argv[3:], 300][0]
    with tempfile.TemporaryDirectory() as name:
        scratch, rng = Path(name), np.random.default_rng(1)
        for split, count in COUNTS.items():
            write_mosaics(sorted(task.glob(f"{split}/*/*")), scratch / split, mark, count, rng)
        cache, run = empty_cache(scratch / "cache"), scratch / "run"
        command = TELLAPART, "train", scratch / "train", "-o", run, "--budget", budget
        seconds = timed(*command, cache=cache).seconds
        timed(TELLAPART, "evaluate", run, scratch / "test", "-o", scratch / "scores", cache=cache)
        trained, tested = (
            json.loads((folder / "summary.json").read_text())
            for folder in (run, scratch / "scores")
        )
        figures = {key: trained[key] for key in ("method", "estimate", "candidates")}
        print(json.dumps(figures | {"test": tested["test"], "train_s": seconds}))
