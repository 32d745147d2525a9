"""The budgeted search: its choice, its honesty, its time, and what may go wrong in it."""

import os
import re
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
from conftest import DIGITS, command, rows, summary, tellapart, weights_or_skip, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import ShuffleSplit

from tellapart import ImageClassifier, TellapartError, load
from tellapart.core.errors import WeightsUnavailableError
from tellapart.core.graph_builder import GraphBuilder
from tellapart.core.progress import Progress
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.metric import Metric
from tellapart.report.charts import speed_chart
from tellapart.search import budgeted, race
from tellapart.search.averages import Chooser, Contender
from tellapart.search.entrant import Entrant
from tellapart.search.extending import has_met
from tellapart.search.frozen import Frozen
from tellapart.search.judge import Judge
from tellapart.search.labelled import Labelled
from tellapart.search.ladder import Rung
from tellapart.search.ledger import Ledger
from tellapart.search.method import Method
from tellapart.search.options import Options
from tellapart.search.workbench import Workbench

NOISE = np.random.default_rng(0).normal(0, 70, DIGITS.images.shape)
ORDER = np.random.default_rng(0).permutation(len(NOISE))
IMAGES = (DIGITS.images * 15 + NOISE).clip(0, 255).astype(np.uint8)[ORDER]
LABELS = DIGITS.target[ORDER]
COPIES, SMALLER, CNN = "ridge:copies=1", "ridge:size=32", "cnn:steps=40,channels=8"


@pytest.fixture
def climbing(monkeypatch):
    """Search a short ladder that needs no weights."""

    def fit(*rungs, count=150, **options):
        ladder = [one if isinstance(one, Rung) else Rung(one, 0) for one in rungs]
        monkeypatch.setattr(budgeted, "ladder", lambda *_: ladder)
        settings = {"budget": 600, "backbone": None, "size": 40} | options
        return ImageClassifier(**settings).fit(IMAGES[:count], LABELS[:count])

    return fit


def scored(model):
    return [one["name"] for one in model.summary_["candidates"] if one["score"] is not None]


def choose(signals, seconds, rng, count=600, exportable=None, partial=()):
    """Choose among made-up entrants, whose scores hold that much signal and their own noise."""
    truth = np.arange(count) % 3
    plan = FoldPlan.by_groups(truth, np.arange(count)).dealt(truth, 5, rng)
    labelled, entrants, contenders = Labelled([], list("abc"), truth, plan, Metric()), [], []
    for number, strength in enumerate(signals):
        own = plan.first_part() if number in partial else plan
        if isinstance(strength, float):
            strength = strength * np.eye(3)[truth] + rng.normal(0, 0.3, (count, 3))
        scores = strength[own.judged].astype(np.float32)
        entrants.append(Entrant(str(number), None, 0, own, scores, None))
        right = Judge(labelled._replace(plan=own))(scores).right
        can = exportable is None or exportable[number]
        contenders.append(
            Contender.of(number, entrants[-1], right, seconds[number], is_exportable=can)
        )
    return Chooser(labelled, rng)(entrants, contenders)


def test_independent_mistakes_are_averaged_away():
    choice = choose([0.5, 0.5, 0.0], [1, 1, 1], np.random.default_rng(0))
    assert choice.contender.shares == {0: 0.5, 1: 0.5}
    # Three classes, a margin of 0.5 and noise of 0.3/√2: 91.5% by numerical integration.
    assert choice.contender.right.mean() == pytest.approx(0.915, abs=0.03)


def test_the_fastest_wins_a_tie_but_not_a_clear_loss():
    rng = np.random.default_rng(0)
    same = 0.6 * np.eye(3)[np.arange(600) % 3] + rng.normal(0, 0.3, (600, 3))
    nearly = same + rng.normal(0, 0.01, same.shape)
    assert choose([same, nearly], [9, 1], rng).contender.shares == {1: 1}
    assert choose([same, nearly], [1, 9], rng).contender.shares == {0: 1}
    assert 0 in choose([same, 0.1], [9, 1], rng).contender.shares


def test_a_model_without_an_onnx_form_must_be_clearly_ahead():
    rng = np.random.default_rng(0)
    same = 0.6 * np.eye(3)[np.arange(600) % 3] + rng.normal(0, 0.3, (600, 3))
    assert choose([same, same], [9, 1], rng, exportable=[True, False]).contender.shares == {0: 1}
    assert 1 in choose([0.2, 0.9], [9, 1], rng, exportable=[True, False]).contender.shares


def test_choosing_among_guessers_claims_no_skill():
    choices = [choose([0.0] * 8, [1] * 8, np.random.default_rng(seed), 90) for seed in range(12)]
    plain, claimed = np.mean(
        [[one.marks.right.mean(), one.contender.right.mean()] for one in choices], 0
    )
    assert claimed < 1 / 3 + 0.02 < plain


def test_a_network_is_compared_on_its_own_fold():
    rng = np.random.default_rng(0)
    better, worse = (choose([0.4, x], [1, 1], rng, partial=[1]) for x in (1.2, 0.0))
    assert 1 in better.contender.shares
    assert len(better.contender.scores) == 120
    assert worse.contender.shares == {0: 1}
    assert len(worse.contender.scores) == 600


@pytest.mark.parametrize("seed", range(5))
def test_the_first_part_is_whole_groups_of_one_fold(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(count := int(rng.choice([30, 9000])), size=3 * count)
    truth = groups % 4
    plan = FoldPlan.by_groups(truth, groups).dealt(truth, 2, rng)
    part = plan.first_part()
    assert 0 < part.judged.sum() < 2200
    assert len(set(plan.folds[part.judged])) == 1
    assert not set(groups[part.judged]) & set(groups[part.folds >= 0])


def test_an_average_is_saved_whole_and_its_estimate_holds(climbing, tmp_path):
    model = climbing(SMALLER, COPIES, "bayes", "hog+knn")
    assert len(scored(model)) >= 5
    assert (
        model.estimate_["low"] < model.score(IMAGES[1000:], LABELS[1000:]) < model.estimate_["high"]
    )
    assert sum(one["weight"] for one in model.summary_["candidates"]) == pytest.approx(1)
    model.save(tmp_path / "model")
    assert_array_equal(
        load(tmp_path / "model").predict_proba(IMAGES[:9]), model.predict_proba(IMAGES[:9])
    )


def test_a_named_average_sums_its_members_and_can_be_exported(tmp_path):
    model = ImageClassifier(method=f"{SMALLER} & ridge:size=48", backbone=None)
    model.fit(IMAGES[:100], LABELS[:100])
    assert model.model_.method == f"{SMALLER} & ridge:size=48"
    logits = np.log(model.predict_proba(IMAGES[100:140]))
    parts = [
        np.log(
            ImageClassifier(method=name, backbone=None)
            .fit(IMAGES[:100], LABELS[:100])
            .predict_proba(IMAGES[100:140])
        )
        for name in (SMALLER, "ridge:size=48")
    ]
    gaps = [(one - one[:, :1]).ravel() for one in (logits, *parts)]
    weights = np.linalg.lstsq(np.transpose(gaps[1:]), gaps[0])[0]
    assert (weights > 0.2).all()
    assert_allclose(weights @ gaps[1:], gaps[0], atol=0.15)
    model.model_.export(tmp_path / "model.onnx", check=IMAGES[:5])


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (MemoryError(), "not enough memory"),
        (RuntimeError("bad kernel"), "RuntimeError: bad kernel"),
        (
            WeightsUnavailableError("The weights are not here. Save these files"),
            "weights are not here",
        ),
    ],
)
def test_a_failing_candidate_is_reported_and_the_search_goes_on(climbing, monkeypatch, error, said):
    def prepared(method, bench, prepare=Frozen.of):
        if "copies" in method.settings:
            raise error
        return prepare(method, bench)

    monkeypatch.setattr(Frozen, "of", prepared)
    model = climbing(COPIES, SMALLER)
    [failed] = [one for one in model.summary_["candidates"] if one["score"] is None]
    assert failed["name"] == COPIES
    assert said in failed["remark"]
    assert any(said in note for note in model.summary_["notes"])
    assert SMALLER in scored(model)


def test_what_does_not_fit_is_left_for_a_budget_that_is_named(climbing, cache_folder):
    model = climbing(Rung(COPIES, 0, 5000), SMALLER)
    assert SMALLER in scored(model)
    assert model.summary_["search"]["untried"] == [COPIES]
    more = climbing(Rung(COPIES, 0, 5000), SMALLER, budget=model.summary_["search"]["budget"])
    assert COPIES in more.summary_["search"]["tried"][-1]
    assert (more.summary_["search"]["untried"], more.summary_["search"]["budget"]) == ([], None)


@pytest.mark.parametrize(
    ("method", "tried", "expected"),
    [
        (None, ["ridge:size=224"], True),
        (None, ["ridge:size=32"], False),
        ("ridge:size=40 & cnn:steps=9", ["ridge:size=40"], False),
        ("ridge:size=40 & cnn:steps=9", ["ridge:size=40", "cnn:steps=90"], True),
        ("cnn:steps=9", ["ridge:size=224", "finetune:steps=90"], True),
        ("ridge:backbone=siglip", ["ridge:size=224", "ridge:backbone=convnext,size=224"], False),
    ],
)
def test_only_a_search_that_got_as_far_replaces_a_model(climbing, method, tried, expected):
    assert has_met(replace(climbing(count=30).model_, method=method), tried) == expected


def test_many_small_images_unlike_photos_go_to_a_network(monkeypatch):
    weights_or_skip(DEFAULT_BACKBONE)
    monkeypatch.setattr("tellapart.nets.estimators.CNNClassifier._epochs", (2, 2))
    monkeypatch.setattr(race, "_MANY", 100)
    monkeypatch.setattr(race, "_LOOKED_AT", 80)
    monkeypatch.setattr(Frozen, "seconds", lambda *_: 1e6)
    model = ImageClassifier(budget=600).fit(IMAGES[:100], LABELS[:100] % 2)
    assert model.model_.method.startswith("cnn")


def test_a_reading_that_runs_late_is_given_up(climbing, monkeypatch):
    def slow(self, *arguments, fit=Frozen.fit):
        self.bench.ledger.progress.waited -= 1000 * ("copies" in self.method.settings)
        return fit(self, *arguments)

    monkeypatch.setattr(Frozen, "fit", slow)
    assert climbing(COPIES).summary_["search"]["untried"] == [COPIES]


def test_one_off_work_is_not_counted_even_when_nested():
    progress = Progress(shown=False)
    bench = Workbench(Options(None, budget=5), [Method.of("ridge")], Ledger(progress), 0)
    start = time.perf_counter()
    with progress.once(), progress.once():
        time.sleep(0.05)
    assert 0.05 <= bench.deadline - 5 <= time.perf_counter() - start


def test_a_loser_is_dropped_on_a_part_of_the_images(climbing, monkeypatch):
    def blinded(method, bench, prepare=Frozen.of):
        frozen = prepare(method, bench)
        builder = GraphBuilder("x", np.uint8, frozen.extractor.conversion.shape)
        corner = builder.op(
            "Slice", builder.op("Reshape", builder.cast("x", np.float32), [-1]), [0], [30]
        )
        graph = builder.finish(meaning=(corner, np.float32, [30]))
        return replace(frozen, extractor=replace(frozen.extractor, graphs=(graph,)))

    monkeypatch.setattr(budgeted, "_WORTH_A_RACE", 0)
    assert SMALLER in scored(climbing(SMALLER, count=400))
    monkeypatch.setattr(Frozen, "of", blinded)
    assert "dropped" in climbing(SMALLER, count=400).summary_["candidates"][-1]["remark"]


def test_a_later_search_takes_up_the_network(climbing, monkeypatch, cache_folder):
    first = climbing(CNN, count=300, size=32)
    monkeypatch.setattr(budgeted, "_LONGER", 1e9)
    monkeypatch.setattr(budgeted.Entrants, "network", None)
    second = climbing(CNN, count=300, size=32)
    assert any(name.startswith("cnn") for name in scored(second))
    assert [one["loss"] for one in first.summary_["candidates"]] == [
        one["loss"] for one in second.summary_["candidates"]
    ]
    assert_array_equal(first.predict_proba(IMAGES[:20]), second.predict_proba(IMAGES[:20]))


def test_copies_do_not_flatter():
    labels = np.random.default_rng(0).integers(2, size=120)
    model = ImageClassifier(method="ridge:copies=3", backbone=None, size=32)
    assert model.fit(IMAGES[:120], labels).estimate_["accuracy"] < 0.65
    assert (
        model.set_params(cv=ShuffleSplit(3, test_size=0.3, random_state=0))
        .fit(IMAGES[:120], labels)
        .estimate_["accuracy"]
        < 0.65
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "knn", "fast": True}, "--fast chooses"),
        ({"method": "knn", "exportable": True}, "no ONNX form"),
        ({"method": ["ridge & knn", "bayes"]}, "cannot be compared"),
        ({"method": "ridge:backbone=vgg"}, "backbone"),
        ({"method": "ridge:copies=0"}, "copies"),
        ({"method": "ridge:blocks=6"}, "--backbone is none"),
        ({"method": "tiles"}, "--backbone is none"),
        ({"budget": 0.01}, r"too small.*at least \d+ s"),
    ],
)
def test_wrong_settings_are_named(options, message):
    with pytest.raises(TellapartError, match=message):
        ImageClassifier(backbone=None, **options).fit(IMAGES[:30], LABELS[:30])


def test_ctrl_c_keeps_the_best_model_and_a_larger_budget_goes_on(tmp_path, visit):
    data, run = write_classes(tmp_path / "data", {"3": 3, "8": 8, "9": 9}, 12), tmp_path / "run"
    for wrong in list((data / "3").iterdir())[:3]:  # No model is perfect, so the search goes on.
        wrong.rename(data / "8" / f"x{wrong.name}")
    arguments = "train", data, "-o", run, "--backbone", "none", "--size", 32, "--no-find-groups"
    with subprocess.Popen(
        command(*arguments, "--budget", 500),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        tried = (
            line for line in process.stderr if line.startswith("Trying") and "mixes" not in line
        )
        next(tried), next(tried)
        os.kill(process.pid, signal.SIGINT)
        assert "keeps the best model so far" in process.stderr.read()
    assert process.returncode == 0
    assert summary(run)["search"]["interrupted"]
    assert len(rows(tellapart("predict", run, data / "9"))) == 12
    assert "images per second" in visit(run).inner_text("body")

    assert "--overwrite" in tellapart(*arguments, "--budget", 400, expect=2).stderr
    assert "--overwrite" in tellapart(*arguments, "--budget", 600, "--seed", 1, expect=2).stderr
    tellapart("decide", run, "--abstain-below", 0.4)
    assert "Going on" in tellapart(*arguments, "--budget", 600).stderr
    assert summary(run)["search"]["untried"] == []
    assert summary(run)["decision"]["abstain_below"] == 0.4


def test_add_fits_the_same_average_again(tmp_path):
    data, run = write_classes(tmp_path / "data", {"3": 3, "8": 8}), tmp_path / "run"
    name = f"{SMALLER} & ridge:copies=1,size=40"
    tellapart("train", data, "-o", run, "--backbone", "none", "--method", name)
    tellapart("add", run, write_classes(tmp_path / "more", {"0": 0}))
    assert (summary(run)["method"], summary(run)["classes"]) == (name, ["0", "3", "8"])


def test_fast_keeps_a_small_model_and_no_budget_gives_advice(monkeypatch):
    weights_or_skip(DEFAULT_BACKBONE)
    monkeypatch.setattr(
        "tellapart.search.ladder._QUICK", [Rung("ridge:size=56,blocks=3", 0, is_quicker=True)]
    )
    fast = ImageClassifier(fast=True).fit(IMAGES[:40], LABELS[:40])
    assert scored(fast)[:2] == ["ridge:size=112", "ridge:size=56,blocks=3"]
    assert max(member.extractor.conversion.size for member in fast.model_.members) <= 112
    plain = ImageClassifier(size=112).fit(IMAGES[:40], LABELS[:40]).summary_
    assert plain["method"] is None
    assert plain["search"]["budget"] >= 30


def test_the_speed_chart_places_each_candidate_on_a_logarithmic_axis():
    candidates = [
        {"score": score, "images_per_second": speed, "weight": weight}
        for score, speed, weight in ((0.9, 3, 0), (0.8, 30, 1), (0.7, 300, 0), (None, None, 0))
    ]
    tried, kept = (chart := speed_chart(candidates)).lines
    assert np.diff([x for x, *_ in tried.points], 2) == pytest.approx(0, abs=0.2)
    assert kept.points[0][:2] == tried.points[1][:2]
    assert all(0 <= x <= chart.width for x, *_ in tried.points)
    assert speed_chart(candidates[:1]) is None


def test_advice_on_networks_imports_no_pytorch(tmp_path):
    np.savez(tmp_path / "data.npz", images=IMAGES[:260], labels=LABELS[:260])
    arguments = "train", tmp_path / "data.npz", "-o", tmp_path / "run", "--backbone", "none"
    result = tellapart(
        *arguments, "--size", 32, "--exportable", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert summary(tmp_path / "run")["search"]["untried"] == ["cnn"]
    assert "More time would probably help" in result.stdout
    assert "| numpy" in re.sub(" +", " ", result.stderr)
    assert "torch" not in result.stderr
