import json
import shutil

import jax
import numpy as np
import pytest
from helpers import ON_PHOTOS, TINY, assert_close, bit_identical, saved, tiny_plan, train_tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vitlt.config import load_config, register_loss
from vitlt.config.fields import COMPONENTS
from vitlt.errors import Diverged, UserError
from vitlt.methods.losses import cross_entropy
from vitlt.methods.weights import class_balanced_weights
from vitlt.runs import checkpoint
from vitlt.runs.folder import RunDir, locked
from vitlt.system import backend
from vitlt.training import feed, program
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


def test_muon_takes_orthogonal_steps_in_the_backbone(tmp_path):
    words = "optim.name=muon,optim.weight_decay=0,schedule.warmup=0"
    before, after = (saved(train_tiny(words, tmp_path, stop_after_steps=1))["params"]["backbone"] for _ in range(2))
    step = after["blocks_0"]["attn"]["qkv"]["kernel"] - before["blocks_0"]["attn"]["qkv"]["kernel"]
    singular_values = np.linalg.svd(step, compute_uv=False)
    assert singular_values[0] < 2 * np.median(singular_values)


def test_micro_batches_give_the_same_steps(tmp_path):
    words = "rw,optim.name=sgd,optim.lr=0.1,augment.mixup=0.8"
    whole, split = (
        train_tiny(f"{words},machine.micro_batch={n}", tmp_path / str(n), stop_after_steps=8) for n in (32, 4)
    )
    assert_close(saved(whole), saved(split), 1e-5)
    with pytest.raises(UserError, match="batch norm"):
        train_tiny("tiny_cnn,machine.micro_batch=4", tmp_path / "cnn")


@pytest.mark.parametrize("padded", [False, True])
def test_many_steps_in_a_dispatch_give_the_same_run(tmp_path, plain_run, monkeypatch, padded):
    monkeypatch.setattr(feed, "dispatch_for", lambda plan, loading: feed.Dispatch(5, padded))
    run = train_tiny("ce", tmp_path / "unbroken")
    assert_close(saved(run)["params"]["head"], saved(plain_run)["params"]["head"], 1e-4)
    assert [row["step"] for row in run.metrics()] == [row["step"] for row in plain_run.metrics()]
    if padded:  # one program, so where a run was stopped does not show
        train_tiny("ce", tmp_path / "resumed", stop_after_steps=7)
        assert bit_identical(saved(train_tiny("ce", tmp_path / "resumed")), saved(run))


def test_a_resnet_rematerialises_when_memory_is_short(tmp_path, monkeypatch):
    from vitlt.models import resnet

    stages, built = resnet.Stages, []
    monkeypatch.setattr(
        resnet, "Stages", lambda block, _, remat, half: built.append(remat) or stages(block, (1,), remat, half)
    )
    roomy = train_tiny("resnet32,optim.name=sgd,data.loading=device", tmp_path / "roomy", stop_after_steps=3)
    assert not any(built)
    monkeypatch.setattr(backend, "device_memory", lambda: 1000)
    monkeypatch.setattr(program, "_compiled", {})
    short = train_tiny("resnet32,optim.name=sgd,data.loading=device", tmp_path / "short", stop_after_steps=3)
    assert any(built)
    monkeypatch.setattr(backend, "memory_limit", lambda: 1000)
    monkeypatch.setattr(program, "_compiled", {})
    with pytest.raises(UserError, match="batch_size"):
        train_tiny("resnet32,optim.name=sgd,data.loading=device", tmp_path / "none")
    assert_close(saved(roomy), saved(short), 1e-5)


def test_a_new_beta_start_or_seed_compiles_nothing(tmp_path):
    train_tiny("ce", tmp_path / "first", stop_after_steps=1)
    before = len(program._compiled)
    train_tiny("drw160,beta=0.9,seed=5", tmp_path / "second")
    assert len(program._compiled) == before


def test_a_resumed_run_is_bit_identical_and_logs_each_step_once(tmp_path, plain_run, cli):
    arguments = f"--config={TINY}:ce", f"--workdir={tmp_path}"
    assert "Saved at step 23 of 80" in cli(*arguments, "--stop_after_steps=23")
    cli(*arguments, "--stop_after_steps=30")
    for path in (tmp_path / "checkpoints" / "53").rglob("d/*"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
    printed = cli(*arguments)
    assert "step 53 is damaged" in printed and "from step 23" in printed
    assert bit_identical(saved(tmp_path), saved(plain_run))

    rows = [row for row in plain_run.metrics() if row["split"] == "train"]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    for name in ("loss", "lr"):
        assert [(e.step, e.value) for e in events.Scalars(f"train/{name}")] == [
            (r["step"], pytest.approx(r[name])) for r in rows
        ]
    assert {"train/augmented", "test/confusion"} <= set(events.Tags()["images"])
    assert events.Scalars("test_per_class/9")[-1].value == pytest.approx(plain_run.result()["per_class"][9])


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path):
    @register_loss("explodes")
    def explodes(logits, labels, targets, counts):
        return cross_entropy(logits, labels, targets, counts) * jax.numpy.where(abs(logits).max() > 0.5, np.nan, 1)

    with pytest.raises(Diverged, match="is kept"):
        train_tiny("explodes,machine.checkpoint_seconds=0", tmp_path)
    assert not RunDir(tmp_path).finished and all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(saved(tmp_path)))


def test_a_used_locked_or_unwritable_folder_is_refused(tmp_path, plain_run, cli):
    def refusal(words, folder):
        return cli(f"--config={TINY}:{words}", f"--workdir={folder}", status=1)

    assert "seed: 0 there, 1 here" in refusal("seed=1", plain_run.path)
    (tmp_path / "notes.txt").write_text("mine")
    assert "other files" in refusal("ce", tmp_path)
    assert "Cannot write" in refusal("ce", tmp_path / "notes.txt" / "run")
    with locked(tmp_path / "busy"):
        assert "Another process" in refusal("ce", tmp_path / "busy")


def test_a_run_stopped_just_before_its_result_is_written_logs_its_scores_once(tmp_path, plain_run):
    shutil.copytree(plain_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("result.json"))
    assert train_tiny("ce", tmp_path / "run").metrics() == plain_run.metrics()


def test_a_moved_finished_run_prints_its_result_again(tmp_path, plain_run, cli):
    moved = shutil.copytree(plain_run.path, tmp_path / "moved")
    assert f"{100 * plain_run.result()['top1']:.1f}" in cli(f"--config={TINY}:ce", f"--workdir={moved}")
    assert json.loads((moved / "result.json").read_text()) == plain_run.result()


def test_a_stream_resumes_exactly_with_any_number_of_workers(tmp_path, photos, monkeypatch):
    with monkeypatch.context() as short_of_memory:
        short_of_memory.setattr(feed, "_RESIDENT_SHARE", 0)
        unbroken = train_tiny(f"{ON_PHOTOS},drw,machine.workers=1", tmp_path / "a", photos)
        train_tiny(f"{ON_PHOTOS},drw,machine.workers=3", tmp_path / "b", photos, stop_after_steps=7)
    resumed = train_tiny(f"{ON_PHOTOS},drw,machine.workers=2", tmp_path / "b", photos)
    assert resumed.record().data.loading == "stream" and bit_identical(saved(resumed), saved(unbroken))


def test_a_run_refuses_data_that_has_changed(tmp_path, photos):
    data = shutil.copytree(photos, tmp_path / "data")
    train_tiny(ON_PHOTOS, tmp_path / "run", data, stop_after_steps=1)
    (data / "<b>" / "000.png").unlink()
    with pytest.raises(UserError, match="images or labels have changed"):
        train_tiny(ON_PHOTOS, tmp_path / "run", data)


def test_a_test_image_that_changes_during_the_run_is_not_scored(tmp_path, photos):
    data = shutil.copytree(photos, tmp_path / "data")
    plan = tiny_plan(ON_PHOTOS, data)
    shutil.copy(data / plan.dataset.train.names[0], data / plan.dataset.splits["test"].names[0])
    with pytest.raises(UserError, match="has changed since"):
        train(plan, tmp_path / "run")
    assert not (tmp_path / "run" / "result.json").exists()
