"""What each phase does to a run, and forking a run where its phases part from another's."""

from functools import cache

import jax
import numpy as np
import pytest
from helpers import assert_close, bit_identical, saved, tiny_plan, train_tiny

from vitlt.config.fields import COMPONENTS
from vitlt.errors import UserError
from vitlt.methods.weights import class_balanced_weights
from vitlt.training import feed, program
from vitlt.training.run import train
from vitlt.training.weights import initial_variables

FORK, END = 64, 80  # the tiny runs have five epochs of sixteen steps


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Each run is trained from scratch once, for all the tests that read it."""

    @cache
    def run(words):
        return train_tiny(words, tmp_path_factory.mktemp("alone"), keep=[160 / 300, 0.8])

    return run


def test_deferred_reweighting_lifts_the_rare_digits(tmp_path):
    words, runs = "tiny_mlp,rho=100,epochs=20,optim.lr=0.01", []
    for method in ("ce", "drw"):
        runs.append(train_tiny(f"{words},{method}", tmp_path / method, keep=[0.8], donors=runs))
    plain, reweighted = (run.result() for run in runs)
    assert plain["many"] > 0.8 and reweighted["few"] > plain["few"] + 0.05


def test_a_beta_that_weights_all_classes_alike_is_warned_of_once(caplog):
    for words in ("drw,beta=0.0123", "rw,beta=0.0123,seed=1", "drw,beta=0.99", "ce"):
        program.check_batch(tiny_plan(words))
    assert [record.message.count("beta=0.0123 is too small") for record in caplog.records] == [1]


def test_class_weights_switch_on_at_their_step():
    plan = tiny_plan("drw,beta=0.99")
    schedule = jax.tree.map(jax.numpy.asarray, feed.schedule_of(plan))
    assert np.asarray(schedule(FORK - 1)[0]) == pytest.approx(1)
    assert np.asarray(schedule(FORK)[0]) == pytest.approx(class_balanced_weights(plan.dataset.counts(), 0.99))


@pytest.mark.parametrize("model", ["tiny_mlp", "tiny_cnn,optim.name=sgd"])
@pytest.mark.parametrize("method,frozen", [("fr_pe", 1), ("fr_sa", 2), ("fr_all", 3)])
def test_frozen_components_are_bit_identical_and_the_others_move(alone, model, method, frozen):
    run = alone(f"{model},{method}")
    before, after = saved(run, FORK), saved(run, END)
    for kind in ("params", "batch_stats"):
        for name in before[kind]:
            assert bit_identical(before[kind][name], after[kind][name]) == (name in COMPONENTS[:frozen])
    assert [run.result()["movement"][name] == 0 for name in COMPONENTS] == [i < frozen for i in range(3)]


def test_a_slowed_component_takes_that_share_of_its_update(tmp_path, alone):
    moves, trunk = [], alone("tiny_mlp,ce")
    for words in ("drw", "drw,freeze.start=0.8,freeze.embed=0.25"):
        run = train_tiny(f"tiny_mlp,{words}", tmp_path / words, until=(FORK + 1) / END, donors=[trunk])
        moves.append(jax.tree.map(np.subtract, saved(run)["params"]["embed"], saved(run, FORK)["params"]["embed"]))
    assert_close(jax.tree.map(lambda move: move / 4, moves[0]), moves[1], 1e-7)


@pytest.mark.parametrize(
    "method", ["drw", "drw160", "fr_pe", "fr_sa", "fr_all", "drs", "crt", "lws", "posthoc_la", "tau_norm"]
)
def test_a_fork_is_bit_identical_to_the_run_alone(tmp_path, alone, method, monkeypatch):
    trunk, lone = alone("tiny_mlp,ce"), alone(f"tiny_mlp,{method}")
    monkeypatch.setattr("vitlt.training.run.initial_state", None)  # the fork must not start from scratch
    fork = train_tiny(f"tiny_mlp,{method}", tmp_path, donors=[trunk])
    assert bit_identical(saved(fork), saved(lone)) and not bit_identical(saved(fork)["params"], saved(trunk)["params"])
    ours, theirs = ([row["loss"] for row in run.metrics() if "loss" in row] for run in (fork, lone))
    assert ours == theirs


@pytest.mark.parametrize(
    "words", ["drw,beta=0", "rs,resample.power=1", "optim.sam=1e-12", "distill={teacher},distill.share=0"]
)
def test_methods_reduce_to_cross_entropy_at_their_neutral_setting(tmp_path, alone, words):
    plain_run = alone("tiny_mlp,ce")
    run = train_tiny(f"tiny_mlp,{words}".format(teacher=plain_run.path), tmp_path)
    assert np.array_equal(run.predictions()["predicted"], plain_run.predictions()["predicted"])
    assert_close(saved(run)["params"]["head"], saved(plain_run)["params"]["head"], 1e-5)


def test_a_student_learns_its_teachers_labels(tmp_path):
    plan = tiny_plan("tiny_mlp")
    variables = initial_variables(plan)
    variables["params"]["head"]["bias"] = 100 * np.eye(10, dtype=np.float32)[7]
    teacher = train(plan, tmp_path / "teacher", variables=variables)  # which always says seven
    student = train_tiny(f"tiny_mlp,optim.lr=0.01,distill={teacher.path},distill.share=1", tmp_path / "student")
    assert set(student.predictions()["predicted"]) == {7}
    with pytest.raises(UserError, match="holds out"):
        train_tiny(f"val,distill={teacher.path}", tmp_path / "leaky")


def test_lws_only_rescales_each_class(alone):
    before, after = (saved(alone(f"tiny_mlp,{method}"))["params"] for method in ("ce", "lws"))
    scales = after["head"]["bias"] / before["head"]["bias"]
    assert np.ptp(scales) > 1e-3 and bit_identical(before["backbone"], after["backbone"])
    np.testing.assert_allclose(after["head"]["kernel"], before["head"]["kernel"] * scales, atol=1e-6)


def test_ldam_trains_a_cosine_head(tmp_path):
    run = train_tiny("tiny_mlp,ldam", tmp_path)
    losses = [row["loss"] for row in run.metrics() if "loss" in row]
    assert set(saved(run)["params"]["head"]) == {"kernel"} and losses[3] < losses[0]
