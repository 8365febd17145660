"""Losses. A loss maps `(logits, labels, targets, counts)` to a value for each image."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vitlt.models.layers import COSINE_SCALE

Loss = Callable[[Array, Array, Array, Array], Array]


def cross_entropy(logits: Array, labels: Array, targets: Array, counts: Array) -> Float[Array, " batch"]:
    return -(targets * jax.nn.log_softmax(logits)).sum(-1)


def logit_adjusted(logits: Array, labels: Array, targets: Array, counts: Array, tau: float) -> Array:
    """Menon et al., 2021. With tau = 1 it is Balanced Softmax (Ren et al., 2020)."""
    return cross_entropy(logits + tau * jnp.log(counts / counts.sum()), labels, targets, counts)


def focal(logits: Array, labels: Array, targets: Array, counts: Array, gamma: float) -> Array:
    """Lin et al., 2017."""
    miss = 1 - jnp.take_along_axis(jax.nn.softmax(logits), labels[:, None], 1)[:, 0]
    # The floor keeps the gradient finite at a perfect prediction when gamma is below 1.
    return jnp.maximum(miss, 1e-12) ** gamma * cross_entropy(logits, labels, targets, counts)


def ldam(logits: Array, labels: Array, targets: Array, counts: Array, margin: float) -> Array:
    """Cao et al., 2019: the true class's cosine loses a margin, `margin` for the rarest class."""
    margins = margin * (counts.min() / counts) ** 0.25
    handicap = COSINE_SCALE * margins * jax.nn.one_hot(labels, len(counts))
    return cross_entropy(logits - handicap, labels, targets, counts)


def weighted_targets(
    labels: Int[Array, " batch"], class_weights: Float[Array, " classes"], smoothing: float, whole_target: bool
) -> tuple[Float[Array, "batch classes"], Float[Array, " batch"]]:
    """Each image's target distribution, and its weight in the batch's weighted mean."""
    classes = len(class_weights)
    targets = jax.nn.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    if not whole_target:
        return targets, class_weights[labels]
    weights = (targets * class_weights).sum(-1)
    return targets * class_weights / weights[:, None], weights
