import math
from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from helpers import train_tiny
from jax.extend.core import jaxprs_in_params

import vitlt
from vitlt.config import load_config
from vitlt.config.checks import corrections
from vitlt.data.dataset import Dataset, Split
from vitlt.data.digits import read_digits
from vitlt.errors import UserError
from vitlt.methods import optim
from vitlt.methods.schedules import OptimizerSpec
from vitlt.models import kernels, variable_shapes
from vitlt.study.flops import forward_flops
from vitlt.training.plan import Plan


def plan_on(spec, images):
    return Plan(load_config(spec), Dataset(tuple("0123456789"), {"train": Split(np.arange(images) % 10)}))


def product_flops(jaxpr):
    """XLA's own count takes a loop's body once, and Muon's products are in a loop."""
    total = 0
    for equation in jaxpr.eqns:
        name, settings = equation.primitive.name, equation.params
        total += settings.get("length", 1) * sum(map(product_flops, jaxprs_in_params(settings)))
        if name == "dot_general":
            summed = math.prod(equation.invars[0].aval.shape[i] for i in settings["dimension_numbers"][0][0])
            total += 2 * equation.outvars[0].aval.size * summed
        if name == "conv_general_dilated":
            total += 2 * equation.outvars[0].aval.size * math.prod(equation.invars[1].aval.shape[:3])
        assert name != "while"
    return total


def traced_forward_flops(plan):
    model, size = plan.model(), plan.inputs.size
    with kernels.plain():
        forward = jax.make_jaxpr(model.apply)(variable_shapes(model, size), np.zeros((1, size, size, 3), np.float32))
    return product_flops(forward.jaxpr)


def training_flops(plan):
    """A backward pass costs two forward ones."""
    weights = variable_shapes(plan.model(), plan.inputs.size)["params"]
    optimizer = optim.optimizer(plan.spans[0].phase.optimizer, 0.1)
    update = jax.make_jaxpr(lambda weights: optimizer.update(weights, optimizer.init(weights), weights))(weights)
    return plan.total_steps * (3 * plan.config.batch_size * traced_forward_flops(plan) + product_flops(update.jaxpr))


@pytest.mark.parametrize(
    "spec,images",
    [
        ("cifar10_lt:resnet32", 12_406),
        ("cifar10_lt:vit_xs", 12_406),
        ("cifar10_lt:deit_t", 12_406),
        ("custom:deit_t", 5_000),
        ("custom:deit_s", 5_000),
        ("imagenet_lt:resnet50", 115_846),
    ],
)
def test_best_takes_no_more_flops_than_the_papers_recipe(spec, images):
    assert 0 < training_flops(plan_on(f"{spec},best", images)) <= training_flops(plan_on(spec, images))


def test_a_method_word_replaces_bests_own_correction():
    def corrections_of(words):
        return corrections(load_config(f"cifar10_lt:best,{words}"))

    assert corrections_of("tau=0.5") == ["re-sampling", "the la loss"]
    assert corrections_of("drw160") == ["reweighting"]
    assert corrections_of("posthoc_la") == ["a post-hoc correction"]
    assert corrections_of("ce") == []
    with pytest.raises(UserError, match="both choose the recipe"):
        load_config("cifar10_lt:best,pretrained")


@pytest.mark.parametrize("name", ["sgd", "adamw", "muon"])
@pytest.mark.parametrize("images,epochs", [(12_800, 4), (3_200, 64)])
def test_weight_decay_alone_forgets_in_the_root_of_the_runs_passes(name, images, epochs):
    phase = plan_on(f"cifar10_lt:resnet32,optim.name={name},optim.memory=2,epochs={epochs}", images).spans[0].phase
    optimizer, weights = optim.optimizer(phase.optimizer, phase.lr.peak), {"backbone": {"kernel": np.eye(2, dtype="f")}}

    def step(_, carry):
        updates, state = optimizer.update(jax.tree.map(np.zeros_like, weights), carry[1], carry[0])
        return jax.tree.map(jax.numpy.add, carry[0], updates), state

    run = partial(jax.lax.fori_loop, 0, round(2 * epochs**0.5 * images / 128), step)
    assert run((weights, optimizer.init(weights)))[0]["backbone"]["kernel"][0, 0] == pytest.approx(1 / math.e, rel=0.02)


@pytest.mark.parametrize("epochs,share", [(5, 1 / 3), (30, 1), (300, 1)])
def test_augmentation_grows_with_the_passes_of_a_run(epochs, share):
    augment = plan_on(f"cifar10_lt:deit_t,best,epochs={epochs}", 1000).augment
    assert (augment.magnitude, augment.erase, augment.mixup) == pytest.approx((9 * share, 0.25 * share, 0.8 * share))


def test_best_lifts_the_rare_digits(tmp_path):
    words = "tiny_mlp,rho=100,epochs=20,optim.lr=0.01"
    plain, best = (train_tiny(f"{words},{method}", tmp_path / method).result() for method in ("ce", "best"))
    assert best["few"] > plain["few"] + 0.2 and best["top1"] > plain["top1"]


@pytest.mark.parametrize(
    "stem,inner,outer",
    [("deep", ("hidden1",), ("conv0",)), ("quick", ("hidden", "conv0_0"), ("patch_embed",))],
)
def test_muon_takes_a_stems_inner_kernels_and_adam_the_others(stem, inner, outer):
    plan = plan_on(f"cifar10_lt:vit_xs,best,model.stem={stem}", 1000)
    shapes, random = flatten_dict(variable_shapes(plan.model(), 32)["params"]), np.random.RandomState(0)
    inner, outer = (("embed", *path, "kernel") for path in (inner, outer))
    gradients = unflatten_dict({path: random.randn(*shapes[path].shape) for path in (inner, outer)})
    optimizer = optim.optimizer(OptimizerSpec("muon"), 1.0)
    steps = flatten_dict(jax.jit(optimizer.update)(gradients, optimizer.init(gradients), gradients)[0])
    assert np.ptp(np.abs(steps[outer])) < 0.01  # Adam's first step is the gradient's sign
    assert np.linalg.cond(jax.lax.collapse(steps[inner], 0, 3)) < 2 and np.ptp(np.abs(steps[inner])) > 0.1


@pytest.mark.parametrize("patch", [2, 4, 16])
@pytest.mark.parametrize("stem", ["conv", "deep", "quick"])
def test_a_stem_leaves_a_token_for_each_patch_and_the_forecast_counts_its_work(stem, patch):
    plan = plan_on(f"cifar10_lt:vit_xxs,best,model.stem={stem},model.patch={patch}", 1000)
    assert variable_shapes(plan.model(), 32)["params"]["embed"]["pos_embed"].shape[1] == 1 + (32 // patch) ** 2
    assert forward_flops(plan.config) == pytest.approx(traced_forward_flops(plan), rel=0.01)


def test_a_vit_with_quicks_stem_learns_the_digits_and_predicts_as_it_was_scored(tmp_path):
    run = train_tiny("vit_xxs,model.stem=quick,la,epochs=8", tmp_path)
    assert run.result()["top1"] > 0.7
    logits = vitlt.load(run.path).logits(read_digits().splits["test"].pixels)
    np.testing.assert_allclose(logits, run.predictions()["logits"], atol=1e-4)
