"""Executors for one machine: in this process, or with a worker process for each GPU or share of the cores."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from vitlt.config.models import is_small
from vitlt.config.recipes import NATIVE_SIZES
from vitlt.errors import Interrupted, UserError
from vitlt.study.jobs import Jobs, prepare_worker
from vitlt.study.runner import Executor, Work
from vitlt.system.host import cpu_count, keep_to_share
from vitlt.system.progress import show_messages
from vitlt.system.signals import stop_requests

log = logging.getLogger(__name__)

_WORKER_BYTES = 3 * 10**9  # room for ResNet-32 on three views of each image


def executor(jobs: Jobs) -> Executor:
    """By default, a job at a time on each GPU. With "auto", a CPU also trains small models side by side."""
    from vitlt.system import backend

    if jobs == "auto":
        return executor(None) if backend.has_nvidia_gpu() else _on_shares_of_the_cores
    gpus: list[Any] = visible_gpus() if backend.has_nvidia_gpu() and jobs != 1 else []
    jobs = jobs or len(gpus)
    if gpus and jobs > len(gpus):
        raise UserError(f"--jobs={jobs} is more than the {len(gpus)} visible GPU(s), and each job takes a whole one.")
    if jobs > 1:
        return partial(in_parallel, gpus[:jobs] or [None] * jobs)
    backend.tune_process()
    backend.warn_of_unused_gpu()
    return in_turn


def _on_shares_of_the_cores(work: list[Work]) -> None:
    from vitlt.system import backend

    executor(cpu_jobs(work) if backend.on_cpu() else 1)(work)


def cpu_jobs(work: list[Work]) -> int:
    """A process for each tree of small models on small built-in data, as far as the cores and the free memory go."""

    def is_light(item: Work) -> bool:
        config = item.job.config
        small = is_small(config["model"]["name"], config["input"]["size"]) and config["data"]["source"] in NATIVE_SIZES
        return small and not config["distill"]["teacher"]

    if not all(map(is_light, work)):
        return 1
    return max(1, min(len(work), cpu_count(), psutil.virtual_memory().available // _WORKER_BYTES))


class _Progress:
    def __init__(self, work: list[Work]) -> None:
        self._total, self._done, self._began = sum(item.all_epochs for item in work), 0.0, time.monotonic()

    def start(self, item: Work) -> None:
        elapsed = timedelta(seconds=round(time.monotonic() - self._began))
        so_far = f" ({self._done / self._total:.0%} of the epochs done in {elapsed})" if self._done else ""
        log.info("%s%s", item.job.title, so_far)

    def end(self, item: Work, succeeded: bool) -> list[Work]:
        """Returns the work that can now begin."""
        self._done += item.epochs if succeeded else item.all_epochs
        return item.then if succeeded else []


def in_turn(work: list[Work]) -> None:
    progress, ready = _Progress(work), list(work)
    while ready:
        progress.start(item := ready.pop(0))
        ready[:0] = progress.end(item, item.job.attempt())


def visible_gpus() -> list[str]:
    """Counted in another process, since starting JAX here would take every GPU's memory from the workers."""
    count = "import jax; print(jax.device_count() if jax.default_backend() == 'gpu' else 0)"
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    found = subprocess.run(
        [sys.executable, "-c", count], capture_output=True, text=True, env=environment
    ).stdout.split()
    gpus = int(found[-1]) if found else 0
    return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")[:gpus]


def _start_worker(gpus: list[str | None], slot: int, files: tuple[Path, ...]) -> None:
    if (gpu := gpus[slot]) is None:
        keep_to_share(slot, len(gpus))
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes Ctrl-C on, as SIGTERM
    show_messages(bars=False)
    for checked_already in ("vitlt.data", "vitlt.methods.weights"):  # the study has given these warnings
        logging.getLogger(checked_already).setLevel(logging.ERROR)
    prepare_worker(files)

    def die_with_parent() -> None:  # or a killed study's workers would keep its runs locked
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=die_with_parent, daemon=True).start()


def in_parallel(gpus: list[str | None], work: list[Work]) -> None:
    """A worker for each of `gpus`. It lives for the whole study, so what it has compiled is used again."""
    if not work:
        return

    def worker(slot: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _start_worker, (gpus, slot, work[0].job.files)
        )

    workers = [worker(slot) for slot in range(len(gpus))]
    ready, idle, stopping = list(work), list(range(len(gpus))), False
    progress = _Progress(work)
    running: dict[Future[bool], tuple[Work, int]] = {}
    with stop_requests() as signals:
        while running or (ready and not signals):
            while ready and idle and not signals:
                item, slot = ready.pop(0), idle.pop(0)
                progress.start(item)
                running[workers[slot].submit(item.job.attempt)] = item, slot
            if signals and not stopping:
                stopping = True
                for child in multiprocessing.active_children():
                    child.terminate()
            for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                item, slot = running.pop(future)
                idle.append(slot)
                if isinstance(future.exception(), BrokenProcessPool) and not signals:
                    item.job.fail("Its process died, perhaps for lack of memory.")
                    workers[slot] = worker(slot)
                elif future.exception() and not signals:
                    item.job.fail(f"Its process was stopped: {future.exception()!r}.")
                ready[:0] = progress.end(item, future.exception() is None and future.result())
    for each in workers:
        each.shutdown()
    if signals:
        raise Interrupted(signals[0])
