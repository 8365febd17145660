"""The arithmetic behind the layers, in the form that each back end runs fastest.

Every function here computes the textbook operation; only its spelling depends on the machine.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Float

from vitlt.models import winograd
from vitlt.system import backend

_MANY_ROWS, _PART_ROWS = 2048, 384
_plain = ContextVar("plain", default=False)


@contextmanager
def plain() -> Iterator[None]:
    """Traces the textbook spelling, for a program that will run on some other machine."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def _tuned_for(platform: str) -> bool:
    return jax.default_backend() == platform and not _plain.get()


def matmul(x: Float[Array, "rows a"], kernel: Float[Array, "a b"], half: bool) -> Float[Array, "rows b"]:
    if not half:
        return _matmul_in_parts(x, kernel) if _tuned_for("cpu") and len(x) > _MANY_ROWS else x @ kernel
    if _tuned_for("cpu"):
        return _half_matmul(x, kernel)
    return jnp.matmul(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), precision="default")


@jax.custom_vjp
def _matmul_in_parts(x: Array, kernel: Array) -> Array:
    """A CPU finds the kernel's gradient far sooner as a sum over parts of the rows that fit its cache."""
    return x @ kernel


def _gradients_in_parts(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = saved
    parts = math.gcd(len(x), 2 ** (len(x) // _PART_ROWS).bit_length())
    in_parts = jnp.einsum("pra,prb->pab", *(each.reshape(parts, -1, each.shape[1]) for each in (x, dy)))
    return dy @ kernel.T, lax.optimization_barrier(in_parts).sum(0)


_matmul_in_parts.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _gradients_in_parts)


def _contract(a: Array, b: Array, axes: tuple[int, int]) -> Array:
    a, b = a.astype(jnp.bfloat16), b.astype(jnp.bfloat16)
    return jnp.tensordot(a, b, axes=([axes[0]], [axes[1]]), preferred_element_type=jnp.float32)


@jax.custom_vjp
def _half_matmul(x: Array, kernel: Array) -> Array:
    """A CPU is fast in bfloat16 only inside a product, and autodiff would run the backward ones in float32."""
    return _contract(x, kernel, (1, 0))


_half_matmul.defvjp(
    lambda x, kernel: (_half_matmul(x, kernel), (x.astype(jnp.bfloat16), kernel)),
    lambda saved, dy: (_contract(dy, saved[1], (1, 1)), _contract(saved[0], dy, (0, 0))),
)


def attention(q: Array, k: Array, v: Array) -> Float[Array, "batch queries heads depth"]:
    if q.dtype == jnp.bfloat16 and _tuned_for("gpu") and q.shape[1] > 1 and backend.is_ampere_or_later():
        return _cudnn_attention(q, k, v)
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    scores = jnp.matmul(q * q.shape[-1] ** -0.5, k.swapaxes(2, 3), preferred_element_type=jnp.float32)
    return jnp.matmul(jax.nn.softmax(scores).astype(v.dtype), v).swapaxes(1, 2)


def _cudnn_attention(q: Array, k: Array, v: Array) -> Array:
    # The fused backward pass wants an even length, and a class token makes it odd: pad, and mask the padding.
    batch, tokens = q.shape[:2]
    q, k, v = (jnp.pad(x, ((0, 0), (0, tokens % 2), (0, 0), (0, 0))) for x in (q, k, v))
    lengths = jnp.full(batch, tokens, jnp.int32)
    return jax.nn.dot_product_attention(
        q, k, v, query_seq_lengths=lengths, key_value_seq_lengths=lengths, implementation="cudnn"
    )[:, :tokens]


def convolve(x: Float[Array, "batch h w a"], kernel: Float[Array, "k k a b"], stride: int, half: bool) -> Array:
    if _tuned_for("cpu"):
        return checkpoint_name(_convolve_on_cpu(x, kernel, stride, half), "convolved")
    dtype = jnp.bfloat16 if half else jnp.float32
    return _convolve(x.astype(dtype), kernel.astype(dtype), stride)


def _convolve_on_cpu(x: Array, kernel: Array, stride: int, half: bool) -> Array:
    size, _, inputs, outputs = kernel.shape
    if size == 3 and stride == 1 and inputs >= 16 and x.shape[1] >= 4:
        return winograd.convolve(x, kernel)  # in float32, since its transforms magnify rounding
    # Patches times a matrix. XLA's own convolution has a slow gradient, and is far slower inside a loop over steps.
    for axis in (2, 1):
        x = jnp.concatenate(_taps(x, axis, size, stride, 0.0), -1)
    y = matmul(x.reshape(-1, x.shape[-1]), kernel.reshape(-1, outputs), half)
    return lax.optimization_barrier(y.reshape(*x.shape[:3], outputs))


def _taps(x: Array, axis: int, size: int, stride: int, fill: float) -> list[Array]:
    """For each place in a window that slides along `axis`, what it sees."""
    length, padding = x.shape[axis], [(size // 2, size // 2) if i == axis else (0, 0) for i in range(x.ndim)]
    x = stored(jnp.pad(x, padding, constant_values=fill)) if size > 1 else x
    return [lax.slice_in_dim(x, start, start + length, stride, axis) for start in range(size)]


def max_pool(x: Float[Array, "batch h w channels"]) -> Array:
    """Over 3 x 3 windows, with stride 2. Flax's own is slow on a CPU, and jax2onnx gets its padding wrong."""
    if _tuned_for("gpu"):
        return nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
    for axis in (1, 2):
        x = reduce(jnp.maximum, _taps(x, axis, 3, 2, -math.inf))
    return x


def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    pad = kernel.shape[0] // 2  # "SAME" would pad one side only when striding, unlike PyTorch
    axes, precision = ("NHWC", "HWIO", "NHWC"), "default" if x.dtype == jnp.bfloat16 else None
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=axes, precision=precision
    )


def windows(x: Float[Array, "batch h w channels"]) -> Float[Array, "batch down 2 across 2 channels"]:
    """The 2 x 2 squares of a map. An odd side repeats its last pixel."""
    batch, height, width, channels = x.shape
    return extended(x, height % 2, width % 2).reshape(batch, -(-height // 2), 2, -(-width // 2), 2, channels)


def extended(x: Float[Array, "batch h w channels"], rows: int, columns: int) -> Array:
    """With its last row and column repeated. jax2onnx gets `jnp.pad`'s edge mode wrong."""
    x = jnp.concatenate([x, *[x[:, -1:]] * rows], 1) if rows else x
    return jnp.concatenate([x, *[x[:, :, -1:]] * columns], 2) if columns else x


def lean(block: type[nn.Module]) -> type[nn.Module]:
    """On a CPU, `block(x, training)` stores only its convolutions for the gradient, and works out the rest again."""
    policy = jax.checkpoint_policies.save_only_these_names("convolved")
    return nn.remat(block, static_argnums=(2,), policy=policy) if _tuned_for("cpu") else block


def stored(x: Array) -> Array:
    """Keeps XLA from recomputing `x` for each use. A max's gradient is NaN if two copies are rounded differently."""
    return x if _plain.get() else lax.optimization_barrier(x)


def row_major(x: Array) -> Array:
    """Left to itself, XLA stores a GPU's tokens with the batch innermost, and transposes them for every product."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim)))) if _tuned_for("gpu") else x


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` spells it with erfc, which XLA expands to a far longer formula than erf."""
    if _plain.get():
        return jax.nn.gelu(x, approximate=False)
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))
