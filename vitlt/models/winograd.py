"""3 x 3 convolution by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016), with a quarter of the multiplications.

XLA's CPU convolutions run thin layers at half of its matrix speed, and their weight gradients at a third.
Here each is one batched matrix product between two cheap transforms, with the same result to rounding.
The barriers make XLA store each stage; otherwise it recomputes one for every value of the next that reads it.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from vitlt.models import parts

_TILE = 4
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_KERNEL_1D = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_KERNEL = np.einsum("ai,bj->baij", _KERNEL_1D, _KERNEL_1D).reshape(36, 9).astype(np.float32)
# _INPUT transposed for a tile's own four pixels, then the one term that each neighbouring tile adds to them.
_INPUT_TRANSPOSED = np.column_stack([_INPUT.T[1:5], _INPUT[5, 5] * np.eye(4)[0], _INPUT[0, 0] * np.eye(4)[3]])


def convolve(x: Float[Array, "batch h w a"], kernel: Float[Array, "3 3 a b"]) -> Float[Array, "batch h w b"]:
    """With stride 1 and one pixel of zero padding."""
    _, height, width, _ = x.shape
    x = jnp.pad(x, ((0, 0), (0, -height % _TILE), (0, -width % _TILE), (0, 0)))
    transformed = (_KERNEL @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
    images = parts.size(len(x), 4 * x.shape[1] * x.shape[2] * max(kernel.shape[2:]), 4 * transformed.size)
    y = _convolve(x, transformed) if images == len(x) else _convolve_in_parts(images, x, transformed)
    return y[:, :height, :width]


@jax.custom_vjp
def _convolve(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    tiles = _to_tiles(x, overlap=1)
    return _from_tiles(_multiply(tiles, kernel), overlap=0), (tiles, kernel)


def _backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    tiles, kernel = saved
    dtiles = _to_tiles(dy, overlap=0)
    dx = _from_tiles(_multiply(dtiles, kernel.swapaxes(1, 2)), overlap=1)
    return dx, jnp.einsum("pta,ptb->pab", _rows(tiles), _rows(dtiles))


_convolve.defvjp(_forward, _backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _convolve_in_parts(images: int, x: Array, kernel: Array) -> Array:
    """In parts only under a gradient. Evaluation's batches are small already, and are faster whole."""
    return _forward(x, kernel)[0]


def _forward_in_parts(images: int, x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return parts.apply(lambda x: (_forward(x, kernel)[0], None), images, x)[0], (x, kernel)


def _backward_in_parts(images: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    """Making the tiles again in cache is faster than reading them from memory."""
    x, kernel = saved
    return parts.apply(lambda x, dy: _backward((_to_tiles(x, overlap=1), kernel), dy), images, x, dy)


_convolve_in_parts.defvjp(_forward_in_parts, _backward_in_parts)


def _rows(tiles: Array) -> Float[Array, "36 tiles channels"]:
    return tiles.reshape(36, -1, tiles.shape[-1])


def _multiply(tiles: Array, kernel: Array) -> Array:
    return (_rows(tiles) @ kernel).reshape(*tiles.shape[:-1], -1)


def _combine(matrix: np.ndarray, terms: list[Array], axis: int) -> Array:
    """`matrix @ terms` along a new `axis`, as elementwise work that XLA fuses into one loop."""
    shape = [-1 if i == axis else 1 for i in range(terms[0].ndim + 1)]
    products = [c.reshape(shape) * jnp.expand_dims(t, axis) for c, t in zip(matrix.T.astype("f"), terms, strict=True)]
    return sum(products[1:], products[0])


@partial(jax.jit, static_argnames="overlap")
def _to_tiles(x: Array, overlap: int) -> Float[Array, "6 6 batch down across channels"]:
    matrix = _INPUT if overlap else _OUTPUT.T
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (overlap, overlap), (overlap, overlap), (0, 0))))
    for axis in (1, 3):  # rows, then columns, which the first pass moved back by one
        span = x.shape[axis] - matrix.shape[1] + 1
        taps = [lax.slice_in_dim(x, k, k + span, _TILE, axis) for k in range(matrix.shape[1])]
        x = lax.optimization_barrier(_combine(matrix, taps, 0))
    return x


@partial(jax.jit, static_argnames="overlap")
def _from_tiles(x: Array, overlap: int) -> Float[Array, "batch h w channels"]:
    matrix = _INPUT_TRANSPOSED if overlap else _OUTPUT
    for axis in (3, 1):
        terms = [x[k] for k in range(6)]
        if overlap:
            terms += [_shift(terms[5], axis, 1), _shift(terms[0], axis, -1)]
        x = lax.optimization_barrier(lax.collapse(_combine(matrix, terms, axis + 1), axis, axis + 2))
    return x


def _shift(x: Array, axis: int, by: int) -> Array:
    return lax.pad(x, 0.0, [(by, -by, 0) if i == axis else (0, 0, 0) for i in range(x.ndim)])
