"""Each baseline against its formula, on batches that are made by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import ive, log_softmax

from vitlt.methods import Batch, optim
from vitlt.methods.catalogue import objective_of
from vitlt.methods.phases import LossSpec
from vitlt.methods.proco import log_expected_similarity
from vitlt.methods.schedules import OptimizerSpec

COUNTS = np.float32([10, 100, 1, 34])
PRIOR = np.log(COUNTS / COUNTS.sum())
LABELS = np.array([0, 1, 2, 3, 1, 1])
PROCO = LossSpec("proco", options=(("contrast", 0.5), ("tau", 1.0), ("temperature", 0.1)))


def batch_of(heads=1, views=1, seed=0, **changes):
    random = np.random.RandomState(seed)
    logits = np.float32(random.randn(heads, views, 6, 4))
    batch = Batch(
        features=tuple(np.float32(random.randn(views, 6, 5))),
        logits=tuple(logits.mean(0)),
        heads=logits,
        labels=LABELS[:, None],
        shares=np.ones((6, 1), np.float32),
        teacher_labels=LABELS[::-1],
        counts=COUNTS,
        class_weights=np.ones(4, np.float32),
        params={"head": {"kernel": np.float32([[3, 0, 1, 11], [4, 2, 0, 0]])}},
        step=0,
        steps_per_epoch=2,
        epochs=3,
        smoothing=0.0,
        whole_target=False,
    )
    return batch.replace(**changes)


def means_of(spec, batch):
    terms, weight = jax.jit(lambda batch: objective_of(spec).apply({}, batch, method="totals"))(batch)
    return {name: float(total / weight) for name, total in terms.items()}


def entropy(logits, labels=LABELS):
    return -log_softmax(logits, -1)[np.arange(len(labels)), labels]


def test_sades_experts_have_plain_balanced_and_inverse_softmax_losses():
    batch, backwards = batch_of(heads=3), np.log(np.array([34, 1, 100, 10]) / 145)
    first, second, third = batch.heads[:, 0]
    expected = entropy(first), entropy(second + PRIOR), entropy(third + PRIOR - 2 * backwards)
    found = means_of(LossSpec("sade", options=(("reversal", 2.0),)), batch)
    assert [found[name] for name in ("forward", "uniform", "backward")] == pytest.approx(np.mean(expected, 1))


def test_mislas_smooths_larger_classes_more():
    batch, smoothing = batch_of(), 0.3 * np.array([np.sin(np.pi / 22), 1, 0, 0.5])[LABELS]
    expected = (1 - smoothing) * entropy(batch.logits[0]) - smoothing * log_softmax(batch.logits[0], -1).mean(1)
    assert means_of(LossSpec("mislas", options=(("most", 0.3),)), batch)["loss"] == pytest.approx(expected.mean())


def test_mislas_rescales_the_head_at_the_full_rate_and_turns_it_at_half():
    params, grads = ({"head": {"kernel": jnp.array(column)}} for column in ([[2.0], [0]], [[1.0], [1]]))
    rule = optim.optimizer(OptimizerSpec(head_turning=0.5), 0.1)
    assert np.ravel(rule.update(grads, rule.init(params), params)[0]["head"]["kernel"]) == pytest.approx([-0.1, -0.05])


def test_max_norm_caps_each_class_at_a_share_of_the_first_norms_range():
    objective, batch = objective_of(LossSpec("wb", options=(("share", 0.3),))), batch_of()
    variables = objective.init(jax.random.key(0), batch, method="totals")  # norms 5, 2, 1 and 11, so the cap is 4
    kernel = objective.apply(variables, batch.params, method="constrained")["head"]["kernel"]
    np.testing.assert_allclose(kernel, [[2.4, 0, 1, 4], [3.2, 2, 0, 0]], rtol=1e-6)


def test_sam_descends_the_gradient_found_uphill_and_keeps_the_first_passes_statistics():
    curvature, at = np.float32([3, 1]), np.float32([1, 4])  # the gradient is (3, 4)
    grads, seen_at = objective_of(LossSpec(sam=0.5)).gradients(lambda w: (curvature * w, w), at)
    assert np.asarray(grads) == pytest.approx(curvature * (at + 0.5 * np.array([0.6, 0.8]))) and seen_at is at


def test_deit_lt_reweights_only_the_head_that_learns_from_the_teacher():
    weights = np.float32([1, 0.1, 3, 0.5])
    batch, taught = batch_of(heads=2, class_weights=weights), LABELS[::-1]
    assert means_of(LossSpec(teacher_share=0.25, teacher_head=True), batch) == pytest.approx(
        {
            "labels": 0.75 * entropy(batch.heads[0, 0]).mean(),
            "teacher": 0.25 * np.average(entropy(batch.heads[1, 0], taught), weights=weights[taught]),
        }
    )


def test_an_objectives_values_are_mixed_and_weighted_as_a_plain_losses_are():
    mixed = {"labels": np.c_[LABELS, LABELS[::-1]], "shares": np.tile(np.float32([0.7, 0.3]), (6, 1)), "smoothing": 0.1}
    batch = batch_of(class_weights=np.float32([1, 0.1, 3, 0.5]), **mixed)
    assert means_of(LossSpec("mislas", options=(("most", 0.0),)), batch) == pytest.approx(means_of(LossSpec(), batch))


def exact_log_expectation(z, means, temperature):
    """Du et al.'s ratio of normalising constants, with SciPy's Bessel function."""

    def log_constant(kappa):
        return np.log(ive(63, kappa)) + kappa - 63 * np.log(kappa)

    length = np.linalg.norm(means, axis=1, keepdims=True)
    kappa = np.minimum(128 * length / abs(1 - length**2), 1e5)
    return log_constant(np.linalg.norm(kappa * means / length + z[:, None] / temperature, axis=2)) - log_constant(
        kappa.T
    )


def test_procos_expected_similarity_is_the_ratio_of_bessel_functions():
    directions = np.random.RandomState(0).randn(5, 128)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    means = directions * np.array([[0.02], [0.3], [0.9], [0.99], [0.99999]])
    found = jax.jit(log_expected_similarity, static_argnums=2)(np.float32(directions), np.float32(means), 0.1)
    np.testing.assert_allclose(found, exact_log_expectation(directions, means, 0.1), atol=1e-4)


def test_proco_contrasts_two_views_with_the_class_means_of_this_epoch_and_the_last():
    objective, batches = objective_of(PROCO), [batch_of(views=3, seed=step, step=step) for step in range(5)]
    variables = jax.jit(lambda: objective.init(jax.random.key(0), batches[0], method="totals"))()
    assert not variables["state"]["sums"].any()
    step = jax.jit(lambda variables, batch: objective.apply(variables, batch, method="totals", mutable="state"))
    for batch in batches:
        (terms, weight), state = step(variables, batch)
        variables |= state

    def embedded(batch):
        p = jax.device_get(variables["params"])
        hidden = np.stack(batch.features) @ p["fc1"]["kernel"]
        z = np.maximum(0, (hidden - hidden.mean((0, 1))) / np.sqrt(hidden.var((0, 1)) + 1e-5)) @ p["fc2"]["kernel"]
        return np.float64(z / np.linalg.norm(z, axis=-1, keepdims=True))[1:]

    recent = np.concatenate([embedded(batch) for batch in batches[2:]])  # steps 2 and 3 were the last epoch
    means = np.array([recent[:, label == LABELS].mean((0, 1)) for label in range(4)])
    contrast = np.mean([entropy(exact_log_expectation(z, means, 0.1) + PRIOR) for z in embedded(batch)])
    assert terms["contrast"] / weight == pytest.approx(0.5 * contrast, rel=1e-3)
    assert terms["classifier"] / weight == pytest.approx(entropy(batch.logits[0] + PRIOR).mean())
