"""The report, in Chromium."""

import shutil

import numpy as np
import pytest
from conftest import DIGITS, HOSTILE, QUICK, summary, tellapart

NAMES = np.array([f"</script>{HOSTILE}", "고양이" * 30])


def trained(folder, images, labels, **more):
    np.savez(folder / "a.npz", images=images, labels=labels, **more)
    tellapart("train", folder / "a.npz", "-o", folder / "run", *QUICK)
    return folder / "run"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    noisy = DIGITS.images[:500] * 12 + np.random.default_rng(0).normal(30, 50, (500, 8, 8))
    images, split = noisy.clip(0, 255).astype(np.uint8), np.repeat(["train", "test"], [300, 200])
    return trained(
        tmp_path_factory.mktemp("two"), images, NAMES[1 * (DIGITS.target[:500] > 2)], split=split
    )


@pytest.mark.parametrize("width", [1100, 360])
def test_the_threshold_starts_at_the_models_and_follows_a_drag(visit, run, width):
    page, counts = visit(run, width), summary(run)["estimate_details"]["detection"]["counts"]

    def shown():
        return {key: int(page.text_content(f"#{key}").split()[-1]) for key in counts}

    assert page.text_content(".positive") == NAMES[0]
    assert shown() == counts
    page.hover("#scores")
    box = page.locator("#scores").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] - 5, box["y"] + 50)
    assert (shown()["fn"], shown()["tn"], page.get_attribute("#roc .now", "cx")) == (0, 0, "200")


def test_the_dragged_threshold_can_be_kept(visit, run, tmp_path):
    page, copy = visit(run), shutil.copytree(run, tmp_path / "run")
    page.click("#scores", position={"x": 120, "y": 50})
    tellapart("decide", copy, *page.text_content("#explorer code").split()[-2:])
    counts = summary(copy)["estimate_details"]["detection"]["counts"]
    assert page.text_content("#fp") == f"false alarms: {counts['fp']}"
    assert visit(copy).text_content("#fp") == page.text_content("#fp")


def test_a_cell_leads_to_its_images_and_a_mistake_to_its_neighbours(visit, run):
    page = visit(run)
    assert page.locator(".cell img:visible").count() == 0
    (link := page.locator(".matrix .wrong a").first).click()
    assert page.locator(".cell img:visible").count() == min(12, int(link.text_content()))
    assert page.locator(".cell:visible b").all_text_contents() == NAMES.tolist()
    assert page.locator(".mistakes figure").first.locator(".nearest img").count() == 3


def test_the_full_report_and_one_of_moved_images(visit, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    moved = shutil.move(run.parent / "a.npz", tmp_path / "a.npz")
    try:
        assert "no longer in" in tellapart("report", copy).stderr
        assert "--data" in tellapart("report", copy, "--full", expect=2).stderr
        tellapart("report", copy, "--full", "--data", moved)
    finally:
        shutil.move(moved, run.parent / "a.npz")
    figures, page = summary(copy), visit(copy, 360)
    assert figures["test_details"] == summary(run)["test_details"]
    assert (
        figures["robustness"]["occlusion"][-1]["value"]
        < figures["robustness"]["occlusion"][0]["value"]
    )
    assert (page.locator(".thirds svg").count(), page.locator(".pair").count()) == (5, 8)


@pytest.mark.parametrize(("classes", "each"), [(43, 6), (1000, 2)])
def test_many_classes_on_a_phone(visit, tmp_path, classes, each):
    rng, labels = np.random.default_rng(0), np.arange(classes).repeat(each)
    images = rng.integers(100, size=(classes, 8, 8))[labels] + rng.integers(
        155, size=(len(labels), 8, 8)
    )
    page = visit(trained(tmp_path, images.astype(np.uint8), labels), 360)
    page.locator("#matrix a").first.click()
    assert page.locator(".cell img:visible").count() > 0
    page.select_option("#explorer select", index=3)
    assert page.text_content(".positive") == page.text_content("#explorer option:checked")
