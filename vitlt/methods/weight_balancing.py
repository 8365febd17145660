"""The constraint of weight balancing's second stage (Alshammari et al., 2022). `phases.py` has the stage itself."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from vitlt.errors import UserError
from vitlt.methods.objective import Batch, Objective


class MaxNorm(Objective):
    """Caps the norms of the classes' weights, `share` of the way from the smallest to the largest at the start."""

    share: float
    splittable = True

    @nn.compact
    def __call__(self, batch: Batch) -> Array:
        norms = _class_norms(batch.params)
        self.remembered("cap", norms.min() + self.share * jnp.ptp(norms))
        return batch.labelled(batch.logits[0])

    def constrained(self, params: Any) -> Any:
        shrink = jnp.minimum(1, self.get_variable("state", "cap") / (_class_norms(params) + 1e-12))
        return params | {"head": params["head"] | {"kernel": params["head"]["kernel"] * shrink}}


def _class_norms(params: Any) -> Array:
    if "kernel" not in params["head"]:
        raise UserError("Weight balancing needs a head that is one linear layer. Use crt.")
    return jnp.linalg.norm(params["head"]["kernel"], axis=0)
