"""Random erasing (Zhong et al., 2020), filled with noise as in timm's "pixel" mode."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from vitlt.data.augment.crops import box_mask

_AREA = (0.02, 1 / 3)
_LOG_RATIO = -math.log(0.3)
_TRIES = 10


def random_erase(key: Array, image: Array, probability: float) -> Array:
    draws_key, noise_key = jax.random.split(key)
    area, ratio, top, left, chance = jax.random.uniform(draws_key, (5, _TRIES))
    side = len(image)

    def erase() -> Array:
        pixels = (_AREA[0] + (_AREA[1] - _AREA[0]) * area) * side**2
        aspect = jnp.exp((2 * ratio - 1) * _LOG_RATIO)
        heights, widths = jnp.round(jnp.sqrt(pixels * aspect)), jnp.round(jnp.sqrt(pixels / aspect))
        fits = (heights < side) & (widths < side)
        height, width = heights[fits.argmax()] * fits.any(), widths[fits.argmax()]
        y, x = jnp.floor(top[0] * (side - height + 1)), jnp.floor(left[0] * (side - width + 1))
        return jnp.where(box_mask(side, y, x, y + height, x + width), jax.random.normal(noise_key, image.shape), image)

    return jax.lax.cond(chance[0] < probability, erase, lambda: image)
