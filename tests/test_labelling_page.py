"""`tellapart label`, end to end in Chromium."""

import signal

import httpx
import pytest
from conftest import QUICK, contents, serving, summary, tellapart, write_classes
from playwright.sync_api import expect

from tellapart import read_dataset

HOSTILE = "<img src=x onerror=alert(1)>"
OPTIONS = "--no-words", "--backbone", "none", "--size", 64, "--port", 0


@pytest.fixture
def folder(tmp_path):
    return write_classes(tmp_path / "in", {"0": 0, f"1{HOSTILE}": 1, "2": 7}, 40)


@pytest.fixture
def tab(browser):
    troubles, context = [], browser.new_context(viewport={"width": 1300, "height": 800})

    def opened(address):
        page = context.new_page()
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on(
            "request", lambda asked: asked.url.startswith(address) or troubles.append(asked.url)
        )
        page.goto(address)
        return settled(page)

    yield opened
    context.close()
    assert troubles == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, *keys):
    for key in keys:
        settled(page).keyboard.press(key)
    return settled(page)


def shown(page):
    return page.eval_on_selector_all("#grid img", "all => all.map(one => one.alt)")


def label_all(page):
    names = shown(page)
    press(page, *(str(int(name[0]) + 1) for name in names), "Enter")
    return names


def test_labels_survive_a_reload_two_tabs_and_a_kill_and_then_train(folder, tmp_path, tab):
    before, table = contents(folder), tmp_path / "in-labels.csv"
    classes = "zero", HOSTILE, "seven"
    with serving("label", folder, *OPTIONS, "--classes", *classes, cwd=tmp_path) as (
        address,
        server,
    ):
        first, second = tab(address), tab(address)
        expect(press(first, "Enter").locator("#message")).to_contain_text("needs a label")
        names = label_all(first)
        press(second, *"1" * 24, "Enter")
        expect(second.locator("#message")).to_contain_text("Answered elsewhere first")
        press(second, "u")
        first.reload()
        expect(settled(first).locator("#progress")).to_contain_text("24 confirmed")
        assert first.locator(".suggested").count() == 20
        later = label_all(first)
        assert sorted(shown(press(first, "u"))) == sorted(later)
        assert len(read_dataset(table)) == 24
        expect(press(first, "Enter").locator("#basis")).to_contain_text("From 8 random checks")
        assert "is writing" in tellapart("label", folder, *OPTIONS, cwd=tmp_path, expect=2).stderr
        server.kill()
    stored = {row.name[3:]: row.labels[0] for row in read_dataset(table).rows}
    assert stored == {name: classes[int(name[0])] for name in names + later}
    with serving("label", folder, *OPTIONS, cwd=tmp_path) as (address, server):
        expect(tab(address).locator("#progress")).to_contain_text("48 confirmed, 72 to go")
        server.send_signal(signal.SIGINT)
        assert server.wait(10) == 0
    tellapart("train", table, "-o", tmp_path / "run", *QUICK)
    assert summary(tmp_path / "run")["test"]["accuracy"] > 0.8
    assert contents(folder) == before


def test_classes_can_be_typed_choices_undone_and_pictures_blurred(folder, tmp_path, tab):
    with serving("label", folder, *OPTIONS, "--blur", cwd=tmp_path) as (address, _):
        page = tab(address)
        picture, captions = page.locator("#grid img").first, page.locator("figcaption")
        expect(picture).to_have_css("filter", "blur(14px)")
        press(page, "b", "/").keyboard.type("box b")
        expect(picture).to_have_css("filter", "none")
        press(page, "Enter", "x", "1", "u").reload()
        settled(page)
        assert captions.all_inner_texts()[:3] == ["box b", "Passed over", "Label it"]
        page.keyboard.down(" ")
        expect(page.locator("#close-up")).to_be_visible()
        assert (
            page.eval_on_selector(
                "#close-up", "async one => (await one.decode(), one.naturalWidth)"
            )
            == 8
        )


def test_only_its_own_page_and_its_own_images_are_served(folder, tmp_path):
    write_classes(tmp_path / "examples", {"zero": 0, "one": 1}, 1, start=60)
    secret = read_dataset(tmp_path / "examples").images.content(0)
    with serving("label", folder, *OPTIONS, "--examples", "examples", cwd=tmp_path) as (address, _):
        client = httpx.Client(base_url=address, trust_env=False)
        image = client.get("grid").json()["tiles"][0]["id"]
        assert client.get(f"images/{image}").headers["content-type"] == "image/jpeg"
        for name in (secret.fingerprint(), "..%2Fin-labels.csv", "0/0.png"):
            assert client.get(f"images/{name}").status_code == 404
        before, batch = contents(tmp_path), {"labels": {image: "zero"}}
        for headers in (
            {"origin": "http://site.example"},
            {"sec-fetch-site": "same-site"},
            {"host": "site.example"},
        ):
            assert client.get(f"images/{image}", headers=headers).status_code == 403
            assert client.post("confirm", json=batch, headers=headers).status_code == 403
        assert client.post("confirm", json={"labels": {image: "a|b"}}).status_code == 422
        assert contents(tmp_path) == before
