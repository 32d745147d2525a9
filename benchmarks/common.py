"""What the benchmarks share: running the command with a cache of its own, and timing it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tellapart.core.settings import cache_folder

TELLAPART = str(Path(sys.executable).with_name("tellapart"))


class Timed(NamedTuple):
    seconds: float
    peak_gb: float
    output: str


def timed(*command, cache=None):
    """Run a whole command, and return its wall time, peak memory and standard output."""
    environment = os.environ | ({"TELLAPART_CACHE": str(cache)} if cache else {})
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, env=environment)
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Failed: {command}")
    return Timed(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def empty_cache(folder):
    """Return a cache folder with no features, which shares the user's exported backbones."""
    backbones = cache_folder() / "backbones"
    backbones.mkdir(parents=True, exist_ok=True)
    folder.mkdir()
    (folder / "backbones").symlink_to(backbones)
    return folder


def prepare_backbone(scratch, *options):
    """Pay for the one-off download and export, by training on four made-up images."""
    rng = np.random.default_rng(0)
    for index in range(4):
        path = scratch / "warm-up" / str(index % 2) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(path)
    timed(TELLAPART, "train", scratch / "warm-up", "-o", scratch / "warm-up-run", *options)
