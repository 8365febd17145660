"""Signals, kills, several devices and several hosts. Each needs real processes."""

import os
import random
import signal
import socket
import time

import pytest
from helpers import ON_PHOTOS, TINY, assert_close, bit_identical, finish, saved, start, train_tiny, wait_until

from vitlt.runs.folder import RunDir

# Adam turns rounding in a gradient that is zero in theory into whole steps, so these comparisons use SGD.
SMOOTH = "optim.name=sgd,optim.lr=0.02,drw"


def on_cpus(count):
    return os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count)}


def test_a_run_that_is_interrupted_terminated_and_killed_ends_bit_identical(tmp_path):
    words, run = "drw,epochs=40", RunDir(tmp_path / "broken")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        often = ["--config.machine.checkpoint_seconds=0"] * (number == signal.SIGKILL)
        before, logged = run.checkpoint_steps(), len(run.metrics())
        process = start(f"--config={TINY}:{words}", f"--workdir={run.path}", *often)
        wait_until(lambda logged=logged: len(run.metrics()) > logged, process)
        time.sleep(random.Random(0).uniform(0, 0.3) * len(often))
        process.send_signal(number)
        assert "Traceback" not in finish(process, -number if often else 128 + number)
        assert run.checkpoint_steps() != before and not run.finished
    assert bit_identical(saved(train_tiny(words, run.path)), saved(train_tiny(words, tmp_path / "unbroken")))


@pytest.mark.parametrize(
    "model", ["tiny_cnn", "tiny_vit,machine.micro_batch=8,augment.randaugment=2,augment.erase=0.25"]
)
def test_four_devices_on_a_gpus_path_agree_with_one_and_resume_on_one(tmp_path, model):
    words = f"{model},{SMOOTH},epochs=1,deterministic=False"
    flags = f"--config={TINY}:{words}", f"--workdir={tmp_path / 'four'}", "--stop_after_steps=16"  # one dispatch
    assert "4 x cpu" in finish(start(*flags, env=on_cpus(4) | {"AS_IF_ON_GPU": "1"}))
    assert_close(saved(train_tiny(words, tmp_path / "four")), saved(train_tiny(words, tmp_path / "one")), 1e-4)


def test_a_batch_must_divide_over_the_devices(tmp_path):
    printed = finish(start(f"--config={TINY}", f"--workdir={tmp_path / 'run'}", env=on_cpus(3)), 1)
    assert "does not divide over 3 devices" in printed and not (tmp_path / "run").exists()


def on_two_hosts(*flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator = f"--coordinator=127.0.0.1:{free.getsockname()[1]}"
    return [start(*flags, coordinator, "--processes=2", f"--process_id={i}", env=on_cpus(1)) for i in (0, 1)]


def test_an_error_that_one_host_sees_stops_both_with_its_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")  # only process 0 looks into the folder
    for process in on_two_hosts(f"--config={TINY}", f"--workdir={tmp_path}"):
        printed = finish(process, 1)
        assert "process 0: " in printed and "has other files in it" in printed and "Traceback" not in printed


def test_two_hosts_agree_with_one_after_one_of_them_is_killed(tmp_path, photos):
    words, run = f"tiny_mlp,{ON_PHOTOS},{SMOOTH},data.loading=stream,epochs=12", RunDir(tmp_path / "two")

    def launch(*flags):
        return on_two_hosts(f"--config={TINY}:{words}", f"--workdir={run.path}", f"--data_dir={photos}", *flags)

    first, second = launch("--config.machine.checkpoint_seconds=0")
    wait_until(lambda: len(run.metrics()) > 0, first)
    second.kill()
    first.kill()  # as the launcher would; left alone, it gives up on its partner after 100 seconds
    finish(first, -signal.SIGKILL)
    finish(second, -signal.SIGKILL)
    assert run.checkpoint_steps() and not run.finished
    printed = [finish(process) for process in launch()]
    assert "Going on from step" in printed[0] and "balanced" not in printed[1]
    alone = train_tiny(words, tmp_path / "one", photos)
    assert_close(saved(run), saved(alone), 1e-4)
    assert run.result()["per_class"] == alone.result()["per_class"]
