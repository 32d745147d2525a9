import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import numpy as np
import pytest
from conftest import HOSTILE, QUICK, serving, tellapart, write_classes
from PIL import Image
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

TOKEN = {"authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_classes(folder / "data", {HOSTILE: 0, "고양이": 1}, 12)
    tellapart("train", folder / "data", "-o", folder / "run", *QUICK)
    return folder / "run"


@pytest.fixture(scope="module")
def paths(run):
    return sorted(run.parent.glob("data/*/[01].png"))


@pytest.fixture(scope="module")
def address(run):
    limits = "--max-mb", 0.1, "--max-megapixels", 1, "--queue", 8
    environment = os.environ | {"TELLAPART_TOKEN": "secret"}
    with serving("serve", run, "--port", 0, *limits, env=environment) as (address, _):
        yield address


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, headers=TOKEN, trust_env=False) as client:
        yield client


def begun(address, body):
    """Send all of a request but its last byte, and wait until the server has taken it up."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(address).port), 10)
    connection.sendall(
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret\r\n"
        b"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(body)
    )
    assert b" 100 " in connection.recv(99)
    connection.sendall(body[:-1])
    return connection


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("metrics").text)
    samples = (one for family in families for one in family.samples)
    return sum(one.value for one in samples if (one.name, one.labels) == (name, labels))


def test_one_image_or_many_get_the_answers_of_predict(client, run, paths):
    lines = tellapart("predict", run, *paths, "--json").stdout.splitlines()
    expected = [json.loads(line) | {"name": "image"} for line in lines]
    for row in expected:
        del row["path"]
    before = metric(client, "tellapart_answers_total", label="고양이")
    files = [("images", ("image", path.read_bytes())) for path in paths]
    assert client.post("predict", files=files).json()["predictions"] == expected
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda path: client.post("predict", content=path.read_bytes()), paths)
        assert [answer.json()["predictions"][0] for answer in answers] == expected
    assert metric(client, "tellapart_answers_total", label="고양이") == before + 4


def test_bad_input_names_its_cause_and_the_server_goes_on(client, paths):
    good = paths[0].read_bytes()
    Image.new("1", (2000, 2000)).save(huge := io.BytesIO(), "png")
    for sent, status, cause in [
        ({"content": good[:60]}, 422, "cut short"),
        ({"content": b""}, 422, "empty"),
        ({"content": huge.getvalue()}, 422, "limit of 1 megapixels"),
        ({"content": bytes(200_000)}, 413, "0.1 MB"),
        ({"content": iter([bytes(60_000)] * 3)}, 413, "0.1 MB"),
        ({"content": str(paths[0])}, 422, "not an image"),
        ({"files": {"images": (None, str(paths[0]))}}, 422, "no address or path"),
        ({"files": {"images": (str(paths[0]), b"")}}, 422, "empty"),
        ({"files": [("images", good)] * 9}, 400, "Too many files"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": good, "headers": {"authorization": "Bearer other"}}, 401, "token"),
        ({"content": good, "headers": {"origin": "http://site.example"}}, 403, "another site"),
    ]:
        answer = client.post("predict", **sent)
        assert (answer.status_code, cause in answer.json()["detail"]) == (status, True), answer.text
    mixed = client.post("predict", files=[("images", good), ("images", b"<html>")])
    assert [bool(one["label"]) for one in mixed.json()["predictions"]] == [True, False]
    assert client.get("health", headers={"authorization": ""}).json() == {"status": "ok"}
    assert metric(client, "tellapart_queue") == 0


def test_a_full_queue_gets_503_until_it_drains(address, client, paths):
    good = paths[0].read_bytes()
    waiting = [begun(address, good) for _ in range(8)]
    refused = client.post("predict", content=good)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    for connection in waiting:
        with connection:
            connection.sendall(good[-1:])
            assert b" 200 " in connection.recv(99)
    assert client.post("predict", content=good).status_code == 200


def test_a_shutdown_finishes_what_was_accepted(run, paths):
    good = paths[0].read_bytes()
    with (
        serving("serve", run, "--port", 0) as (address, server),
        begun(address, good) as connection,
    ):
        server.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.sendall(good[-1:])
        assert b" 200 " in connection.recv(99)
        assert server.wait(10) == 0


def test_it_keeps_to_its_openapi_description(address, tmp_path):
    # Bytes that fit the description are seldom an image, so a refusal of them is no fault.
    options = "--exclude-checks", "positive_data_acceptance", "--max-examples", "25", "--seed", "1"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{address}openapi.json", *options]
    result = subprocess.run(
        [*command, "-H", "Authorization: Bearer secret", "--checks", "all"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "Tested: 4" in result.stdout) == (0, True), (
        result.stdout + result.stderr
    )


def test_the_page_asks_for_the_token_and_shows_names_as_text(address, browser, paths):
    page = browser.new_page()
    page.goto(address)
    page.set_input_files("#files", paths[0])
    page.fill("#token", "secret")
    noise = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "png")
    page.set_input_files("#files", paths[0])
    expect(page.locator("h2")).to_have_text(HOSTILE)
    page.set_input_files(
        "#files", {"name": "a.png", "mimeType": "image/png", "buffer": file.getvalue()}
    )
    expect(page.locator(".warning").first).to_contain_text("Unlike the training images")
    assert page.locator("#answers img").count() == 2
