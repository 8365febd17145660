"""However a step is split, grouped or compiled, it is the same step."""

import io

import numpy as np
import pytest
from helpers import assert_close, bit_identical, saved, tiny_plan, train_tiny
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from vitlt.errors import UserError
from vitlt.system import backend
from vitlt.training import feed, program


def samples_of(run):
    (event,) = EventAccumulator(str(run.path / "tensorboard")).Reload().Images("train/augmented")
    return Image.open(io.BytesIO(event.encoded_image_string))


def test_muon_takes_orthogonal_steps_in_the_backbone(tmp_path):
    words = "tiny_mlp,optim.name=muon,optim.weight_decay=0,schedule.warmup=0"
    before, after = (saved(train_tiny(words, tmp_path, stop_after_steps=1))["params"]["backbone"] for _ in range(2))
    step = after["Dense_0"]["kernel"] - before["Dense_0"]["kernel"]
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
def test_many_steps_in_a_dispatch_give_the_same_run(tmp_path, monkeypatch, padded):
    plain_run = train_tiny("tiny_mlp", tmp_path / "single")
    monkeypatch.setattr(feed, "dispatch_for", lambda plan, loading: feed.Dispatch(5, padded))
    run = train_tiny("tiny_mlp", tmp_path / "unbroken")
    assert_close(saved(run)["params"]["head"], saved(plain_run)["params"]["head"], 1e-4)
    assert [row["step"] for row in run.metrics()] == [row["step"] for row in plain_run.metrics()]
    np.testing.assert_allclose(np.int32(samples_of(run)), np.int32(samples_of(plain_run)), atol=1)
    if padded:  # one program, so where a run was stopped does not show
        train_tiny("tiny_mlp", tmp_path / "resumed", stop_after_steps=7)
        assert bit_identical(saved(train_tiny("tiny_mlp", tmp_path / "resumed")), saved(run))


def test_tensorboard_shows_the_first_steps_images(tmp_path):
    plan = tiny_plan(words := "tiny_mlp,augment.mixup=0")
    grid = samples_of(train_tiny(words, tmp_path, stop_after_steps=2)).resize((4 * 8, 4 * 8), Image.Resampling.NEAREST)
    shown = np.asarray(grid, int).reshape(4, 8, 4, 8, 3).swapaxes(1, 2).reshape(16, 8, 8, 3)
    np.testing.assert_allclose(shown, plan.dataset.train.pixels[plan.order.rows(0)[::2]], atol=1)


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
    train_tiny("tiny_mlp", tmp_path / "first", stop_after_steps=1)
    before = len(program._compiled)
    train_tiny("tiny_mlp,drw160,beta=0.9,seed=5", tmp_path / "second")
    assert len(program._compiled) == before
