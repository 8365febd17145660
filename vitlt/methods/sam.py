"""Sharpness-aware minimisation (Foret et al., 2021)."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import optax

from vitlt.methods.objective import Wrapper


class SharpnessAware(Wrapper):
    """Descends the gradient that is found `radius` uphill. Running statistics come from the first pass alone."""

    radius: float

    @nn.nowrap
    def gradients(self, gradients_at: Callable[[Any], tuple[Any, Any]], params: Any) -> tuple[Any, Any]:
        uphill, rest = self.inner.gradients(gradients_at, params)
        moved = optax.tree.add_scale(params, self.radius / (optax.tree.norm(uphill) + 1e-12), uphill)
        return self.inner.gradients(gradients_at, moved)[0], rest
