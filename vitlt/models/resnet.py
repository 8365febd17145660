"""ResNet-32 for CIFAR as in Cao et al. (2019), and the deeper ones as in torchvision (He et al., 2016)."""

from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from vitlt.models import kernels
from vitlt.models.layers import Conv, batch_norm, kaiming_fan_out


class CifarStem(nn.Module):
    half: bool

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        return nn.relu(batch_norm(Conv(16, 3, half=self.half, name="conv1")(images), training, "bn1"))


class ImageNetStem(nn.Module):
    half: bool

    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        x = nn.relu(batch_norm(Conv(64, 7, 2, self.half, kaiming_fan_out, name="conv1")(images), training, "bn1"))
        return kernels.max_pool(x)


class BasicBlock(nn.Module):
    first_width: ClassVar[int] = 16

    width: int
    stride: int
    half: bool

    @nn.compact
    def __call__(self, x: Array, training: bool) -> Array:
        conv = partial(Conv, self.width, 3, half=self.half)
        y = nn.relu(batch_norm(conv(self.stride, name="conv1")(x), training, "bn1"))
        y = batch_norm(conv(name="conv2")(y), training, "bn2")
        if self.stride > 1:
            zeros = (self.width - x.shape[-1]) // 2
            x = jnp.pad(x[:, :: self.stride, :: self.stride], ((0, 0), (0, 0), (0, 0), (zeros, zeros)))
        return nn.relu(x + y)


class Bottleneck(nn.Module):
    first_width: ClassVar[int] = 64

    width: int
    stride: int
    half: bool

    @nn.compact
    def __call__(self, x: Array, training: bool) -> Array:
        conv = partial(Conv, half=self.half, kernel_init=kaiming_fan_out)
        y = nn.relu(batch_norm(conv(self.width, 1, name="conv1")(x), training, "bn1"))
        y = nn.relu(batch_norm(conv(self.width, 3, self.stride, name="conv2")(y), training, "bn2"))
        y = batch_norm(conv(4 * self.width, 1, name="conv3")(y), training, "bn3")
        if x.shape != y.shape:
            x = batch_norm(conv(4 * self.width, 1, self.stride, name="downsample_0")(x), training, "downsample_1")
        return nn.relu(x + y)


class Stages(nn.Module):
    """Each stage after the first halves the resolution and doubles the width; the mean over positions comes out."""

    block: type[BasicBlock] | type[Bottleneck]
    depths: tuple[int, ...]
    remat: bool
    half: bool

    @property
    def depth(self) -> int:
        """A span counts stages."""
        return len(self.depths)

    def __call__(self, x: Array, training: bool, keys: Array | None, start: int = 0) -> Array:
        """From the feature maps that enter stage `start`."""
        return self.pooled(self.through(x, range(start, self.depth), training)[-1])

    def pooled(self, maps: Array) -> Array:
        return maps.mean((1, 2), dtype=jnp.float32)

    @nn.compact
    def through(self, x: Array, span: range, training: bool = False, keys: Array | None = None) -> list[Array]:
        """The feature maps after each stage of `span`, from those that enter its first."""
        usual = kernels.lean(self.block) if self.block is Bottleneck else self.block
        block = nn.remat(self.block, static_argnums=(2,)) if self.remat else usual
        maps = []
        for stage in span:
            for i in range(self.depths[stage]):
                stride = 2 if stage > 0 and i == 0 else 1
                width = self.block.first_width * 2**stage
                x = block(width, stride, self.half, name=f"layer{stage + 1}_{i}")(x, training)
            maps.append(x)
        return maps

    def readout(self, maps: Array) -> tuple[None, Array]:
        """No class token, and a row for each position."""
        return None, maps.reshape(maps.shape[0], -1, maps.shape[-1]).astype(jnp.float32)
