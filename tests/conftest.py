import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from tellapart.core.errors import WeightsUnavailableError
from tellapart.core.progress import SILENT
from tellapart.features.weights import find_weights

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers fill the cores already, and idle BLAS threads would spin on them.
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    threadpool_limits(1)
    torch.set_num_threads(1)

SHARED = Path(__file__).parents[2] / "shared"
DIGITS = load_digits()
QUICK = ("--method", "ridge", "--backbone", "none", "--size", "64")
HOSTILE = "<img src=x onerror=alert(1)>[red]\x1b[2J"
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    ),
]


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # Parallel workers share it, so that each backbone is exported once.
        base = tmp_path_factory.getbasetemp()
        base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
        patch.setenv("TELLAPART_CACHE", str(base / "cache"))
        yield


@pytest.fixture
def cache_folder(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("TELLAPART_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "features"


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs the sample data in ../shared/{name}")
    return SHARED / name


def weights_or_skip(name):
    try:
        return find_weights(name, SILENT)
    except WeightsUnavailableError:
        pytest.skip(f"needs the weights of {name}, which cannot be downloaded")


def digits(digit, count, start=0):
    """Return 8-bit pictures of one digit."""
    return (DIGITS.images[DIGITS.target == digit][start : start + count] * 15).astype(np.uint8)


def write_classes(root, classes, count=6, start=0):
    """Write a folder of PNG files per class. ``classes`` maps each name to the digit it shows."""
    for name, digit in classes.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for index, pixels in enumerate(digits(digit, count, start), start):
            Image.fromarray(pixels).save(root / name / f"{index}.png")
    return root


def scenes(count, rng, side=48):
    """Return smooth, unrelated colour pictures."""
    coarse = rng.integers(30, 226, size=(count, 6, 6, 3), dtype=np.uint8)
    return np.array([Image.fromarray(one).resize((side, side), Image.BICUBIC) for one in coarse])


def another_view(image, rng):
    """Move an image a little, change its light and add noise."""
    moved = np.roll(image, rng.integers(-2, 3, 2), (0, 1)) * rng.uniform(0.85, 1.15)
    return (moved + rng.normal(0, 4, image.shape)).clip(0, 255).astype(np.uint8)


def summary(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def command(*arguments):
    return [sys.executable, "-m", "tellapart", *map(str, arguments)]


def tellapart(*arguments, expect=0, env=None, **options):
    """Run the command as a user would, and check how it ended."""
    result = subprocess.run(
        command(*arguments),
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1"} | (env or {}),
        **options,
    )
    assert result.returncode == expect, result.stderr
    assert "Traceback" not in result.stderr
    return result


@pytest.fixture
def run_on(tmp_path):
    """Train in this process without a backbone, and return the summary."""
    from tellapart.data.layouts import read_dataset
    from tellapart.search.ledger import Ledger
    from tellapart.search.options import Options
    from tellapart.search.summary import summarise_run
    from tellapart.search.training import train

    def run(data, groups=None):
        ledger = Ledger(SILENT)
        result = train(
            read_dataset(data, groups=groups),
            Options(None, 64, methods=("ridge",)),
            ledger,
            started=0,
        )
        return summarise_run(result, ledger, 0)

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=not is_root)


@pytest.fixture
def visit(browser):
    """Open a report, which must ask for nothing, raise nothing and fit the window."""
    troubles = []

    def opened(folder, width=1100):
        page, address = (
            browser.new_page(viewport={"width": width, "height": 800}),
            (folder / "report.html").as_uri(),
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda asked: asked.url == address or troubles.append(asked.url))
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (folder / "report.html").stat().st_size < 10e6
        return page

    yield opened
    assert troubles == []


@contextmanager
def serving(*arguments, **options):
    """Start a command that prints its address, and yield that and the process."""
    with subprocess.Popen(
        command(*arguments), stdout=subprocess.PIPE, text=True, **options
    ) as server:
        try:
            yield re.search(r"http://\S+/", server.stdout.readline())[0], server
        finally:
            server.kill()
