"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019) over a batch, with the reversed batch as partner."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from vitlt.data.augment.crops import box_mask


def mix(key: Array, images: Float[Array, "batch side side 3"], mixup: float, cutmix: float) -> tuple[Array, Array]:
    """The mixed images, and the share of each that is still its own. With both on, either is as likely."""
    which, share, y, x = jax.random.uniform(key, (4,))
    side = images.shape[1]
    cut = which < 0.5 if mixup and cutmix else jnp.array(bool(cutmix))
    own = jnp.where(cut, _beta(share, cutmix or 1.0), _beta(share, mixup or 1.0))

    half = jnp.floor(side * jnp.sqrt(1 - own)) // 2
    centre = jnp.floor(jnp.stack([y, x]) * side)
    box = box_mask(side, *(centre - half), *(centre + half))
    kept = jnp.where(cut, 1.0 - box, own)
    return kept * images + (1 - kept) * images[::-1], jnp.where(cut, 1 - box.mean(), own)


def _beta(uniform: Array, alpha: float) -> Array:
    """A Beta(alpha, alpha) draw from a table of quantiles. `jax.random.beta` loops, which makes a GPU wait."""
    from scipy.special import betaincinv  # slow to import

    grid = np.linspace(0, 1, 1025)
    quantiles = jnp.asarray(betaincinv(alpha, alpha, grid))
    position = uniform * (len(grid) - 1)
    below = position.astype(jnp.int32)
    return quantiles[below] + (position - below) * (quantiles[below + 1] - quantiles[below])
