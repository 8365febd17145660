import subprocess
import sys

import pytest
from helpers import ROOT

from vitlt.config import load_config
from vitlt.errors import UserError
from vitlt.methods.phases import phases_of, step_bounds
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_figure, paper_runs


def test_the_headline_command_is_the_papers_run():
    config = load_config("configs/cifar10_lt.py:deit_t,drw240")
    assert (config.epochs, config.batch_size, config.input.size, config.data.rho) == (300, 128, 224, 100)
    assert (config.reweight.start, config.reweight.beta) == (240 / 300, 0.999)
    assert paper_figure(config) == 0.556


def test_words_reach_each_of_the_papers_runs():
    configs = [load_config(run.spec) for run in paper_runs()]
    assert len(set(map(folder_name, configs))) == 115
    assert [paper_figure(config) for config in configs] == [run.top1 for run in paper_runs()]


def test_a_changed_recipe_is_not_given_the_papers_figure():
    assert paper_figure(load_config("cifar10_lt:resnet32,drw,seed=3")) == 0.757
    assert paper_figure(load_config("cifar10_lt:resnet32,drw,epochs=30")) is None


def test_order_and_spelling_do_not_change_a_run():
    ways = [
        ("drw160,resnet32,rho=10", {}),
        ("rho=10.0,resnet32,drw,beta=0.9999", {}),
        ("resnet32,drw", {"data.rho": "10"}),
    ]
    assert len({folder_name(load_config(f"cifar10_lt:{words}", flags)) for words, flags in ways}) == 1


@pytest.mark.parametrize("spec,flags", [("deit_t,drw240,epochs=30", {}), ("deit_t,drw240", {"epochs": "30"})])
def test_fewer_epochs_shrink_the_whole_schedule(spec, flags):
    config = load_config(f"cifar10_lt:{spec}", flags)
    assert step_bounds(phases_of(config), config.epochs * 96) == [0, 24 * 96, 30 * 96]
    lr = phases_of(config)[0].lr
    assert lr.at(47, 30 * 96) < lr.at(48, 30 * 96) > lr.at(96, 30 * 96)  # half an epoch of warm-up


def test_resnet32_follows_caos_learning_rates():
    lr = phases_of(load_config("cifar10_lt:resnet32"))[0].lr
    expected = {0: 0.02, 1: 0.04, 3: 0.08, 4: 0.1, 159: 0.1, 160: 1e-3, 179: 1e-3, 180: 1e-5, 199: 1e-5}
    assert {epoch: lr.at(97 * epoch, 97 * 200) for epoch in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "words,message",
    [
        ("deit", "Did you mean 'deit_"),
        ("DRW", "Did you mean 'drw'"),
        ("deit_t,resnet32", "both choose the model"),
        ("rw,drw", "both set reweight.start"),
        ("ce,drw", "both set reweight.start"),
        ("la,focal", "both set loss.name"),
        ("resnet32,drw240", "after the 200 epochs"),
        ("resnet32,native", "for a ViT"),
        ("rho=0.5", "1 or more"),
        ("rho=nan", "1 or more"),
        ("rho=many", "takes a number"),
        ("drw,beta=1", "below 1"),
        ("beta=0.9", "no effect without reweighting"),
        ("epochs=0", "above 0"),
        ("epochs=None", "needs a value"),
        ("drw,posthoc_la", "twice"),
        ("optim.momentum=0.5", "no effect"),
        ("optim.lrr=1", "Did you mean 'optim.lr'"),
        ("input.size=100", "multiple of model.patch"),
        ("deit_lt", "needs a teacher"),
        ("lift", "adapts a pretrained ViT"),
        ("sade,model.head=linear", "both set model.head"),
        ("model.experts=2,lws", "has several"),
        ("proco,tau_norm", "twice"),
        ("rho=None,step", "needs rho="),
    ],
)
def test_bad_words_are_refused_with_the_cause(words, message):
    with pytest.raises(UserError, match=message):
        load_config(f"cifar10_lt:{words}")


@pytest.mark.parametrize(
    "arguments,message",
    [
        (["--config=digits_lt", "--config.deterministic", "False"], "equals sign"),
        (["--config=digits_lt", "stray"], "unrecognized"),
        (["--config=cifar_lt"], "Did you mean"),
        (["--config=table3"], "vitlt study"),
        (["study", "--config=digits_lt"], "vitlt train"),
        (["report", "x", "--config.epochs=3"], "no effect"),
        (["--config=digits_lt:rho=500"], "leaves a class empty"),
        (["--config=digits_lt", "--coordinator=127.0.0.1:1"], "go together"),
        (["--config=custom"], "--data_dir"),
    ],
)
def test_bad_commands_end_with_a_message(cli, arguments, message):
    assert message in cli(*arguments, status=1)


def test_mistakes_and_plans_need_no_jax_and_importing_changes_nothing():
    program = """
import os, sys
from vitlt.main import main
assert main(["--config=cifar10_lt:drv"]) == 1 and main(["study", "--config=table3", "--dry_run"]) == 0
assert "jax" not in sys.modules
import jax
before = dict(os.environ), jax.config.values
import vitlt.inference.model, vitlt.training.run
assert (dict(os.environ), {name: jax.config.values[name] for name in before[1]}) == before
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "words,model,pretrained,loss",
    [
        ("", "deit_t", True, "la"),
        ("epochs=3", "deit_t", True, "la"),
        ("drw", "deit_t", True, "ce"),
        ("deit_s,pretrained,focal", "deit_s", True, "focal"),
        ("vit_xs,best", "vit_xs", False, "la"),
        ("deit_t,fr_pe", "deit_t", False, "ce"),
    ],
)
def test_own_photographs_are_fine_tuned_whole_unless_words_say_otherwise(words, model, pretrained, loss):
    config = load_config(f"custom:{words}")
    assert (config.model.name, bool(config.model.pretrained), config.loss.name) == (model, pretrained, loss)
    assert config.input.whole_frame and config.input.eval_crop is None


def test_a_methods_word_replaces_the_recipes_correction_and_other_words_overrule_its_defaults():
    assert load_config("cifar10_lt:quick,sam").loss.name == "la"
    assert load_config("cifar10_lt:quick,proco").resample.start is None
    assert load_config("cifar10_lt:resnet32,wb").optim.weight_decay == 5e-3
    assert load_config("cifar10_lt:resnet32,optim.weight_decay=0.001,wb").optim.weight_decay == 1e-3
    assert load_config("cifar10_lt:resnet32,mislas").augment.mixup == 1
