"""A shallow, wide CNN that learns in a few passes, after Jordan's airbench (2024)."""

import flax.linen as nn
from jax import Array

from vitlt.models import kernels
from vitlt.models.classifier import Classifier
from vitlt.models.layers import Conv, Dense, batch_norm


class Whitening(nn.Module):
    @nn.compact
    def __call__(self, images: Array, training: bool) -> Array:
        return batch_norm(images, training, "bn")


class Blocks(nn.Module):
    widths: tuple[int, ...]
    half: bool

    @nn.compact
    def __call__(self, x: Array, training: bool, keys: Array | None) -> Array:
        for i, width in enumerate(self.widths):
            x = kernels.gelu(batch_norm(Conv(width, 3, 2, self.half, name=f"conv{i}")(x), training, f"bn{i}"))
        return x.max((1, 2))


def quicknet(widths: tuple[int, ...], classes: int, half: bool) -> Classifier:
    return Classifier(Whitening(), Blocks(widths, half), Dense(classes))
