"""Works through a batch a few images at a time, so that a CPU keeps what lies between the stages in its cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from vitlt.system.host import command_cores

# XLA runs independent loops on threads of their own. Each is compiled anew, so a larger machine does not get one for
# each core, and takes the batch whole.
_LOOPS = 2
_PART_BYTES = 2**20


def size(batch: int, image_bytes: int, weight_bytes: int) -> int:
    """The images in a part. Each part reads all the weights, so it is about as large as they are, or larger."""
    if command_cores() > _LOOPS or jax.device_count() > 1:
        return batch
    fitting = max(1, max(_PART_BYTES, weight_bytes) // image_bytes)
    largest = max((images for images in range(1, fitting + 1) if batch % (_LOOPS * images) == 0), default=batch)
    return largest if batch > _LOOPS * largest else batch


def apply(function: Callable[..., tuple[Array, Any]], images: int, *batches: Array) -> tuple[Array, Any]:
    """`function` gives a value for each image, which are joined, and one for its part, which are summed."""
    batches = lax.optimization_barrier(batches)

    def part(start: Any) -> tuple[Array, Any]:
        return function(*(lax.dynamic_slice_in_dim(batch, start, images) for batch in batches))

    def step(total: Any, start: Array) -> tuple[Any, Array]:
        values, term = part(start)
        return jax.tree.map(jnp.add, total, term), values

    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, 0)[1])
    starts = jnp.arange(0, len(batches[0]), images).reshape(_LOOPS, -1)
    totals, values = zip(*(lax.scan(step, zero, own) for own in starts), strict=True)
    return lax.optimization_barrier(lax.collapse(jnp.concatenate(values), 0, 2)), jax.tree.map(jnp.add, *totals)
