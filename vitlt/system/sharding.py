"""Data parallelism: weights are on every device, and each has a slice of the batch."""

from functools import cache
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from vitlt.errors import UserError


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


def replicate_read_only(array: np.ndarray) -> jax.Array:
    """Without `replicate`'s copy on the host, which only an array that a step may overwrite needs."""
    return jax.make_array_from_process_local_data(replicated(), array)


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
