"""Curves, thresholds and comparisons, against scikit-learn, SciPy and closed forms."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import NearestNeighbors

from tellapart import TellapartError
from tellapart import evaluation as ev
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.selection import optimism_of
from tellapart.evaluation.verdicts import group_probabilities, group_truth


def two_gaussians(count, share, rng):
    """Return classes, and exact posteriors for even priors, at a distance of 2."""
    truth = (rng.random(count) < share).astype(int)
    return truth, expit(2 * (rng.normal(size=count) + 2 * truth - 1))


@pytest.mark.parametrize("seed", range(3))
def test_the_curves_match_scikit_learn_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    truth, scores = two_gaussians(300, 0.3, rng)
    scores, weights = scores.round(1), rng.integers(1, 4, 300)
    ours = ev.Roc.of(truth, scores).weighted(weights)
    theirs = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    assert_allclose([ours.fpr, ours.tpr, ours.thresholds], theirs)
    assert ours.auc == pytest.approx(metrics.roc_auc_score(truth, scores, sample_weight=weights))
    assert ours.average_precision == pytest.approx(
        metrics.average_precision_score(truth, scores, sample_weight=weights)
    )
    tn, fp, fn, tp = metrics.confusion_matrix(truth, scores >= 0.5, sample_weight=weights).ravel()
    assert ours.counts(0.5) == (tp, fp, fn, tn)


def test_gaussian_scores_give_the_closed_forms():
    found = ev.assess(*two_gaussians(100_000, 0.2, np.random.default_rng(0))).detection
    assert found.positive == "1"
    assert_allclose(
        [found.auc, found.equal_error_rate, found.bayes_error],
        [0.92135, norm.cdf(-1), 0.112067],
        atol=0.004,
    )
    assert ev.gaussian_bayes_error([0, 2], [1, 1], [0.8, 0.2]) == pytest.approx(0.112067, abs=1e-4)
    apart = ev.gaussian_bayes_error([[0, 0], [2.4, 3.2]], [4 * np.eye(2)] * 2, [1, 1])
    assert apart == pytest.approx(norm.cdf(-1), abs=0.003)


@pytest.mark.parametrize("name", ["auc", "recall@10%"])
def test_a_ranking_metric_is_the_mean_of_its_rows_and_its_interval_holds(name):
    rng, held = np.random.default_rng(0), []
    true = 0.92135 if name == "auc" else norm.cdf(2 - norm.ppf(0.9))
    for _ in range(25):
        truth, second = two_gaussians(200, 0.3, rng)
        headline = (measures := ev.assess(truth, second, metric=name)).headline
        held.append(headline.low <= true <= headline.high)
        rows = measures.metric.row_scores(measures.probabilities, truth)[0]
        assert rows @ measures.metric.row_weights(truth) == pytest.approx(headline.value)
    assert np.mean(held) >= 0.85


def test_auc_of_many_classes_matches_scikit_learn_and_never_claims_certainty():
    rng = np.random.default_rng(0)
    truth = np.arange(90) % 3
    table = softmax(rng.normal(size=(90, 3)) + np.eye(3)[truth], axis=1)
    theirs = metrics.roc_auc_score(truth, table, multi_class="ovr")
    assert ev.assess(truth, table, metric="auc").headline.value == pytest.approx(theirs)
    assert ev.assess(truth % 2, truth % 2, metric="auc").headline.low < 0.95


def test_uneven_classes_are_not_headed_by_plain_accuracy():
    measures = ev.assess([0] * 95 + [1] * 5, np.zeros(100))
    assert (measures.metric.name, measures.headline.value) == (
        "balanced-accuracy",
        pytest.approx(0.5),
    )


def test_choosing_by_rank_among_useless_scores_is_corrected():
    rng, metric, truth, plain, fair = (
        np.random.default_rng(0),
        Metric("auc", None, 1),
        np.arange(60) % 2,
        [],
        [],
    )
    for _ in range(30):
        parts = [metric.row_scores(softmax(rng.normal(size=(60, 2)), 1), truth) for _ in range(40)]
        (values, losses), shares = np.moveaxis(np.array(parts), 1, 0), metric.row_weights(truth)
        plain.append((values @ shares).max())
        fair.append(plain[-1] - optimism_of(values, losses * shares, np.arange(60), shares, rng))
    assert np.mean(fair) < np.mean(plain) - 0.03


def test_neyman_pearson_takes_the_published_ranks_and_keeps_its_promise():
    ranks = [ev.neyman_pearson_threshold(np.arange(n) + 1, 0.05) for n in (59, 100, 200, 1000)]
    assert ranks == [59, 99, 196, 962]
    for rate, needed in ((0.05, 59), (0.01, 299)):
        with pytest.raises(TellapartError, match=f"at least {needed} .* there are 58"):
            ev.neyman_pearson_threshold(np.arange(580), rate, groups=np.arange(580) // 10)
    draws = np.random.default_rng(0).random((1000, 200))
    assert 0 < np.mean([1 - ev.neyman_pearson_threshold(row, 0.05) > 0.05 for row in draws]) <= 0.05


@pytest.mark.parametrize("per_class", [None, True])
def test_conformal_sets_cover_even_for_a_useless_model(per_class):
    rng, covered = np.random.default_rng(0), []
    truth = (np.arange(200) % 5 == 0) * 1
    for _ in range(300):
        old, new = (np.column_stack([1 - p, p]) for p in rng.beta(1, 3, (2, 200)))
        sets = ev.decide(truth, old, coverage=0.9, per_class=per_class).sets(new)
        covered.append(sets[np.arange(200), truth][truth == 1 if per_class else ...].mean())
    assert 0.89 < np.mean(covered) < 0.92


def test_a_wanted_recall_is_met_on_average_or_with_confidence():
    rng, recalls = np.random.default_rng(0), []
    truth, second = two_gaussians(20_000, 0.5, rng)
    new = np.column_stack([1 - second, second])[truth == 1]
    for _ in range(200):
        old = two_gaussians(300, 0.3, rng)
        recalls.append([ev.decide(*old, recall=0.9, confidence=c)(new).mean() for c in (None, 0.9)])
    average, sure = np.transpose(recalls)
    assert 0.895 < average.mean() < 0.915
    assert (sure >= 0.9).mean() >= 0.88 > (average >= 0.9).mean()


def test_costs_are_read_as_truth_by_answer():
    second = np.array([0.08, 0.1, 0.49, 0.51])
    table = np.column_stack([1 - second, second])
    assert ev.decide([0, 1, 0, 1], table, costs=[[0, 1], [10, 0]])(table).tolist() == [0, 1, 1, 1]
    assert ev.decide([0, 1, 0, 1], table, costs=1 - np.eye(2))(table).tolist() == [0, 0, 0, 1]


def test_em_recovers_a_known_mix():
    truth, second = two_gaussians(30_000, 0.1, np.random.default_rng(0))
    table = np.column_stack([1 - second, second])
    assert_allclose(priors := ev.estimate_priors(table, [0.5, 0.5]), [0.9, 0.1], atol=0.01)
    assert ev.assess(truth, ev.shift_priors(table, [0.5, 0.5], priors)).reliability.error < 0.01


def test_calibration_undoes_a_temperature():
    truth, second = two_gaussians(20_000, 0.5, np.random.default_rng(0))
    logits = 30 * np.log(np.column_stack([1 - second, second]))
    assert_allclose(ev.calibrate(truth, logits)(logits)[:, 1], second, atol=0.02)


def test_comparison_is_mcnemar_alone_and_a_sign_flip_in_groups():
    first, second = np.random.default_rng(0).random((2, 40)) < [[0.85], [0.55]]
    alone, ones = ev.compare(np.ones(40), first, second), np.ones(120)
    assert alone.p_value == pytest.approx(
        binomtest(alone.only_first, (first != second).sum()).pvalue
    )
    copied = ev.compare(ones, first.repeat(3), second.repeat(3), np.arange(120) // 3)
    assert_allclose(copied[:4], alone[:4], atol=0.02)
    leads = (1 * first - second).reshape(8, 5).sum(axis=1)
    expected = np.mean(np.abs(list(product([-1, 1], repeat=8)) @ leads) >= abs(leads.sum()))
    assert ev.compare(np.ones(40), first, second, np.arange(40) // 5).p_value == pytest.approx(
        expected
    )


def test_the_interval_of_a_difference_holds():
    rng = np.random.default_rng(0)
    results = [
        ev.compare(np.ones(80), *(rng.random(80) + rng.normal(0, 0.1, (2, 80)) < [[0.6], [0.55]]))
        for _ in range(400)
    ]
    assert 0.92 < np.mean([one.low <= 0.05 <= one.high for one in results]) < 0.995


def test_copies_within_a_group_leave_the_bootstrap_as_it_was():
    values = np.random.default_rng(0).random(50)
    once, tenfold = (
        ev.cluster_bootstrap(
            lambda w, n=n: np.average(values.repeat(n), weights=w), np.arange(50).repeat(n)
        )
        for n in (1, 10)
    )
    assert_allclose(once, tenfold)
    assert once.high - once.low == pytest.approx(3.92 * values.std() / 50**0.5, rel=0.1)


def test_planning_matches_the_published_figures():
    margins = [ev.hoeffding_margin(*pair) for pair in ((1, 1000), (100, 1000), (100, 10_000))]
    assert_allclose(margins, [0.0429, 0.0644, 0.0204], atol=1e-4)
    assert ev.images_needed(0.5, 0.01) == pytest.approx(9604, abs=5)


def test_the_best_of_many_coins_is_put_back_at_a_half():
    rng = np.random.default_rng(0)
    bests = [ev.best_of(np.ones(200), rng.integers(2, size=(100, 200))) for _ in range(10)]
    assert np.mean([best.plain for best in bests]) > 0.57
    assert np.mean([best.corrected.value for best in bests]) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("seed", range(5))
def test_folds_are_complete_grouped_and_stratified(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(60, size=300)
    labels, splitter = groups % 3, ev.GroupedKFold(4, random_state=seed)
    splits = list(splitter.split(labels, labels, groups.astype(str)))
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(300))
    for training, held in splits:
        assert not set(groups[training]) & set(groups[held])
        assert np.ptp(np.bincount(np.unique(groups[held]) % 3, minlength=3)) <= 1


def test_fold_models_are_averaged_and_a_learning_curve_rises():
    rng = np.random.default_rng(0)
    labels = np.arange(240) % 3
    X = rng.normal(size=(240, 60)) + 0.25 * rng.normal(size=(3, 60))[labels]
    average = ev.FoldAverage(LogisticRegression()).fit(X, labels)
    expected = cross_val_predict(
        LogisticRegression(), X, labels, cv=ev.GroupedKFold(), method="predict_proba"
    )
    assert_allclose(average.out_of_fold_, expected)
    members = [metrics.log_loss(labels, one.predict_proba(X)) for one in average.estimators_]
    assert metrics.log_loss(labels, average.predict_proba(X)) < np.mean(members)
    curve = ev.learning_curve(LogisticRegression(), X, labels)
    assert curve.images == [30, 60, 120, 240]
    assert curve.accuracy[-1] > curve.accuracy[0] + 0.05
    assert curve.doubling_gain > 0


def test_novelty_matches_scikit_learn_and_its_rate():
    old, new = np.random.default_rng(0).normal(1, 1, (2, 1500, 12))
    novelty = ev.Novelty.fit(old, k=3)
    theirs = NearestNeighbors(n_neighbors=3, metric="cosine").fit(old).kneighbors(new)[0][:, -1]
    assert_allclose(novelty.distances(new), theirs, atol=1e-3)
    assert novelty.flags(new).mean() == pytest.approx(0.05, abs=0.02)
    assert novelty.flags(-new).mean() > 0.99
    twice = ev.Novelty.fit(old.repeat(2, axis=0), np.arange(3000) // 2)
    assert twice.flags(new).mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("count", [7, 1501])
def test_pooled_references_give_no_row_away(count):
    old, new = np.random.default_rng(0).normal(1, 1, (2, count, 40))
    novelty = ev.Novelty.fit(old, pooled=3)
    assert len(novelty.references) == count // 3
    assert novelty.distances(old).min() > 0.02
    assert novelty.flags(new).mean() == pytest.approx(0.05, abs=max(0.02, 2 / count))


def test_perfect_predictions_flag_nothing_and_flips_are_counted():
    truth = np.arange(300) % 3
    table = softmax(6 * np.eye(3)[truth], axis=1)
    assert len(ev.suspect_labels(truth, table)[0]) == 0
    labels = np.where(np.arange(300) < 30, (truth + 1) % 3, truth)
    assert sorted(ev.suspect_labels(labels, table)[0]) == list(range(30))
    assert_allclose(
        ev.confident_joint(labels, table), metrics.confusion_matrix(labels, truth) / 300
    )


def test_a_groups_verdict_by_hand():
    second, groups = np.array([0.9, 0.2, 0.1, 0.2]), np.array([1, 0, 1, 1])
    table = np.column_stack([1 - second, second])
    assert_allclose(group_probabilities(table, groups)[:, 1], [0.2, 0.4])
    assert_allclose(group_probabilities(table, groups, "any", 1)[:, 1], [0.2, 0.9])
    assert_array_equal(
        [group_truth(np.array([1, 0, 0, 0]), groups, way, 1) for way in ("mean", "any")],
        [[0, -1], [0, 1]],
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ev.Roc.of([1, 1], [0.1, 0.2]), "only one class"),
        (lambda: ev.assess(["a", "a"], [0.1, 0.2]), "only one class"),
        (lambda: ev.assess(["a", "b"], np.ones((2, 3)) / 3), "class is absent"),
        (lambda: ev.assess([0, 0], [0.1, 0.2], classes=[0, 1], metric="auc"), "and of another"),
        (lambda: ev.assess(["a", "b"], [[2, 3], [1, 1]]), "sum to 1"),
        (lambda: ev.assess(["a", "b"], [0.1, 0.2], positive="c"), "no class c"),
        (lambda: ev.assess(["a", "b"], [0.1, 0.2], metric="recall@5"), "recall@0.05"),
        (lambda: ev.assess(list("abc"), np.eye(3), metric="recall@0.05"), "positive class"),
        (lambda: ev.decide(["a", "b"], [0.1, 0.2], recall=95), "between 0 and 1"),
        (lambda: ev.decide(["a", "b"], [0.1, 0.2], recall=0.9), "at least 9 .* of b"),
        (lambda: ev.decide(["a", "b"], [0.1, 0.2], recall=0.5, false_alarms=0.5), "Give one"),
        (lambda: ev.decide(["a", "b"], [0.1, 0.2], costs=[[0, 1]]), r"shape \(2, 2\)"),
        (lambda: ev.decide(["a", "b"], [0.1, 0.2], priors=[1, 0]), "above 0"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(TellapartError, match=message):
        call()
