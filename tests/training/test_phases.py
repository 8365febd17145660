"""What each phase does to a run, and forking a run where its phases part from another's."""

import shutil

import jax
import numpy as np
import pytest
from helpers import assert_close, bit_identical, saved, tiny_plan, train_tiny

from vitlt.config import load_config
from vitlt.config.fields import COMPONENTS
from vitlt.errors import UserError
from vitlt.methods.weights import class_balanced_weights
from vitlt.runs import checkpoint
from vitlt.runs.folder import RunDir
from vitlt.training import feed
from vitlt.training.plan import Plan
from vitlt.training.run import dataset_for, train

FORK, END = 64, 80  # the tiny runs have five epochs of sixteen steps


def test_deferred_reweighting_lifts_the_rare_digits(tmp_path):
    runs = []
    for method in ("ce", "drw"):
        config = load_config(f"digits_lt:{method}")
        runs.append(train(Plan(config, dataset_for(config, None)), tmp_path / method, keep=[0.8], donors=runs))
    plain, reweighted = (run.result() for run in runs)
    assert plain["many"] > 0.8 and reweighted["few"] > plain["few"] + 0.05


def test_class_weights_switch_on_at_their_step():
    plan = tiny_plan("drw,beta=0.99")
    schedule = jax.tree.map(jax.numpy.asarray, feed.schedule_of(plan))
    assert np.asarray(schedule(FORK - 1)[0]) == pytest.approx(1)
    assert np.asarray(schedule(FORK)[0]) == pytest.approx(class_balanced_weights(plan.dataset.counts(), 0.99))


@pytest.mark.parametrize("model", ["tiny_vit", "tiny_cnn,optim.name=sgd"])
@pytest.mark.parametrize("method,frozen", [("fr_pe", 1), ("fr_sa", 2), ("fr_all", 3)])
def test_frozen_components_are_bit_identical_and_the_others_move(tmp_path, model, method, frozen):
    run = train_tiny(f"{model},{method}", tmp_path)
    before, after = saved(run, FORK), saved(run, END)
    for kind in ("params", "batch_stats"):
        for name in before[kind]:
            assert bit_identical(before[kind][name], after[kind][name]) == (name in COMPONENTS[:frozen])
    assert [run.result()["movement"][name] == 0 for name in COMPONENTS] == [i < frozen for i in range(3)]


def test_a_slowed_component_takes_that_share_of_its_update(tmp_path):
    moves = []
    for words in ("drw", "drw,freeze.start=0.8,freeze.embed=0.25"):
        run = train_tiny(words, tmp_path / words, stop_after_steps=FORK + 1)
        moves.append(jax.tree.map(np.subtract, saved(run)["params"]["embed"], saved(run, FORK)["params"]["embed"]))
    assert_close(jax.tree.map(lambda move: move / 4, moves[0]), moves[1], 1e-7)


@pytest.mark.parametrize(
    "method", ["drw", "drw160", "fr_pe", "fr_sa", "fr_all", "drs", "crt", "lws", "posthoc_la", "tau_norm"]
)
def test_a_fork_is_bit_identical_to_the_run_alone(tmp_path, method, monkeypatch):
    trunk = train_tiny("ce", tmp_path / "trunk", keep=[160 / 300, 0.8])
    alone = train_tiny(method, tmp_path / "alone")
    monkeypatch.setattr("vitlt.training.run.initial_state", None)  # the fork must not start from scratch
    fork = train_tiny(method, tmp_path / "fork", donors=[trunk])
    assert bit_identical(saved(fork), saved(alone)) and not bit_identical(saved(fork)["params"], saved(trunk)["params"])
    assert [row.get("loss") for row in fork.metrics() if "loss" in row] == [
        row["loss"] for row in alone.metrics() if "loss" in row
    ]


@pytest.mark.parametrize("words", ["drw,beta=0", "rs,resample.power=1", "distill={teacher},distill.share=0"])
def test_methods_reduce_to_cross_entropy_at_their_neutral_setting(tmp_path, plain_run, words):
    run = train_tiny(words.format(teacher=plain_run.path), tmp_path)
    assert np.array_equal(run.predictions()["predicted"], plain_run.predictions()["predicted"])
    assert_close(saved(run)["params"]["head"], saved(plain_run)["params"]["head"], 1e-5)


def test_a_student_learns_its_teachers_labels(tmp_path, plain_run):
    teacher = RunDir(shutil.copytree(plain_run.path, tmp_path / "teacher"))
    tree = saved(teacher)
    tree["params"]["head"]["bias"][7] = 100  # a teacher that always says seven
    shutil.rmtree(teacher.checkpoints)
    checkpoint.save(teacher, tree)
    student = train_tiny(f"distill={teacher.path},distill.share=1", tmp_path / "student")
    assert set(student.predictions()["predicted"]) == {7}
    with pytest.raises(UserError, match="holds out"):
        train_tiny(f"val,distill={teacher.path}", tmp_path / "leaky")


def test_lws_only_rescales_each_class(tmp_path, plain_run):
    before, after = saved(plain_run)["params"], saved(train_tiny("lws", tmp_path, donors=[plain_run]))["params"]
    scales = after["head"]["bias"] / before["head"]["bias"]
    assert np.ptp(scales) > 1e-3 and bit_identical(before["backbone"], after["backbone"])
    np.testing.assert_allclose(after["head"]["kernel"], before["head"]["kernel"] * scales, atol=1e-6)


def test_ldam_trains_a_cosine_head(tmp_path):
    run = train_tiny("ldam", tmp_path)
    losses = [row["loss"] for row in run.metrics() if "loss" in row]
    assert set(saved(run)["params"]["head"]) == {"kernel"} and losses[3] < losses[0]
