"""A shallow, wide CNN that learns in a few passes, after Jordan's airbench (2024)."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from vitlt.models import kernels
from vitlt.models.classifier import Classifier
from vitlt.models.layers import BatchNorm, Conv, Dense, torch_uniform

_SUM_AND_DIFFERENCE = np.array([[1, 1], [1, -1]]) / 2**0.5
_OPPONENT_COLOURS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
# The principal axes of 2 x 2 patches are nearly these in any set of photographs, so no data is needed to find them.
PATCH_AXES = np.kron(np.kron(_SUM_AND_DIFFERENCE, _SUM_AND_DIFFERENCE), _OPPONENT_COLOURS).T.astype(np.float32)
NOISE_FLOOR = 5e-3  # an axis with less variance than this is not magnified in full


class Whitening(nn.Module):
    """Each 2 x 2 patch along its principal axes, at equal variance and with both signs. It has no weights."""

    @nn.compact
    def __call__(self, images: Float[Array, "batch h w 3"], training: bool) -> Float[Array, "batch h w 24"]:
        x = kernels.extended(images, 1, 1)
        x = jnp.concatenate([x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]], -1) @ PATCH_AXES
        x = BatchNorm(NOISE_FLOOR, use_scale=False, use_bias=False, name="bn")(x, training)
        return jax.lax.optimization_barrier(kernels.gelu(jnp.concatenate([x, -x], -1)))


def _identity_first(key: Array, shape: Sequence[int], dtype: Any = None, out_sharding: Any = None) -> Array:
    """As many channels as possible start as copies of their input, so a new network already passes the image on."""
    size, _, inputs, outputs = shape
    copies = np.zeros(shape, np.float32)
    copies[size // 2, size // 2] = np.eye(inputs, outputs)
    return jnp.where(np.arange(outputs) < inputs, copies, torch_uniform(key, shape, dtype, out_sharding))


class Stages(nn.Module):
    """Each has two convolutions, with max-pooling between them."""

    widths: tuple[int, ...]
    half: bool

    @property
    def depth(self) -> int:
        return len(self.widths)

    def __call__(self, x: Array, training: bool, keys: Array | None, start: int = 0) -> Array:
        return self.pooled(self.through(x, range(start, self.depth), training)[-1])

    def pooled(self, maps: Array) -> Array:
        return kernels.stored(maps).max((1, 2))

    @nn.compact
    def through(self, x: Array, span: range, training: bool = False, keys: Array | None = None) -> list[Array]:
        """The feature maps after each stage of `span`, from those that enter its first."""
        maps = []
        for stage in span:
            for i in range(2):
                x = Conv(self.widths[stage], 3, 1, self.half, _identity_first, name=f"conv{stage}_{i}")(x)
                x = kernels.windows(kernels.stored(x)).max((2, 4)) if i == 0 else x
                x = kernels.gelu(BatchNorm(use_scale=False, name=f"bn{stage}_{i}")(x, training))
            maps.append(x)
        return maps

    def readout(self, maps: Array) -> tuple[None, Array]:
        return None, jax.lax.collapse(maps, 1, 3).astype(jnp.float32)


def quicknet(widths: tuple[int, ...], classes: int, half: bool) -> Classifier:
    return Classifier(Whitening(), Stages(widths, half), Dense(classes))
