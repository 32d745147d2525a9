import os
import time

import numpy as np
import pytest
from conftest import DIGITS
from numpy.testing import assert_array_equal

from tellapart import ImageClassifier
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.threads import parallel_map
from tellapart.data.conversion import Conversion

IMAGES, LABELS = (DIGITS.images[:60] * 15).astype(np.uint8), DIGITS.target[:60]


@pytest.fixture
def converted(monkeypatch, cache_folder):
    """The names of the images that were worked on, not found in the cache."""
    names, convert = [], Conversion.__call__

    def counting(self, content):
        names.append(content.name)
        return convert(self, content)

    monkeypatch.setattr(Conversion, "__call__", counting)
    return names


def fit(images=IMAGES, size=64):
    return (
        ImageClassifier(method="ridge", backbone=None, size=size)
        .fit(images, LABELS)
        .model_.members[0]
        .head.weights
    )


def test_work_is_repeated_only_for_new_content_or_settings(converted):
    assert_array_equal(fit(), fit())
    assert len(converted) == 60
    fit([*IMAGES[:59], 255 - IMAGES[59]])
    assert converted[60:] == ["image 59"]
    fit(size=32)
    assert len(converted) == 121


def test_an_interrupted_run_keeps_its_work(converted, monkeypatch):
    counting = Conversion.__call__

    def interrupted(self, content):
        if int(content.name.split()[1]) >= 40:
            raise KeyboardInterrupt
        return counting(self, content)

    with monkeypatch.context() as patch:
        patch.setattr(Conversion, "__call__", interrupted)
        patch.setenv("TELLAPART_CACHE_GB", "0")
        with pytest.raises(KeyboardInterrupt):
            fit()
    fit()
    assert [converted.count(f"image {row}") for row in range(40)] == [1] * 40


def test_damaged_entries_are_computed_again(converted, cache_folder):
    expected = fit()
    entries = sorted(cache_folder.glob("??/*"))
    entries[0].write_bytes(b"")
    entries[1].write_bytes(entries[1].read_bytes()[:-2] + b"\x01\x7b")
    entries[2].write_bytes(entries[3].read_bytes())
    assert_array_equal(fit(), expected)
    assert len(converted) == 63


def test_a_cache_that_cannot_be_written_ends_no_run(cache_folder):
    cache_folder.parent.write_text("a file in the folder's place")
    assert np.isfinite(fit()).all()


def test_eviction_takes_the_least_recently_used_and_spares_running_jobs(cache_folder, monkeypatch):
    monkeypatch.setenv("TELLAPART_CACHE_GB", "2.5e-6")
    keys = [cache_key(number) for number in range(7)]

    def finish_job(*new):
        with FeatureCache() as cache:
            for key in new:
                cache.put(key, bytes(1000))
                time.sleep(0.02)
        return [number for number, key in enumerate(keys) if key in cache]

    finish_job(*keys[:2])
    FeatureCache().get(keys[0])
    assert finish_job(keys[2]) == [0, 2]
    with FeatureCache() as running:
        for key in keys[3:6]:
            running.put(key, bytes(1000))
        assert finish_job(keys[6]) == [3, 4, 5, 6]
    (cache_folder / "jobs/killed.started").touch()
    os.utime(cache_folder / "jobs/killed.started", (0, 0))
    assert len(finish_job(keys[0])) == 2


def test_the_pool_works_only_a_little_ahead(monkeypatch):
    monkeypatch.setenv("TELLAPART_THREADS", "2")
    source = iter(range(10**9))
    results = parallel_map(str, source)
    assert [next(results) for _ in range(50)] == [str(number) for number in range(50)]
    assert next(source) < 100
