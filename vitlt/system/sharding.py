"""Data parallelism: weights are on every device, and each has a slice of the batch."""

import logging
import os
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from vitlt.errors import UserError

log = logging.getLogger(__name__)


@cache
def _mesh() -> Mesh:
    return Mesh(np.array(sorted(jax.devices(), key=lambda device: (device.process_index, device.id))), ("batch",))


def replicated() -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec())


def by_batch(axis: int = 0) -> NamedSharding:
    return NamedSharding(_mesh(), PartitionSpec(*[None] * axis, "batch"))


def replicate(tree: Any) -> Any:
    """Puts host arrays, which every process must hold alike, on all devices."""
    return jax.tree.map(lambda x: jax.make_array_from_process_local_data(replicated(), np.array(x)), tree)


def shard(local: np.ndarray, axis: int = 0) -> jax.Array:
    """Joins each process's `own_share` into one batch."""
    return jax.make_array_from_process_local_data(by_batch(axis), local)


def own_share(size: int) -> slice:
    share = size // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def check_divides(size: int, field: str) -> None:
    if size % jax.device_count():
        raise UserError(
            f"{field} is {size}, which does not divide over {jax.device_count()} devices. "
            f"Set --config.{field} to a multiple of that, or hide devices with CUDA_VISIBLE_DEVICES."
        )


def is_primary() -> bool:
    """Whether this is the one process that writes to the run folder."""
    return jax.process_index() == 0


def any_process(flag: bool) -> bool:
    """Waits for all processes, and tells each whether any raised its flag."""
    return flag if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.array(flag)).any())


def join_processes(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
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
