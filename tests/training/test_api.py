import pytest
from helpers import ON_PHOTOS, TINY, bit_identical, saved, tiny_plan, train_tiny

import vitlt
from vitlt.errors import UserError
from vitlt.system import backend
from vitlt.training import feed


def test_train_from_python_stops_resumes_and_returns_the_commands_result(tmp_path, plain_run):
    early = vitlt.train(f"{TINY}:ce", tmp_path, stop_after_steps=3)
    assert (early.finished, early.step, early.total_steps, early.scores) == (False, 3, 80, None)
    result = vitlt.train(tiny_plan("ce,seed=1").config, tmp_path, overrides={"seed": 0})
    assert result.finished and result.scores["per_class"] == plain_run.result()["per_class"]
    for config in (f"{TINY}:ce", tiny_plan("ce").config):
        with pytest.raises(UserError, match="no effect"):
            vitlt.train(config, tmp_path, overrides={"reweight.beta": 0.9})


def test_images_that_fit_a_gpu_but_not_its_host_are_streamed(monkeypatch):
    plan = tiny_plan("ce")
    assert feed.choose_loading(plan) == "device"
    monkeypatch.setattr(backend, "device_memory", lambda: 10**12)
    monkeypatch.setattr(backend, "host_memory", lambda: plan.dataset.train.pixels.nbytes)
    assert feed.choose_loading(plan) == "stream"


def test_a_run_resumed_on_a_smaller_device_sees_the_same_images(tmp_path, photos, monkeypatch):
    unbroken = train_tiny(f"{ON_PHOTOS},drw", tmp_path / "a", photos)
    train_tiny(f"{ON_PHOTOS},drw", tmp_path / "b", photos, stop_after_steps=7)
    monkeypatch.setattr(feed, "_RESIDENT_SHARE", 0)
    monkeypatch.setattr(feed, "_resident_pixels", None)
    assert bit_identical(saved(train_tiny(f"{ON_PHOTOS},drw", tmp_path / "b", photos)), saved(unbroken))
