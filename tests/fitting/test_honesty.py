import numpy as np
import pytest
from helpers import photograph
from scipy.stats import binomtest
from sklearn import metrics

from vitlt.data.keypoints import keypoints
from vitlt.evaluation.account import account
from vitlt.evaluation.repeats import connect, directions, repeat_pairs
from vitlt.fitting.scenes import scene_pairs, shot_in_bursts


def account_of(predicted, labels, groups=None):
    classes = labels.max() + 1
    return account(np.eye(classes)[predicted], predicted, labels, list(map(str, range(classes))), groups)


def test_the_account_agrees_with_scikit_learn_and_scipy():
    random = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], [90, 25, 6])
    predicted = np.where(random.random(121) < 0.7, labels, random.integers(0, 3, 121))
    found, matrix = account_of(predicted, labels), metrics.confusion_matrix(labels, predicted)
    assert found["balanced_top1"] == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    assert found["precision"] == pytest.approx(metrics.precision_score(labels, predicted, average=None))
    assert found["confusion"] == [[i, j, matrix[i, j]] for i, j in np.argwhere(matrix)]
    assert found["per_class_interval"][1] == pytest.approx(binomtest(matrix[1, 1], 25).proportion_ci(method="wilson"))


@pytest.mark.parametrize("shots", [1, 6])
@pytest.mark.parametrize("objects,recalls", [([200, 40, 8], [0.9, 0.7, 0.5]), ([60, 12], [0.98, 0.95])])
def test_the_interval_covers_the_truth_nineteen_times_in_twenty(shots, objects, recalls):
    """All shots of an object are right or wrong together."""
    random, kinds = np.random.default_rng(0), np.repeat(np.arange(len(objects)), objects)
    groups, covered = np.repeat(np.arange(len(kinds)), shots), []
    for _ in range(300):
        guesses = np.where(random.random(len(kinds)) < np.take(recalls, kinds), kinds, (kinds + 1) % len(objects))
        low, high = account_of(guesses[groups], kinds[groups], groups)["balanced_top1_interval"]
        covered.append(low <= np.mean(recalls) <= high)
    assert 0.92 <= np.mean(covered) <= 0.995


def test_shots_of_one_object_under_other_light_are_grouped_and_lookalikes_are_not():
    scene, random = np.asarray(photograph(640, 960)), np.random.default_rng(0)
    corners = [(top, left) for top in (240, 440) for left in (20, 220, 420)]
    shots = [
        np.uint8(255 * gain * (scene[top + shift :, left + shift :][:176, :176] / 255) ** gamma)
        for top, left in corners
        for gain, gamma, shift in ((1, 1, 0), (0.5, 1, 7), (1, 0.6, 15))
    ]
    labels = np.repeat([0, 1], 9)
    embeddings = directions(np.repeat(random.standard_normal((6, 16)), 3, 0) + random.standard_normal((18, 16)))
    pairs = repeat_pairs(np.stack(list(map(keypoints, shots))), embeddings, labels)
    assert connect(18, pairs).tolist() == np.repeat(np.arange(6), 3).tolist()


def test_where_most_images_are_repeats_alike_groups_join_into_scenes():
    random, scenes = np.random.default_rng(0), np.repeat(np.arange(8), 6)
    embeddings = directions(random.standard_normal((8, 64))[scenes] + 0.3 * random.standard_normal((48, 64)))
    repeats = np.arange(48) // 2
    assert shot_in_bursts(repeats) and not shot_in_bursts(np.r_[repeats[:20], 100 + np.arange(28)])
    pairs = scene_pairs(embeddings, scenes % 2, repeats, np.zeros(48, bool))
    joined = connect(48, pairs, np.arange(48).reshape(-1, 2))
    assert all(len(set(joined[scenes == scene])) == 1 for scene in range(8))
    assert np.bincount(joined).max() <= 12
