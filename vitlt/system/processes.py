"""One run over several processes: joining them, sharing out a host's GPUs, and stopping all when one fails."""

import logging
import os
import shutil
import socket
import subprocess
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import jax
from jax._src.distributed import global_state  # JAX has no public name for its key-value store

from vitlt.errors import Interrupted, UserError
from vitlt.system import sharding

log = logging.getLogger(__name__)

_FAILURE = "vitlt/failure"
_POLL_SECONDS = 0.5
_JOIN_MILLISECONDS = 300_000


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the others, if there are any. JAX's own detection is never used: it can probe cloud metadata servers."""
    explicit = (coordinator, processes, process_id)
    if None not in explicit:
        if not 0 <= process_id < processes:  # type: ignore[operator]
            raise UserError(f"--process_id counts from 0 and must be below --processes ({processes}).")
        jax.distributed.initialize(coordinator, processes, process_id, cluster_detection_method="deactivate")
    elif explicit != (None, None, None):
        raise UserError("--coordinator, --processes and --process_id go together. Give all three.")
    elif int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    else:
        return
    threading.Thread(target=_stop_with_the_others, args=(global_state.client,), daemon=True).start()
    _take_own_gpus(global_state.client)
    sharding.any_process(False)  # the first collective waits only 30 seconds, so it is made while all are in step


def _take_own_gpus(store: Any) -> None:
    view, count = _gpus_in_view()
    store.key_value_set(f"vitlt/view/{global_state.process_id}", view)
    views = [
        store.blocking_key_value_get(f"vitlt/view/{i}", _JOIN_MILLISECONDS) for i in range(global_state.num_processes)
    ]
    if count and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        own = ",".join(map(str, share_of_gpus(views, global_state.process_id, count)))
        jax.config.update("jax_cuda_visible_devices", own)
        jax.config.update("jax_rocm_visible_devices", own)


def _gpus_in_view() -> tuple[str, int]:
    """Text that is equal for processes that see the same GPUs, and how many those are."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES", os.environ.get("ROCR_VISIBLE_DEVICES"))
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        named = ""
    # Slurm can give each task other GPUs under the same numbers. This list has their serial numbers.
    listed = subprocess.getoutput("nvidia-smi --list-gpus") if shutil.which("nvidia-smi") else ""
    count = listed.count("(UUID: GPU") if named is None else len([gpu for gpu in named.split(",") if gpu])
    return f"{socket.gethostname()} {named} {listed}", count


def share_of_gpus(views: Sequence[str], process: int, count: int) -> range:
    """Processes that see the same `count` GPUs divide them evenly."""
    sharers = [i for i, view in enumerate(views) if view == views[process]]
    if count % len(sharers):
        raise UserError(
            f"{len(sharers)} processes on this host see the same {count} GPU(s), which do not divide among them. "
            "Start one process for each GPU, or one for each host."
        )
    each = count // len(sharers)
    return range(each * sharers.index(process), each * (sharers.index(process) + 1))


def _stop_with_the_others(store: Any) -> None:
    while jax.distributed.is_initialized():
        with suppress(jax.errors.JaxRuntimeError):  # nobody has failed
            log.error("error: %s", store.key_value_try_get(_FAILURE))
            time.sleep(4 * _POLL_SECONDS * (global_state.process_id == 0))  # it holds the store, so it goes last
            os._exit(1)
        time.sleep(_POLL_SECONDS)


@contextmanager
def failing_together() -> Iterator[None]:
    """An error in one process stops them all, each with its cause."""
    try:
        yield
    except Interrupted:  # they have agreed to this already
        raise
    except Exception as error:
        if not jax.distributed.is_initialized():
            raise
        _announce(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc())


def _announce(cause: str) -> NoReturn:
    """The others may be waiting for this process inside a step, where only their own exit can reach them."""
    store: Any = global_state.client
    with suppress(jax.errors.JaxRuntimeError):  # another has failed first
        store.key_value_set(_FAILURE, f"process {global_state.process_id}: {cause}")
    time.sleep(20 * _POLL_SECONDS)  # this process too reads the cause meanwhile, and exits
    os._exit(1)
