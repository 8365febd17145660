import math

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from vitlt.evaluation import metrics
from vitlt.methods.catalogue import objective_of
from vitlt.methods.heads import correct_head
from vitlt.methods.losses import weighted_targets
from vitlt.methods.phases import LossSpec

COUNTS = jnp.array([16.0, 1.0])


def named(name="ce", smoothing=0.0, **options):
    return LossSpec(name, smoothing, tuple(options.items()))


def loss_of(spec, logits, label):
    labels = jnp.array([label])
    targets, _ = weighted_targets(labels, jnp.ones(2), spec.smoothing, False)
    return float(objective_of(spec).loss(jnp.array([logits]), labels, targets, COUNTS)[0])


@pytest.mark.parametrize(
    "spec,logits,label,expected",
    [
        (named(), [math.log(3), 0], 1, math.log(4)),
        (named(smoothing=0.2), [math.log(3), 0], 1, 0.9 * math.log(4) + 0.1 * math.log(4 / 3)),
        (named("la", tau=1), [0.0, 0], 1, math.log(17)),
        (named("la", tau=0.5), [0.0, 0], 1, math.log(5)),
        (named("focal", gamma=2), [math.log(3), 0], 1, 0.75**2 * math.log(4)),
        (named("ldam", margin=0.5), [0, 15.0], 1, math.log(2)),  # the rarest class's margin is 30 x 0.5
        (named("ldam", margin=0.5), [7.5, 0], 0, math.log(2)),  # and a class 16 times as large has half of it
    ],
)
def test_losses_match_worked_examples(spec, logits, label, expected):
    assert loss_of(spec, logits, label) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("spec", [named("la", tau=0), named("focal", gamma=0), named("ldam", margin=0)])
def test_each_loss_is_cross_entropy_at_its_neutral_setting(spec):
    assert loss_of(spec, [0.3, -1.2], 1) == pytest.approx(math.log(1 + math.exp(1.5)))


def test_the_other_reading_weights_the_smoothing_mass_too():
    targets, weights = weighted_targets(jnp.array([0]), jnp.array([0.5, 1.5]), 0.2, whole_target=True)
    assert np.asarray(targets * weights)[0] == pytest.approx([0.9 * 0.5, 0.1 * 1.5])


def test_post_hoc_corrections_match_their_formulas():
    head, counts = {"kernel": np.float32([[3, 0], [4, 4]]), "bias": np.float32([1, 1])}, np.array([3, 1])
    assert correct_head(head, "la", 2, counts)["bias"] == pytest.approx(1 - 2 * np.log([0.75, 0.25]))
    normalised = correct_head(head, "tau_norm", 0.5, counts)
    assert normalised["kernel"] == pytest.approx(head["kernel"] / [5**0.5, 2]) and not normalised["bias"].any()


def test_scores_are_scikit_learns():
    random = np.random.RandomState(0)
    predictions = metrics.Predictions.from_logits(random.randn(200, 4), random.choice(4, 200, p=[0.6, 0.2, 0.1, 0.1]))
    scores = metrics.score(predictions, np.array([101, 100, 20, 19]), "custom")
    assert scores["balanced_top1"] == pytest.approx(balanced_accuracy_score(predictions.labels, predictions.predicted))
    pairs, order = np.array([predictions.labels, predictions.predicted]), [2, 0, 3, 1]
    assert predictions.confusion(order) == pytest.approx(confusion_matrix(*pairs, labels=order, normalize="true"))
    assert predictions.confusion(order, 2) == pytest.approx(confusion_matrix(*pairs % 2, normalize="true"))
    assert scores["group_sizes"] == [1, 2, 1] and scores["few"] == scores["per_class"][3]


@pytest.mark.parametrize("source,classes,sizes", [("cifar10", 10, [3, 4, 3]), ("cifar100", 100, [36, 35, 29])])
def test_cifar_is_grouped_by_rank(source, classes, sizes):
    assert np.bincount(metrics.shot_groups(np.arange(500, 0, -1)[:classes], source)[0]).tolist() == sizes


def test_the_interval_for_a_recall_is_wilsons():
    from scipy.stats import binomtest

    assert metrics.wilson_interval(3 / 7, 7) == pytest.approx(binomtest(3, 7).proportion_ci(method="wilson"), abs=1e-6)
