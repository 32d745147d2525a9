import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from tellapart.evaluation import assess
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import FoldPlan, link_groups
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.intervals import rate
from tellapart.evaluation.measures import measure
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.selection import blend_weights, chance_of_being_right, squared_errors


def held_out(scores, truth, origin="out-of-fold"):
    return HeldOut(origin, scores, truth, np.arange(len(truth)))


def draw(probabilities, rng):
    return (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)


@pytest.mark.parametrize(("right", "count"), [(90, 100), (0, 7), (7, 7), (1, 1), (333, 1000)])
def test_independent_images_get_wilsons_interval(right, count):
    ours = rate(np.arange(count) < right, np.arange(count))
    assert_allclose(ours[1:], binomtest(right, count).proportion_ci(method="wilson"), atol=1e-12)


@pytest.mark.parametrize("right", [32, 40])
def test_copies_within_groups_add_no_certainty(right):
    outcomes, groups = np.arange(40) < right, np.arange(40)
    assert_allclose(rate(outcomes.repeat(10), groups.repeat(10)), rate(outcomes, groups))


@pytest.mark.parametrize(("group_count", "spread"), [(12, 1), (40, 1), (40, 50)])
def test_grouped_intervals_cover_the_truth(group_count, spread):
    rng = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        groups = np.arange(group_count).repeat(rng.integers(1, 20, group_count))
        right = rng.random(len(groups)) < rng.beta(4 * spread, spread, group_count)[groups]
        interval = rate(right, groups)
        covered += interval.low <= 0.8 <= interval.high
    assert 0.93 <= covered / 400 < 0.999


def test_selecting_among_coin_flips_is_corrected_to_chance():
    rng = np.random.default_rng(0)
    naive, corrected = [], []
    for _ in range(30):
        truth = rng.integers(2, size=60)
        scores = np.eye(2, dtype=np.float32)[rng.integers(2, size=(100, 60))]
        losses = squared_errors(scores, truth)
        blended = np.tensordot(blend_weights(losses.sum(axis=1)), scores, 1)
        naive.append((blended.argmax(axis=1) == truth).mean())
        chances = chance_of_being_right(
            scores, losses, truth, np.arange(60), lambda s: s.argmax(-1), rng
        )
        corrected.append(chances.mean())
    assert np.mean(naive) > 0.62
    assert np.mean(corrected) == pytest.approx(0.5, abs=0.03)


def test_one_candidate_needs_no_correction():
    rng = np.random.default_rng(0)
    scores, truth = rng.random((1, 50, 3)), rng.integers(3, size=50)
    losses = squared_errors(scores, truth)
    assert_allclose(losses[0], ((scores[0] - np.eye(3)[truth]) ** 2).sum(axis=1))
    chances = chance_of_being_right(
        scores, losses, truth, np.arange(50) // 5, lambda s: s.argmax(-1), rng
    )
    assert_array_equal(chances, scores[0].argmax(axis=1) == truth)


def test_calibration_recovers_the_true_probabilities():
    rng = np.random.default_rng(0)
    priors, scores = np.array([0.7, 0.2, 0.1]), rng.normal(size=(20_000, 3))
    true = softmax(2.5 * scores + 0.6 * np.log(priors), axis=1)
    assert_allclose(
        Calibration.fit(held_out(scores, draw(true, rng)), priors)(scores), true, atol=0.02
    )


def test_few_flawless_images_do_not_give_certainty():
    truth = np.arange(8) % 2
    scores = np.eye(2)[truth]
    assert_allclose(
        Calibration.fit(held_out(scores, truth), np.ones(2) / 2)(scores).max(), 0.9, atol=1e-3
    )


def test_test_scores_cannot_calibrate():
    with pytest.raises(ValueError, match="Test scores"):
        Calibration.fit(held_out(np.eye(2), np.arange(2), "test"), np.ones(2) / 2)


def test_the_decision_maximises_the_mean_of_both_accuracies():
    rng = np.random.default_rng(0)
    rare = rng.beta(0.2, 2, 200_000)
    probabilities = np.column_stack([1 - rare, rare])
    truth = draw(probabilities, rng)

    def worth(labels):
        return metrics.accuracy_score(truth, labels) + metrics.balanced_accuracy_score(
            truth, labels
        )

    ours = worth(Decision(Metric().gains(probabilities.mean(axis=0)))(probabilities))
    assert ours > max(worth(rare > threshold) for threshold in (0.05, 0.09, 0.15, 0.3, 0.5))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_measures_match_scikit_learn_with_absent_and_unknown_classes():
    rng = np.random.default_rng(0)
    truth, scores = rng.choice([0, 1, 3], 200, p=[0.6, 0.3, 0.1]), rng.random((200, 3))
    predicted = scores.argmax(axis=1)
    ours = assess(np.array(list("abcd"))[truth], softmax(scores, 1), classes=list("abc"))
    assert ours.accuracy.value == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert ours.balanced_accuracy.value == pytest.approx(
        metrics.balanced_accuracy_score(truth, predicted)
    )
    expected = metrics.precision_recall_fscore_support(truth, predicted, zero_division=np.nan)
    for field, values in zip(("precision", "recall"), expected, strict=False):
        assert_allclose([(getattr(row, field) or [np.nan])[0] for row in ours.classes], values)
    matrix = [[ours.confusion.get((a, b), 0) for b in "abcd"] for a in "abcd"]
    assert_array_equal(matrix, metrics.confusion_matrix(truth, predicted))
    assert ours.mistakes[0].confidence == pytest.approx(
        softmax(scores, 1).max(1)[predicted != truth].max()
    )


@pytest.mark.parametrize(
    ("origin", "count"), [("test", 100), ("validation", 100), ("out-of-fold", 50)]
)
def test_out_of_fold_images_count_half(origin, count):
    scores, even = np.eye(2)[(np.arange(100) >= 90).astype(int)], np.ones(2) / 2
    rows = held_out(scores, np.zeros(100, int), origin)
    ours = measure(rows, scores, Decision(even), "ab", Metric())
    assert_allclose(
        ours.accuracy[1:], binomtest(count * 9 // 10, count).proportion_ci(method="wilson")
    )


def test_deciding_from_logits_gives_the_same_labels():
    priors, scores = np.array([0.8, 0.15, 0.05]), np.random.default_rng(0).random((500, 3))
    calibration, decision = Calibration(4, np.log(priors), priors), Decision(Metric().gains(priors))
    assert_array_equal(
        decision.of_logits(calibration.logits(scores)), decision(calibration(scores))
    )


def test_reliability_by_hand_and_by_scikit_learn():
    second, truth = np.array([0.9, 0.9, 0.55, 0.55]), [1, 0, 1, 1]
    ours = assess(truth, second).reliability
    assert ours.error == pytest.approx((0.4 + 0.45) / 2)
    assert ours.log_loss == pytest.approx(metrics.log_loss(truth, second))
    assert ours.brier == pytest.approx(2 * metrics.brier_score_loss(truth, second))


def test_groups_are_linked_through_shared_keys():
    groups = link_groups(["p", "p", "q", None, None], ["x", "y", "y", "z", "w"])
    assert groups[0] == groups[1] == groups[2]
    assert len(set(groups)) == 3


def test_a_validation_split_judges_only_when_large_and_apart():
    truth, rows = np.arange(300) % 2, np.arange(300)
    assert_array_equal(FoldPlan.of(truth, rows, rows >= 200).judged, rows >= 200)
    assert FoldPlan.of(truth, rows, rows >= 280).judged.all()
    assert FoldPlan.of(truth, rows % 150, rows >= 200).judged.all()
