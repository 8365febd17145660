import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import linear_model
from sklearn.utils.class_weight import compute_sample_weight

from vitlt.evaluation.account import balanced_accuracy
from vitlt.fitting import ridge
from vitlt.fitting.blend import blend
from vitlt.fitting.choice import choose, nested_logits
from vitlt.fitting.curves import learning_curve
from vitlt.fitting.folds import FOLDS, assign_folds
from vitlt.fitting.review import suspects
from vitlt.fitting.ridge import PENALTIES, Ridge, search_penalty


def gaussians(counts, width, apart, seed=0):
    """Unit Gaussians, each with its mean `apart` along an axis of its own."""
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).standard_normal((len(labels), width))
    return np.float32(noise + apart * np.eye(width)[labels]), labels


def folds_of(labels):
    return assign_folds(labels, np.arange(len(labels)), np.random.default_rng(0).permutation(len(labels)))


def out_of_fold(features, labels):
    folds = folds_of(labels)
    model = Ridge([features], labels, labels.max() + 1)
    penalty, scores = search_penalty(model, labels, folds.numbers, folds.counted)
    return model, penalty, *blend([scores], folds)


@pytest.mark.parametrize("most_paired", [1000, 10])
def test_held_out_scores_and_the_head_are_scikit_learns(most_paired, monkeypatch):
    monkeypatch.setattr(ridge, "MOST_PAIRED_IMAGES", most_paired)
    features, labels = gaussians([120, 40, 12], 8, 2)
    design = np.c_[(features - features.mean(0)) / features.std(0) / 1.02 / 8**0.5, np.ones(len(labels))]

    def expected(rows):
        weights = compute_sample_weight("balanced", labels[rows])
        fitted = linear_model.Ridge(8.0, fit_intercept=False).fit(
            design[rows], np.eye(3)[labels[rows]] - 1 / 3, weights
        )
        return fitted.predict(design)

    model, numbers = Ridge([features[:, :3], features[:, 3:]], labels, 3), folds_of(labels).numbers
    held = numbers == 4
    np.testing.assert_allclose(model.held_out(numbers, [8.0])[0, held], expected(~held)[held], atol=3e-3)
    kernels, bias = model.head(8.0)
    np.testing.assert_allclose(features @ np.vstack(kernels) + bias, expected(numbers >= 0), atol=3e-3)


def test_the_penalty_is_light_where_a_faint_direction_decides_and_heavy_where_noise_abounds():
    features, labels = gaussians([60, 60], 2, 3)
    masked = features + np.float32(100 * np.random.default_rng(1).standard_normal((120, 1)))
    assert out_of_fold(masked, labels)[1] == PENALTIES[0]
    assert out_of_fold(*gaussians([60, 60], 100, 2))[1] >= PENALTIES[2]


def test_probabilities_are_bayes_for_equally_common_classes_however_rare_one_was():
    model, penalty, found, _ = out_of_fold(*gaussians([2000, 100], 2, 1.5))
    (kernel,), bias = model.head(penalty)
    new, _ = gaussians([500, 500], 2, 1.5, seed=1)
    assert abs(softmax(found.logits([new @ kernel + bias]), 1) - softmax(1.5 * new, 1)).mean() < 0.03


def test_a_blend_leans_on_the_scores_that_know_the_class():
    (useful, labels), (useless, _) = gaussians([300, 100, 50], 3, 2), gaussians([300, 100, 50], 3, 0, seed=1)
    weights = blend([useless, useful], folds_of(labels))[0].weights
    assert weights[1] == pytest.approx(2, rel=0.25) and weights[0] < 0.25 * weights[1]


def test_choosing_among_many_guessers_does_not_inflate_the_estimate():
    labels, best, nested = np.repeat([0, 1], 30), [], []
    for seed in range(20):
        candidates = list(np.random.default_rng(seed).standard_normal((40, 60, 2)))
        best.append(balanced_accuracy(candidates[choose(candidates, folds_of(labels))].argmax(1), labels))
        nested.append(balanced_accuracy(nested_logits(candidates, folds_of(labels)).argmax(1), labels))
    assert np.mean(nested) == pytest.approx(0.5, abs=0.04) and np.mean(best) > 0.55


def test_a_costlier_candidate_is_kept_only_if_it_is_clearly_better():
    logits, labels = gaussians([100, 100], 2, 1)
    slightly = logits + np.float32(0.001 * np.eye(2)[labels] + 0.1 * gaussians([100, 100], 2, 0, seed=2)[0])
    assert choose([logits, slightly], folds_of(labels)) == 0
    assert choose([logits, slightly, logits + np.eye(2)[labels]], folds_of(labels)) == 2


def test_planted_wrong_labels_come_first_with_their_true_class():
    features, truth = gaussians([500, 250, 150, 70, 30], 40, 4)
    planted, labels = np.random.default_rng(0).choice(1000, 20, replace=False), truth.copy()
    labels[planted] = (truth[planted] + 1) % 5
    doubted = suspects(out_of_fold(features, labels)[-1], labels)
    first = np.isin(doubted.rows[:25], planted)
    assert first.sum() >= 18 and np.mean(doubted.suggested[:25][first] == truth[doubted.rows[:25][first]]) > 0.9
    assert (np.diff(doubted.scores) <= 0).all()


def test_the_learning_curve_learns_from_a_quarter_and_a_half_of_each_class():
    labels, sizes = np.repeat([0, 1], [40, 8]), []

    def logits_from(usable):
        sizes.append(np.bincount(labels[usable]).tolist())
        return np.eye(2)[labels * (len(sizes) > 1)]

    assert learning_curve(logits_from, np.eye(2)[1 - labels], folds_of(labels))["recall"] == [[1, 0], [1, 1], [0, 0]]
    assert sizes == [[10, 2], [20, 4]]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4)), min_size=3, max_size=60), st.integers(1, 20))
def test_a_group_is_in_one_fold_and_stays_there_when_images_are_added(objects, added):
    kinds, shots = np.array([(0, 1), (1, 1), (2, 1), *objects]).T
    labels, groups = np.repeat(kinds, shots), np.repeat(np.arange(len(shots)), shots)
    numbers = assign_folds(labels, groups, np.arange(len(labels))).numbers
    assert len(set(zip(groups, numbers, strict=True))) == len(shots)
    labels, groups = np.r_[labels, np.zeros(added, int)], np.r_[groups, len(shots) + np.arange(added)]
    again = assign_folds(labels, groups, np.arange(len(labels))[::-1], np.r_[numbers, np.full(added, -1)])
    assert again.numbers[:-added].tolist() == numbers.tolist()


def test_every_class_is_spread_evenly_over_the_folds():
    labels = np.repeat([0, 1, 2, 3], [205, 31, 10, 2])
    folds = folds_of(labels)
    assert all(np.ptp(np.bincount(folds.numbers[labels == i], minlength=FOLDS)) <= 1 for i in range(4))
    assert folds.measurable.tolist() == [True, True, True, False]
