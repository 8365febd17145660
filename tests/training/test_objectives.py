"""Objectives in real runs: what they are shown, and what of theirs is trained, logged and saved."""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from helpers import bit_identical, random_variables, saved, tiny_plan, train_tiny

import vitlt
from vitlt.config import register_loss
from vitlt.config.models import MODELS, Vit
from vitlt.errors import UserError
from vitlt.methods import Objective
from vitlt.models import ModelSpec, build_model, variable_shapes
from vitlt.models.additions import started_from
from vitlt.models.timm_weights import to_timm
from vitlt.training import program
from vitlt.training.state import from_tree, initial_variables, to_tree


@register_loss("probe")
class Probe(Objective):
    alpha: float = 1.0
    views = 2

    @nn.compact
    def __call__(self, batch):
        steps = self.remembered("steps", jnp.zeros(()))
        steps.value += 1
        first, second = batch.features
        return {
            "own head": batch.labelled(nn.Dense(len(batch.counts))(first)),
            "views": jnp.square(first - second).mean(1),
            "progress": self.alpha * batch.progress,
        }


PROBE = "tiny_mlp,model.width=5,probe,loss.alpha=2,augment.crop=pad,augment.pad=1,epochs=2"


def test_an_objective_has_views_terms_parameters_and_state_and_resumes_exactly(tmp_path):
    whole = train_tiny(PROBE, tmp_path / "whole")
    early = saved(train_tiny(PROBE, tmp_path / "resumed", stop_after_steps=7))
    last = saved(train_tiny(PROBE, tmp_path / "resumed"))
    assert bit_identical(last, saved(whole)) and last["objective"]["state"]["steps"] == 32
    assert not bit_identical(early["objective"]["params"], last["objective"]["params"])
    assert last["params"]["head"]["kernel"].shape == (5, 10) and set(last["params"]) == {"embed", "backbone", "head"}
    first = whole.metrics()[0]
    assert first["loss/progress"] == pytest.approx(2 * 7.5 / 32) and first["loss/views"] > 0
    assert first["loss"] == pytest.approx(first["loss/own head"] + first["loss/views"] + first["loss/progress"])
    assert vitlt.load(whole.path).features(np.zeros((1, 8, 8, 3), np.uint8)).shape == (1, 5)


@pytest.mark.parametrize("splittable,sizes", [(False, [1]), (True, [2, 4, 8, 16, 32])])
def test_a_batch_is_split_only_for_a_loss_that_allows_it(monkeypatch, splittable, sizes):
    register_loss("coupled", splittable=splittable)(lambda logits, labels, targets, counts: logits[:, 0])
    monkeypatch.setattr(program.backend, "on_cpu", lambda: True)
    monkeypatch.setattr(program, "_CPU_TOKENS", 16 * 5)
    plan = tiny_plan("vit_xs,coupled")
    ways = program._by_falling_memory(plan, program.step_spec(plan, plan.spans[0].phase, None))
    assert [way.micro_batches for way in ways] == sizes


def test_a_loss_that_cannot_be_split_or_gives_the_wrong_shape_is_refused(tmp_path):
    with pytest.raises(UserError, match="whole batch"):
        train_tiny("tiny_mlp,probe,machine.micro_batch=4", tmp_path / "split")
    register_loss("unsummed")(lambda logits, labels, targets, counts: logits)
    with pytest.raises(UserError, match=r"shape \(32, 10\)"):
        train_tiny("tiny_mlp,unsummed", tmp_path / "shape")


def test_optimiser_state_is_saved_by_name_and_numbered_state_still_loads(plain_run):
    tree, plan = saved(plain_run), tiny_plan("ce")
    assert tree["opt_state"]["count"] == 80 and tree["opt_state"]["nu"]["head"]["kernel"].shape == (16, 10)
    in_order = [tree["opt_state"][name] for name in ("count", "mu", "nu")]
    numbered = {f"{i:04}": leaf for i, leaf in enumerate(jax.tree.leaves(in_order))}
    assert bit_identical(to_tree(from_tree(tree | {"opt_state": numbered}, plan)), tree)


@pytest.mark.parametrize("method,term", [("proco,sam", "contrast"), ("sade", "backward"), ("deit_lt", "teacher")])
def test_a_baseline_learns_and_its_model_stands_alone(tmp_path, plain_run, method, term):
    teacher = f"distill={plain_run.path}" if method == "deit_lt" else ""
    plan = tiny_plan(words := f"tiny_mlp,{method},{teacher},optim.lr=0.01,augment.mixup=0,epochs=3")
    run = train_tiny(words, tmp_path)
    losses = [row[f"loss/{term}"] for row in run.metrics() if "loss" in row]
    predicted = vitlt.load(run.path).predict(plan.dataset.splits["test"].pixels).argmax(1)
    assert losses[-1] < losses[0] and np.mean(predicted == run.predictions()["predicted"]) > 0.98


def test_second_stages_train_only_the_head_of_a_shared_first_stage(tmp_path):
    words = "tiny_cnn,optim.name=sgd,optim.weight_decay=0.005,epochs=1,retrain.length=0.5"
    mislas = train_tiny(f"{words},mislas", tmp_path / "mislas")
    balanced = train_tiny(f"{words},wb", tmp_path / "wb", donors=[mislas])
    before = saved(mislas, 16)
    for run, shifts in ((mislas, True), (balanced, False)):
        after = saved(run)
        assert [bit_identical(before["params"][name], after["params"][name]) for name in ("backbone", "head")] == [1, 0]
        assert bit_identical(before["batch_stats"], after["batch_stats"]) != shifts
    first, last = (np.linalg.norm(tree["params"]["head"]["kernel"], axis=0) for tree in (before, after))
    assert last.max() == pytest.approx(first.min() + 0.1 * np.ptp(first), rel=0.01)


def test_experts_share_a_trunk_and_start_as_copies_of_pretrained_weights():
    plain, experts = (build_model(ModelSpec("resnet32", options=options), 3) for options in ((), (("experts", 2),)))
    variables = random_variables(plain, 8)
    copied = started_from(variables, random_variables(experts, 8, seed=1))["params"]["backbone"]
    assert {name: {block[:6] for block in part} for name, part in copied.items()} == {
        "trunk": {"layer1"},
        "experts_0": {"layer2", "layer3"},
        "experts_1": {"layer2", "layer3"},
    }
    assert bit_identical(copied["experts_1"]["layer3_4"], variables["params"]["backbone"]["layer3_4"])


def test_a_vits_second_head_reads_a_token_of_its_own():
    model = build_model(ModelSpec("vit_xs", patch=4, options=(("dist_token", True),)), 3)
    params = variable_shapes(model, 8)["params"]
    assert params["embed"]["dist_token"].shape == (1, 1, 128) and params["head"]["heads_1"]["kernel"].shape == (128, 3)


def test_lift_starts_from_class_means_and_trains_only_adapters_and_the_head(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "deit_t", replace(MODELS["deit_t"], shape=Vit(16, 1, 2, patch=4)))
    plain = build_model(ModelSpec("deit_t", patch=4), 10)
    published = random_variables(plain, 8)
    safetensors.numpy.save_file(to_timm(published, "deit_t"), tmp_path / "weights.safetensors")
    words = f"deit_t,lift,model.pretrained={tmp_path / 'weights.safetensors'}"
    plan = tiny_plan(words)
    start, train = initial_variables(plan), plan.dataset.train
    features = jax.jit(lambda x: plain.apply(published, x, method="features"))((train.pixels / 255 - 0.3) / 0.4)
    mean = np.asarray(features)[train.labels == 3].mean(0)
    np.testing.assert_allclose(start["params"]["head"]["kernel"][:, 3], mean / np.linalg.norm(mean), atol=1e-4)

    after = saved(train_tiny(words, tmp_path / "run", stop_after_steps=2, variables=start))["params"]
    adapter = after["backbone"]["blocks_0"].pop("adapter")
    assert adapter["up"]["kernel"].shape == (4, 16) and adapter["up"]["kernel"].any()
    assert all(bit_identical(after[name], published["params"][name]) for name in ("embed", "backbone"))
    assert not bit_identical(after["head"], start["params"]["head"])
