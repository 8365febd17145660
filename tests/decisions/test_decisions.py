import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from vitlt.decisions import (
    Calibration,
    Decisions,
    HeldOut,
    calibrate,
    catch_curve,
    estimate_frequencies,
    images_needed,
    set_unfamiliar,
)
from vitlt.decisions.unfamiliar import even_sample
from vitlt.errors import UserError


def exact_logits(counts, seed=0, gap=2.0):
    """Each class is a unit Gaussian at `gap` along its own axis, so these logits are Bayes' for equal classes."""
    labels = np.repeat(np.arange(len(counts)), counts)
    points = np.random.RandomState(seed).randn(len(labels), len(counts)) + gap * np.eye(len(counts))[labels]
    return np.float32(gap * points), labels


def test_calibration_undoes_a_known_temperature_and_bias_on_a_long_tail():
    logits, labels = exact_logits([8000, 2000, 1000])
    found = calibrate(3 * (logits - np.float32([0, 1, 2])), labels)
    assert found.temperature == pytest.approx(3, rel=0.06)
    assert found.bias - found.bias[0] == pytest.approx([0, 1, 2], abs=0.15)


def test_calibration_keeps_the_usual_bias_of_a_class_without_images_and_never_becomes_certain():
    logits, labels = exact_logits([5, 5, 0], gap=20)
    found = calibrate(logits, labels, np.array([0, 0, 2.5]))
    assert found.bias[2] == 2.5 and softmax(logits / found.temperature + found.bias, 1).max() < 0.999


@pytest.mark.parametrize("counts", [(3000, 600, 60), (1000, 1000, 1000), (60, 600, 3000)])
def test_frequencies_are_estimated_from_unlabelled_scores(counts):
    assert estimate_frequencies(exact_logits(counts)[0]) == pytest.approx(np.divide(counts, sum(counts)), abs=0.02)


def test_frequencies_follow_bayes_rule_from_the_calibrated_scores():
    logits, prior = exact_logits([2, 2])[0], np.array([0.9, 0.1])
    decisions = Decisions(calibration=Calibration(2.0, np.float32([0, 1])))
    np.testing.assert_allclose(decisions.decide(logits).probabilities, softmax(logits, 1), atol=1e-6)
    odds = softmax(logits / 2 + [0, 1], 1) * prior
    found = decisions.with_frequencies([90, 10]).decide(logits).probabilities
    np.testing.assert_allclose(found, odds / odds.sum(1, keepdims=True), atol=1e-6)


def test_the_promised_catch_holds_for_about_95_samples_in_100():
    true_catches = []
    for seed in range(200):
        point = Decisions(HeldOut(*exact_logits([2000, 150], seed))).with_operating_point(0, 0.95).operating_point
        true_catches.append(norm.cdf(point.threshold, -4, 8**0.5))  # the other class's log-odds
    assert np.mean(np.array(true_catches) >= 0.95) >= 0.93 and np.median(true_catches) < 0.985


def test_an_operating_point_decides_alike_at_any_frequencies_and_names_the_likeliest_other_class():
    logits, labels = exact_logits([500, 200, 100])
    decisions = Decisions(HeldOut(logits, labels)).with_operating_point(0, 0.95)
    decided, point = decisions.decide(logits).labels, decisions.operating_point
    stopped = decided != 0
    assert (stopped[labels > 0].mean(), stopped[labels == 0].mean()) == pytest.approx(
        (point.caught, point.false_alarms)
    )
    assert point.caught > 0.95 and np.array_equal(decided[stopped], 1 + logits[stopped, 1:].argmax(1))
    assert np.array_equal(decisions.with_frequencies([1000, 1, 1]).decide(logits).labels != 0, stopped)


def test_too_few_distinct_images_promise_nothing():
    assert images_needed(0.95) == 59  # Wilks's one-sided limit at 95% and 95%
    logits, labels = exact_logits([10, 118])
    Decisions(HeldOut(logits, labels, np.arange(128) // 2)).with_operating_point(0, 0.95)
    with pytest.raises(UserError, match=r"too few images.* 59 .* 40\. .*--catch=0.92"):
        Decisions(HeldOut(logits, labels, np.arange(128) // 3)).with_operating_point(0, 0.95)
    with pytest.raises(UserError, match="below 1"):
        images_needed(95)


def test_the_catch_curve_has_scikit_learns_area():
    logits, labels = exact_logits([80, 40])
    false_alarms, catches = catch_curve(Decisions(HeldOut(logits, labels)), 0)
    assert np.trapezoid(catches, false_alarms) == pytest.approx(roc_auc_score(labels, logits[:, 1] - logits[:, 0]))


def clusters(counts, seed, spreads=(0.1, 0.3), offset=0):
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.RandomState(seed).randn(len(labels), 16) * np.array(spreads)[labels, None]
    return np.float32(2 * np.eye(16)[labels + offset] + noise), labels


@pytest.mark.parametrize("validation", [None, clusters([200, 10], 5)])
def test_unfamiliar_spares_a_rare_and_scattered_class_and_marks_another_domain(validation):
    decisions = Decisions(unfamiliar=set_unfamiliar(*clusters([2000, 20], 0), validation=validation))
    assert decisions.is_unfamiliar(clusters([0, 500], 1)[0]).mean() <= 0.05
    assert decisions.is_unfamiliar(clusters([250, 250], 2, offset=4)[0]).mean() >= 0.95


def test_repeated_shots_do_not_make_new_images_unfamiliar():
    features, labels = clusters([50, 50], 0)
    known = set_unfamiliar(np.tile(features, (2, 1)), np.tile(labels, 2), np.tile(np.arange(100), 2))
    assert Decisions(unfamiliar=known).is_unfamiliar(clusters([200, 200], 1)[0]).mean() <= 0.05


def test_an_even_sample_keeps_every_image_of_a_rare_class():
    labels = np.random.RandomState(0).permutation(np.repeat([0, 1, 2], [100, 40, 3]))
    assert np.bincount(labels[even_sample(labels, 23)]).tolist() == [10, 10, 3]
