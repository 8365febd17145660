"""Layers with PyTorch's conventions. Weights are float32; `half` asks for products in bfloat16."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax
from jax.nn.initializers import Initializer
from jaxtyping import Float

from vitlt.models import kernels

COSINE_SCALE = 30.0

small_normal = nn.initializers.normal(0.02)  # timm truncates at ±2, which is 100 standard deviations
torch_uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
kaiming_fan_in = nn.initializers.variance_scaling(2, "fan_in", "normal")
kaiming_fan_out = nn.initializers.variance_scaling(2, "fan_out", "normal")


class Dense(nn.Module):
    features: int
    half: bool = False
    kernel_init: Initializer = small_normal

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        y = kernels.matmul(x.reshape(-1, x.shape[-1]), kernel, self.half)
        return (y + bias.astype(y.dtype)).reshape(*x.shape[:-1], self.features)


class Conv(nn.Module):
    features: int
    size: int
    stride: int = 1
    half: bool = False
    kernel_init: Initializer = kaiming_fan_in

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", self.kernel_init, (self.size, self.size, x.shape[-1], self.features))
        return kernels.convolve(x, kernel, self.stride, self.half)


class BatchNorm(nn.Module):
    """Flax's own keeps a running average of the biased variance, and PyTorch of the unbiased one."""

    epsilon: float = 1e-5
    use_scale: bool = True
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "batch h w channels"], training: bool) -> Array:
        shape, full = x.shape[-1:], x.astype(jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, var = running_mean.value, running_var.value
        if training:
            mean, count = full.mean((0, 1, 2)), x.size // x.shape[-1]
            var = jnp.maximum(0, jnp.square(full).mean((0, 1, 2)) - jnp.square(mean))
            running_mean.value = 0.9 * running_mean.value + 0.1 * mean
            running_var.value = 0.9 * running_var.value + 0.1 * var * count / max(1, count - 1)
        scale = self.param("scale", nn.initializers.ones, shape) if self.use_scale else 1.0
        bias = self.param("bias", nn.initializers.zeros, shape) if self.use_bias else 0.0
        return ((full - mean) * (scale * lax.rsqrt(var + self.epsilon)) + bias).astype(x.dtype)


def batch_norm(x: Array, training: bool, name: str) -> Array:
    return BatchNorm(name=name)(x, training)


def layer_norm(x: Array, name: str) -> Array:
    return nn.LayerNorm(epsilon=1e-6, dtype=jnp.float32, name=name)(kernels.row_major(x))


class CosineHead(nn.Module):
    """Logits are the cosines between the features and each class's weights, times a fixed scale."""

    classes: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        # Columns start with length about 1, as Cao et al.'s do.
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (features.shape[-1], self.classes))
        return COSINE_SCALE * _unit(features, 1) @ _unit(kernel, 0)


def _unit(x: Array, axis: int) -> Array:
    return x * lax.rsqrt(jnp.square(x).sum(axis, keepdims=True) + 1e-12)
