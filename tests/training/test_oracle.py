"""Models and recipes against PyTorch and timm, in float32 with the same weights."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_close, random_variables

from vitlt.config import load_config
from vitlt.data.dataset import Dataset, Split
from vitlt.methods.phases import phases_of
from vitlt.models import ModelSpec, build_model
from vitlt.models.timm_weights import from_timm, to_timm
from vitlt.system import backend, sharding
from vitlt.training import feed, program, state
from vitlt.training.plan import Plan
from vitlt.training.step import examples_at

torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")


def twin(name, variables, classes, size, patch):
    from torch_models import torch_model

    model = torch_model(name, classes, size, patch)
    model.load_state_dict({key: torch.tensor(value) for key, value in to_timm(variables, name).items()})
    return model


def channels_first(images):
    return torch.tensor(np.asarray(images)).permute(0, 3, 1, 2)


@pytest.mark.parametrize("name,size", [("resnet32", 32), ("resnet50", 224), ("deit_t", 224), ("deit_s", 224)])
def test_logits_are_pytorchs(name, size):
    model = build_model(ModelSpec(name), 10)
    variables, images = random_variables(model, size), np.float32(np.random.RandomState(1).randn(2, size, size, 3))
    with torch.no_grad():
        theirs = twin(name, variables, 10, size, 16).eval()(channels_first(images)).numpy()
    assert theirs.std() > 0.1
    np.testing.assert_allclose(backend.jit(model.apply)(variables, images), theirs, atol=1e-4)


def test_resized_positions_are_timms():
    from timm.layers import resample_abs_pos_embed

    large, small = (random_variables(build_model(ModelSpec("vit_xs"), 2), size) for size in (224, 96))
    ours = from_timm(to_timm(large, "vit_xs"), small, "vit_xs", with_head=True)["params"]["embed"]["pos_embed"]
    theirs = resample_abs_pos_embed(torch.tensor(large["params"]["embed"]["pos_embed"]), [6, 6])
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_deits_learning_rates_are_timms():
    from timm.scheduler import CosineLRScheduler

    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.0015 * 128 / 512)
    theirs = CosineLRScheduler(optimizer, t_initial=300, lr_min=1e-5, warmup_t=5, warmup_lr_init=1e-6)
    ours = phases_of(load_config("cifar10_lt:deit_t"))[0].lr
    assert [ours.at(96 * e + 50, 96 * 300) for e in range(300)] == pytest.approx(
        [theirs._get_lr(e)[0] for e in range(300)]
    )


def torch_optimizer(name, model):
    from timm.optim import create_optimizer_v2

    if name == "resnet32":
        return torch.optim.SGD(model.parameters(), 0, momentum=0.9, weight_decay=2e-4)
    return create_optimizer_v2(model, "adamw", 0, weight_decay=0.05, eps=1e-8)


@pytest.mark.parametrize(
    "name,words,smoothing,clip",
    [("resnet32", "", 0.0, None), ("vit_xs", "model.drop_path=0,optim.lr_batch=None,schedule.warmup=0", 0.1, 5.0)],
)
def test_five_reweighted_steps_are_pytorchs(optimised, name, words, smoothing, clip):
    """Both sides see vitlt's augmented batches; the augmentation has its own oracle tests."""
    config = load_config(f"cifar10_lt:{name},rw,beta=0.99,precision=float32,batch_size=64,{words}")
    counts = np.array([480, 120, 40])
    split = Split(
        np.repeat(np.arange(3, dtype=np.int32), counts),
        np.random.RandomState(0).randint(0, 256, (640, 32, 32, 3), np.uint8),
    )
    plan = Plan(config, Dataset(("a", "b", "c"), {"train": split, "test": split}))
    variables, span = random_variables(plan.model(), 32), plan.spans[0]
    # With residual branches at full strength, five steps magnify rounding so much that PyTorch in float32 and in
    # float64 end 4e-3 apart. Weaker branches leave the comparison to the arithmetic.
    for block in variables["params"]["backbone"].values():
        if "bn2" in block:
            block["bn2"]["scale"] *= 0.1
    model = twin(name, variables, 3, 32, 4).train()
    optimizer, weights = torch_optimizer(name, model), torch.tensor(0.01 / (1 - 0.99**counts), dtype=torch.float32)

    ours, constants = sharding.replicate(state.initial_state(plan, variables)), feed.constants_of(plan, "device", None)
    spec = program.step_spec(plan, span.phase, None)
    examples = jax.jit(partial(examples_at, spec), compiler_options={"xla_backend_optimization_level": 0})
    for step, batch in enumerate(feed.batches(plan, span, [range(i, i + 1) for i in range(5)], "device")):
        ours, _ = program.compiled_steps(plan, spec, ours, constants, batch)(ours, constants, batch)
        seen = examples(constants, step, jax.tree.map(lambda x: x[0], batch))
        labels, shares = torch.tensor(np.asarray(seen.labels)).long(), torch.tensor(np.asarray(seen.shares))
        logits = model(channels_first(seen.images))
        losses = [
            torch.nn.functional.cross_entropy(logits, y, label_smoothing=smoothing, reduction="none") for y in labels.T
        ]
        each = shares * weights[labels]
        optimizer.zero_grad()
        ((each * torch.stack(losses, 1)).sum() / each.sum()).backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(model.parameters(), clip)
        for group in optimizer.param_groups:
            group["lr"] = float(batch.lr[0])
        optimizer.step()

    theirs = from_timm(
        {key: value.numpy() for key, value in model.state_dict().items()}, variables, name, with_head=True
    )
    assert_close(ours.variables, theirs, 1e-3)

    def distance(a, b):
        return np.sqrt(sum(np.square(x - y).sum() for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)))

    # Agreeing to 1e-3 would mean little if the weights had hardly moved.
    assert distance(ours.params, theirs["params"]) < 0.02 * distance(variables["params"], theirs["params"])
