"""A real Ray on this machine, on the loopback address and with its reports off."""

import csv
import io
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from conftest import QUICK, command, rows, summary, tellapart, write_classes

from tellapart.core.cluster import private_settings

pytest.importorskip("ray")
TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

small = {"num_cpus": 1, "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args=small | {"include_dashboard": False})
cluster.add_node(**small)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    write_classes(folder / "data", {"a": 0, "b": 1, "c": 2}, 150)
    (folder / "data/a/broken.png").write_bytes(b"")
    tellapart("train", folder / "data", "-o", folder / "run", *QUICK)
    return folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = private_settings(tmp_path_factory.mktemp("home"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", TWO_NODES], env=os.environ | settings, **pipes
    ) as ray:
        yield ray.stdout.readline().strip(), settings, psutil.Process(ray.pid)


def test_training_on_two_nodes_gives_the_same_model(job, cluster, tmp_path):
    address, settings, _ = cluster
    environment = settings | {"TELLAPART_CACHE": str(tmp_path / "cache")}
    tellapart(
        "train", job / "data", "-o", tmp_path / "run", *QUICK, "--ray", address, env=environment
    )
    assert (tmp_path / "run/model.tellapart").read_bytes() == (
        job / "run/model.tellapart"
    ).read_bytes()
    assert summary(tmp_path / "run")["skipped"] == summary(job / "run")["skipped"]
    assert len(list(tmp_path.glob("cache/features/??/*"))) == 450


def test_a_worker_killed_midway_loses_and_repeats_no_row(job, cluster):
    address, settings, ray = cluster
    arguments = command("predict", job / "run", *[job / "data"] * 12, "--ray", address)
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, text=True, env=os.environ | settings
    ) as process:
        text, killed = process.stdout.readline() + process.stdout.readline(), 0
        while not killed and process.poll() is None:
            for worker in ray.children(recursive=True):
                with suppress(psutil.Error):
                    if not killed and "ray::_work" in " ".join(worker.cmdline()):
                        worker.kill()
                        killed += 1
            text += "".join(process.stdout.readline() for _ in range(50))
            time.sleep(0.001)
        text += process.stdout.read()
    assert (killed, process.returncode) == (1, 0)
    assert (
        list(csv.DictReader(io.StringIO(text)))
        == rows(tellapart("predict", job / "run", job / "data")) * 12
    )


def test_a_local_ray_listens_only_on_loopback_and_ends_with_the_job(job):
    arguments = command("predict", job / "run", *[job / "data"] * 6, "--ray", "local")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        text = process.stdout.readline() + process.stdout.readline()
        family = psutil.Process(process.pid).children(recursive=True)
        places = set()
        for member in family:
            with suppress(psutil.Error):
                places |= {
                    one.laddr.ip for one in member.net_connections() if one.status == "LISTEN"
                }
        text += process.stdout.read()
    assert {place.removeprefix("::ffff:") for place in places} == {"127.0.0.1"}
    assert (
        list(csv.DictReader(io.StringIO(text)))
        == rows(tellapart("predict", job / "run", job / "data")) * 6
    )
    assert all(one.status() == "zombie" for one in psutil.wait_procs(family, 10)[1])


def test_an_absent_cluster_is_named_at_once(job):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = tellapart("predict", job / "run", job / "data", "--ray", address, expect=2)
    assert f"Cannot reach Ray at {address}" in result.stderr
