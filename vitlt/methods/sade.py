"""SADE's experts (Zhang et al., 2022): one each for long-tailed, balanced and reversed class frequencies."""

import jax.numpy as jnp
from jax import Array

from vitlt.methods.objective import Batch, Objective


class Sade(Objective):
    reversal: float
    splittable = True

    def __call__(self, batch: Batch) -> dict[str, Array]:
        prior = jnp.log(batch.counts / batch.counts.sum())
        ranks = jnp.argsort(jnp.argsort(prior))
        reversed_prior = jnp.sort(prior)[::-1][ranks]  # the commonest class gets the rarest one's frequency
        offsets = {"forward": 0 * prior, "uniform": prior, "backward": prior - self.reversal * reversed_prior}
        return {
            name: batch.labelled(logits + offset)
            for (name, offset), logits in zip(offsets.items(), batch.heads[:, 0], strict=True)
        }
