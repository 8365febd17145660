"""Stopping and going on, and the folders and data with which a run refuses to."""

import json
import shutil

import jax
import numpy as np
import pytest
from helpers import ON_PHOTOS, TINY, bit_identical, saved, tiny_plan, train_tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vitlt.config import register_loss
from vitlt.errors import Diverged, UserError
from vitlt.methods.losses import cross_entropy
from vitlt.runs.folder import RunDir, locked
from vitlt.training import feed
from vitlt.training.run import train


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
        train_tiny("tiny_mlp,optim.lr=0.002,explodes,machine.checkpoint_seconds=0", tmp_path)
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
        unbroken = train_tiny(f"tiny_mlp,{ON_PHOTOS},drw,machine.workers=1", tmp_path / "a", photos)
        train_tiny(f"tiny_mlp,{ON_PHOTOS},drw,machine.workers=3", tmp_path / "b", photos, stop_after_steps=7)
    resumed = train_tiny(f"tiny_mlp,{ON_PHOTOS},drw,machine.workers=2", tmp_path / "b", photos)
    assert resumed.record().data.loading == "stream" and bit_identical(saved(resumed), saved(unbroken))


def test_a_run_refuses_data_that_has_changed(tmp_path, photos):
    data = shutil.copytree(photos, tmp_path / "data")
    train_tiny(f"tiny_mlp,{ON_PHOTOS}", tmp_path / "run", data, stop_after_steps=1)
    (data / "<b>" / "000.png").unlink()
    with pytest.raises(UserError, match="images or labels have changed"):
        train_tiny(f"tiny_mlp,{ON_PHOTOS}", tmp_path / "run", data)


def test_a_test_image_that_changes_during_the_run_is_not_scored(tmp_path, photos):
    data = shutil.copytree(photos, tmp_path / "data")
    plan = tiny_plan(f"tiny_mlp,{ON_PHOTOS}", data)
    shutil.copy(data / plan.dataset.train.names[0], data / plan.dataset.splits["test"].names[0])
    with pytest.raises(UserError, match="has changed since"):
        train(plan, tmp_path / "run")
    assert not (tmp_path / "run" / "result.json").exists()
