"""Crops and resizing of one square image, with Pillow's filters."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from vitlt.data.preprocess import CROP_DRAWS, crop_box


def cubic(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    x = jnp.abs(distance)
    return jnp.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, jnp.where(x < 2, a * (((x - 5) * x + 8) * x - 4), 0))


def _filter(side: int, size: int, start: ArrayLike, length: ArrayLike, interpolation: str) -> Array:
    """The matrix that resizes pixels `start` to `start + length` of `side` to `size`, and reads no others."""
    scale, pixels = length / jnp.float32(size), jnp.arange(side) + 0.5
    distance = (pixels - (start + scale * (jnp.arange(size)[:, None] + 0.5))) / jnp.maximum(scale, 1)
    weights = cubic(distance, -0.5) if interpolation == "bicubic" else jnp.maximum(1 - jnp.abs(distance), 0)
    weights *= (pixels > jnp.floor(start)) & (pixels < jnp.ceil(start + length))
    return weights / weights.sum(1, keepdims=True)


def _resample(image: Array, down: Array, across: Array) -> Array:
    """Two passes with rounding after each, as in Pillow."""
    x = jnp.round(jnp.einsum("xw,hwc->hxc", across, image.astype(jnp.float32))).clip(0, 255)
    return jnp.round(jnp.einsum("yh,hxc->yxc", down, x)).clip(0, 255).astype(jnp.uint8)


def resize(image: Array, size: int, interpolation: str) -> Array:
    if len(image) == size:
        return image
    matrix = _filter(len(image), size, 0, len(image), interpolation)
    return _resample(image, matrix, matrix)


def centre_crop(image: Array, resize_to: int, size: int) -> Array:
    margin = round((resize_to - size) / 2)
    matrix = _filter(len(image), resize_to, 0, len(image), "bicubic")[margin : margin + size]
    return _resample(image, matrix, matrix)


def resize_box(image: Array, box: Array, size: int, interpolation: str) -> Array:
    top, left, height, width = box
    side = len(image)
    return _resample(
        image, _filter(side, size, top, height, interpolation), _filter(side, size, left, width, interpolation)
    )


def resized_crop(key: Array, image: Array, shape: Array, size: int, min_area: float, interpolation: str) -> Array:
    """The box is drawn on the original `shape`, so storing a photograph as a square does not distort its crops."""
    shape = shape.astype(jnp.float32)
    box = crop_box(jax.random.uniform(key, CROP_DRAWS), shape[0], shape[1], min_area)
    return resize_box(image, box * len(image) / jnp.tile(shape, 2), size, interpolation)


def padded_crop(key: Array, image: Array, pad: int) -> Array:
    top, left = jax.random.randint(key, (2,), 0, 2 * pad + 1)
    return jax.lax.dynamic_slice(jnp.pad(image, ((pad, pad), (pad, pad), (0, 0))), (top, left, 0), image.shape)


def box_mask(side: int, top: Array, left: Array, bottom: Array, right: Array) -> Array:
    pixels = jnp.arange(side)
    return (((pixels >= top) & (pixels < bottom))[:, None] & (pixels >= left) & (pixels < right))[..., None]
