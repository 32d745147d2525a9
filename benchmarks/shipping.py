"""The exported file, the server, and jobs that are large or spread over Ray.

The `files` and `images` jobs need the CIFAR-10 archives.
"""

import asyncio
import csv
import io
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import count, cycle
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import onnxruntime
import psutil
from common import TELLAPART, empty_cache, prepare_backbone, timed
from PIL import Image
from race import images_and_labels, on_all_threads, run_chosen

import tellapart

TASKS = ["eurosat", "flowers", "scenes15", "signs", "solar", "steel", "trash"]
HERE = Path(__file__).parent
CLIENTS, MINUTES = 16, 10


def exported(data):
    """The files are decoded as the docs show, with no code of tellapart's."""
    for task in TASKS:
        with tempfile.TemporaryDirectory() as scratch:
            run, file = Path(scratch, "run"), Path(scratch, "model.onnx")
            timed(TELLAPART, "train", data / task, "-o", run)
            timed(TELLAPART, "export", run, "-o", file)
            paths = [row.source for row in tellapart.read_dataset(data / task / "test").rows]
            model, settings = tellapart.load(run), onnxruntime.SessionOptions()
            settings.intra_op_num_threads = 1
            session = onnxruntime.InferenceSession(file, settings)

        def answer(path, session=session):
            pixels = np.asarray(Image.open(path).convert("RGB"))
            return session.run(["probabilities", "name"], {"image": pixels})

        probabilities, names = map(np.array, zip(*on_all_threads(answer, paths), strict=True))
        same, gap = names == model.predict(paths), abs(probabilities - model.predict_proba(paths))
        print(f"| {task} | {len(paths)} | {same.mean():.2%} | {gap.max():.1g} |", flush=True)


@contextmanager
def started(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield urlsplit(server.stdout.readline().split()[2]).port, psutil.Process(server.pid)
        finally:
            server.terminate()


async def load(port, bodies, clients, seconds, watch=None):
    """Return each request's end, duration and status, and the server's memory each minute.

    The clients write HTTP by hand, since they share the server's cores.
    """
    done, memory, start, bodies = [], [], time.perf_counter(), cycle(bodies)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < start + seconds:
            body = b'--b\r\nContent-Disposition: form-data; name="images"; filename="a.jpg"\r\n\r\n'
            body += next(bodies) + b"\r\n--b--\r\n"
            writer.write(
                b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n"
                b"Content-Type: multipart/form-data; boundary=b\r\n\r\n" % len(body) + body
            )
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            done.append(((now := time.perf_counter()) - start, now - sent, int(head.split()[1])))
            if watch and now - start > 60 * (len(memory) + 0.9):
                memory.append(round(watch.memory_info().rss / 1e6))
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return np.array(done), memory


def server(data):
    paths = [row.source for row in tellapart.read_dataset(data / "trash/test").rows]
    bodies = [path.read_bytes() for path in paths]
    with tempfile.TemporaryDirectory() as run:
        timed(TELLAPART, "train", data / "trash/train", "-o", run)
        model = tellapart.load(run)
        list(model.classify(paths[:2]))
        start = time.perf_counter()
        list(model.classify(paths[:400]))
        print(f"predict, without its start: {400 / (time.perf_counter() - start):.1f} images/s")
        with started(TELLAPART, "serve", run, "--port", 0) as (port, process):
            own = []
            for path in paths[:100]:
                start = time.perf_counter()
                list(model.classify([path]))
                own.append(time.perf_counter() - start)
            alone = np.median(asyncio.run(load(port, bodies[:100], 1, sum(own)))[0][:, 1])
            print(f"One client: {1000 * alone:.1f} ms; the model: {1000 * np.median(own):.1f} ms")
            done, memory = asyncio.run(load(port, bodies, CLIENTS, 60 * MINUTES, process))
    errors = (done[:, 2] != 200).sum()
    print(
        f"Server: {len(done) / done[-1, 0]:.1f} images/s, {errors} errors of {len(done)}; MB "
        f"{memory}"
    )
    for kind in ("threads", "loop"):
        with started(sys.executable, HERE / "plain_server.py", kind) as (port, _):
            asyncio.run(load(port, bodies, 1, 1))
            done = asyncio.run(load(port, bodies, CLIENTS, 25))[0]
        assert (done[:, 2] == 200).all()
        print(f"Plain handler, {kind}: {len(done) / done[-1, 0]:.1f} images/s", flush=True)


def write_cifar(data, folder, splits):
    number = count()
    for split in splits:
        for image, label in zip(*images_and_labels(data, "cifar10", split), strict=True):
            (folder / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{label}/{next(number)}.png", compress_level=1)
    return folder


def files(data):
    """A model without a backbone, whose speed would hide any growth in the rest."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder, run = write_cifar(data, scratch / "test", ["test"]), scratch / "run"
        options = "--backbone", "none", "--method", "ridge", "--size", 64
        timed(TELLAPART, "train", data / "eurosat/train", "-o", run, *options)
        (scratch / "all").mkdir()
        for copy in range(20):
            (scratch / f"all/{copy}").symlink_to(folder)
        command, marks = [TELLAPART, "predict", run, scratch / "all"], []
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            for row, _ in enumerate(job.stdout):
                if row % 19_900 == 1:
                    marks.append((time.perf_counter(), psutil.Process(job.pid).memory_info().rss))
    times, memory = np.transpose(marks)
    print(
        f"{row:,} rows; images/s {(19_900 / np.diff(times)).round()}; MB "
        f"{(memory[1:] / 1e6).round()}"
    )


def images(data):
    """At 42 pixels, to save time: the views are as wide as at any size."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        whole = write_cifar(data, scratch / "60000", ["train", "test"])
        for path in sorted(whole.glob("*/*"))[::10]:
            (part := scratch / "6000" / path.parent.name).mkdir(parents=True, exist_ok=True)
            (part / path.name).hardlink_to(path)
        prepare_backbone(scratch, "--size", 42)
        for size in ("6000", "60000"):
            run, cache = scratch / f"run{size}", empty_cache(scratch / f"cache{size}")
            took = timed(TELLAPART, "train", scratch / size, "-o", run, "--size", 42, cache=cache)
            estimate = json.loads((run / "summary.json").read_text())["estimate"]
            print(
                f"| {size} | {took.seconds:.0f} s | {took.peak_gb:.2f} GB | {estimate} |",
                flush=True,
            )


def rows(data):
    for job in ("head", "leaks"):
        for size in (100_000, 1_000_000):
            took = timed(sys.executable, HERE / "many_rows.py", job, size)
            print(
                f"| {job} | {size:,} | {took.output.strip()} | {took.peak_gb:.2f} GB |", flush=True
            )


def ray(data):
    with tempfile.TemporaryDirectory() as run:
        timed(TELLAPART, "train", data / "trash/train", "-o", run)
        command = TELLAPART, "predict", run, data / "trash"
        local, spread = timed(*command), timed(*command, "--ray", "local")
    total = len(list(csv.reader(io.StringIO(local.output)))) - 1
    print(
        f"| {total} images | {local.seconds:.1f} s | {spread.seconds:.1f} s | "
        f"{local.seconds / spread.seconds:.0%} | same: {local.output == spread.output} |"
    )


def driver(data):
    """What the machine that runs the command spends on each image, which no node can take over."""
    paths = [row.source for row in tellapart.read_dataset(data / "trash/test").rows]
    with tempfile.TemporaryDirectory() as run:
        timed(TELLAPART, "train", data / "trash/train", "-o", run)
        model = tellapart.load(run)
    with tellapart.on_ray("local"):
        for row, _ in enumerate(model.classify(paths[:400])):
            if row == 99:
                start = time.process_time()
        print(f"{1000 * (time.process_time() - start) / 300:.1f} ms of processor time an image")


if __name__ == "__main__":
    run_chosen(__doc__, [exported, server, files, images, rows, ray, driver])
