"""The loss of MiSLAS's second stage (Zhong et al., 2021). `phases.py` has the stage itself."""

import jax.numpy as jnp
from jax import Array

from vitlt.methods.losses import cross_entropy
from vitlt.methods.objective import Batch, Objective


class LabelAwareSmoothing(Objective):
    """Labels are smoothed by `most` for the largest class, falling along a sine's arc to 0 for the smallest."""

    most: float
    splittable = True

    def __call__(self, batch: Batch) -> Array:
        above_smallest = batch.counts - batch.counts.min()
        by_class = self.most * jnp.sin(jnp.pi / 2 * above_smallest / jnp.maximum(above_smallest.max(), 1))

        def smoothed(logits: Array, labels: Array, targets: Array, counts: Array) -> Array:
            smoothing = by_class[labels, None]
            return cross_entropy(logits, labels, (1 - smoothing) * targets + smoothing / len(counts), counts)

        return batch.labelled(batch.logits[0], smoothed)
