"""RandAugment (Cubuk et al., 2020) as timm's `rand-m9-mstd0.5-inc1` has it, on one uint8 image.

The fifteen operations fall into four kinds. Under `vmap` every branch of a `switch` is computed, so on a GPU an
image costs one table lookup, two blends and one resampling rather than fifteen operations.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vitlt.data.augment.crops import cubic

_TONES = ("AutoContrast", "Equalize", "Invert", "Posterize", "Solarize", "SolarizeAdd", "Contrast", "Brightness")
_WARPS = ("Rotate", "ShearX", "ShearY", "TranslateX", "TranslateY")
OPERATIONS = (*_TONES, *_WARPS, "Color", "Sharpness")
_KINDS = np.array([0] * len(_TONES) + [1] * len(_WARPS) + [2, 3, 4])  # the last is for no operation
FILL = (124, 116, 104)
_MAGNITUDE_STD = 0.5


def randaugment(key: Array, image: Array, draws: int, magnitude: float) -> Array:
    uniform_key, normal_key = jax.random.split(key)
    which, applies, sign = jax.random.uniform(uniform_key, (3, draws))
    operations = jnp.where(applies < 0.5, (which * len(OPERATIONS)).astype(jnp.int32), len(OPERATIONS))
    levels = (magnitude + _MAGNITUDE_STD * jax.random.normal(normal_key, (draws,))).clip(0, 10) / 10
    signed = jnp.where(sign < 0.5, levels, -levels)
    return lax.scan(lambda image, draw: (apply_operation(image, *draw), None), image, (operations, signed))[0]


def apply_operation(image: Array, operation: Array, level: Array) -> Array:
    """`level` is in [-1, 1]. Operations with no direction use its size."""
    factor = 1 + 0.9 * level
    kinds = [
        lambda: _tone_table(image, operation, jnp.abs(level), factor)[jnp.arange(3), image],
        lambda: _warp(image, _warp_matrices(len(image), level)[operation - len(_TONES)]),
        lambda: _blend(_grey(image), image, factor),
        lambda: _blend(_smoothed(image), image, factor),
        lambda: image,
    ]
    return lax.switch(jnp.asarray(_KINDS)[operation], kinds)


def _to_bytes(x: Array) -> Array:
    return x.clip(0, 255).astype(jnp.uint8)  # Pillow truncates too


def _blend(base: Array, image: Array, factor: Array) -> Array:
    return _to_bytes(base + factor * (image.astype(jnp.float32) - base))


def _grey(image: Array) -> Array:
    return jnp.round((image * jnp.array([0.299, 0.587, 0.114])).sum(-1, keepdims=True))


def _smoothed(image: Array) -> Array:
    x, inner = image.astype(jnp.float32), len(image) - 2
    neighbours = sum(x[i : i + inner, j : j + inner] for i in range(3) for j in range(3))
    return x.at[1:-1, 1:-1].set(jnp.round((neighbours + 4 * x[1:-1, 1:-1]) / 13))


def _tone_table(image: Array, operation: Array, level: Array, factor: Array) -> Array:
    """For each channel, what each of the 256 values becomes."""
    values = jnp.broadcast_to(jnp.arange(256), (3, 256))

    def auto_contrast() -> Array:
        low, high = (extreme((0, 1)).astype(jnp.int32)[:, None] for extreme in (image.min, image.max))
        return jnp.where(high > low, (values - low) * 255 // jnp.maximum(high - low, 1), values)

    def equalize() -> Array:
        counts = jnp.zeros((3, 256), jnp.int32).at[jnp.arange(3), image].add(1)
        brightest = counts[jnp.arange(3), image.max((0, 1))]
        step = ((len(image) ** 2 - brightest) // 255)[:, None]
        return jnp.where(step > 0, (counts.cumsum(1) - counts + step // 2) // jnp.maximum(step, 1), values)

    dropped_bits = 4 + (4 * level).astype(jnp.int32)
    tables = [
        auto_contrast,
        equalize,
        lambda: 255 - values,
        lambda: values >> dropped_bits << dropped_bits,
        lambda: jnp.where(values < 256 - jnp.floor(256 * level), values, 255 - values),
        lambda: jnp.where(values < 128, values + jnp.floor(110 * level), values),
        lambda: _blend(jnp.round(_grey(image).mean()), values, factor),
        lambda: values * factor,
    ]
    return lax.switch(operation, [lambda table=table: _to_bytes(table()) for table in tables])


def _warp_matrices(side: int, level: Array) -> Array:
    """For each warp, the six numbers that take an output position (x, y) to the input position that it shows."""
    cos, sin, middle = jnp.cos(level * jnp.pi / 6), jnp.sin(level * jnp.pi / 6), side / 2
    shear, shift = 0.3 * level, 0.45 * level * side
    return jnp.array(
        [
            [cos, -sin, middle * (1 - cos + sin), sin, cos, middle * (1 - sin - cos)],
            [1, shear, 0, 0, 1, 0],
            [1, 0, 0, shear, 1, 0],
            [1, 0, shift, 0, 1, 0],
            [1, 0, 0, 0, 1, shift],
        ]
    )


def _warp(image: Array, matrix: Array) -> Array:
    side = len(image)
    across = jnp.arange(side) + 0.5
    x, y = (a * across + b * across[:, None] + c for a, b, c in matrix.reshape(2, 3))
    inside = (x >= 0) & (x < side) & (y >= 0) & (y < side)

    def taps(position: Array) -> tuple[Array, Array]:
        pixels = jnp.floor(position - 0.5) + jnp.arange(-1, 3)[:, None, None]
        # Pillow warps with a sharper cubic than it resizes with.
        return pixels.clip(0, side - 1).astype(jnp.int32), cubic(position - 0.5 - pixels, -1.0)

    (columns, column_weights), (rows, row_weights) = taps(x), taps(y)
    pixels = image.reshape(-1, 3).at[rows[:, None] * side + columns].get(mode="promise_in_bounds")
    weighted = pixels * (row_weights[:, None] * column_weights)[..., None]
    # The small offset keeps a flat area from truncating to one below its value.
    warped = sum(weighted[i, j] for i in range(4) for j in range(4)) + 1e-3
    return jnp.where(inside[..., None], _to_bytes(jnp.asarray(warped)), jnp.array(FILL, jnp.uint8))
