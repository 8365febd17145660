"""The arithmetic behind the layers, in the form that each back end runs fastest.

Every function here computes the textbook operation; only its spelling depends on the machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Float

from vitlt.models import winograd
from vitlt.system import backend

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
        return x @ kernel
    if _tuned_for("cpu"):
        return _half_matmul(x, kernel)
    return jnp.matmul(x.astype(jnp.bfloat16), kernel.astype(jnp.bfloat16), precision="default")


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
    size, _, inputs, outputs = kernel.shape
    if not _tuned_for("cpu"):
        dtype = jnp.bfloat16 if half else jnp.float32
        return _convolve(x.astype(dtype), kernel.astype(dtype), stride)
    if size > 3:  # ResNet-50's stem, whose patches would be twelve times its input
        return _convolve(x, kernel, stride)
    if size == 3 and stride == 1 and inputs >= 16 and x.shape[1] >= 4:
        return winograd.convolve(x, kernel)  # in float32, since its transforms magnify rounding
    # Patches times a matrix. XLA's own convolution is far slower inside a loop over steps.
    (_, height, width, _), pad = x.shape, size // 2
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))) if pad else x
    shifts = [(i, j) for i in range(size) for j in range(size)]
    taps = [
        lax.slice(x, (0, i, j, 0), (len(x), i + height, j + width, inputs), (1, stride, stride, 1)) for i, j in shifts
    ]
    y = matmul(jnp.concatenate(taps, -1).reshape(-1, size * size * inputs), kernel.reshape(-1, outputs), half)
    return lax.optimization_barrier(y.reshape(*taps[0].shape[:3], outputs))


def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    pad = kernel.shape[0] // 2  # "SAME" would pad one side only when striding, unlike PyTorch
    axes, precision = ("NHWC", "HWIO", "NHWC"), "default" if x.dtype == jnp.bfloat16 else None
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(pad, pad)] * 2, dimension_numbers=axes, precision=precision
    )


def windows(x: Float[Array, "batch h w channels"]) -> Float[Array, "batch down 2 across 2 channels"]:
    """The 2 x 2 squares of a map. An odd side repeats its last pixel."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), "edge") if height % 2 or width % 2 else x
    return x.reshape(batch, -(-height // 2), 2, -(-width // 2), 2, channels)


def stored(x: Array) -> Array:
    """For the input of a max or min. Their gradient is NaN if XLA recomputes it and rounds it another way."""
    return x if _plain.get() else lax.optimization_barrier(x)


def row_major(x: Array) -> Array:
    """Left to itself, XLA stores a GPU's tokens with the batch innermost, and transposes them for every product."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim)))) if _tuned_for("gpu") else x


def gelu(x: Array) -> Array:
    """The exact GELU. `jax.nn.gelu` spells it with erfc, which XLA expands to a far longer formula than erf."""
    if _plain.get():
        return jax.nn.gelu(x, approximate=False)
    return 0.5 * x * (1 + lax.erf(x * 0.5**0.5))
