"""Muon for runs of a few passes, as Jordan's airbench (2024) uses it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from vitlt.methods.schedules import OptimizerSpec

_ITERATIONS = 3
_BIAS_SHARE, _OTHER_SHARE = 0.1, 0.01  # of the kernels' rate


def normed_muon(spec: OptimizerSpec, lr: Any, matrices: Callable[[optax.Params], Any]) -> optax.GradientTransformation:
    """Orthogonal steps for the hidden `matrices`, which keep a fixed norm and so need no decay. AdamW for the rest."""

    def kinds(params: optax.Params) -> Any:
        def kind(path: tuple[Any, ...], weight: jax.Array, axes: Any) -> str:
            return "hidden" if axes else "bias" if path[0].key == "backbone" and path[-1].key == "bias" else "other"

        return jax.tree.map_with_path(kind, params, matrices(params))

    muon = optax.contrib.scale_by_muon(
        ns_steps=_ITERATIONS, beta=spec.momentum, eps=spec.eps, weight_dimension_numbers=matrices
    )
    rules = {
        "hidden": optax.chain(muon, optax.scale_by_learning_rate(lr), optax.stateless_with_tree_map(_at_fixed_norm)),
        "bias": optax.adam(_BIAS_SHARE * lr, eps=spec.eps),
        "other": optax.adamw(_OTHER_SHARE * lr, eps=spec.eps, weight_decay=spec.weight_decay),
    }
    return optax.multi_transform(rules, kinds)  # type: ignore[arg-type]


def _at_fixed_norm(update: jax.Array, kernel: Any) -> jax.Array:
    """The kernel is first scaled so that an output channel's weights have length 1 on average."""
    return update + kernel * (kernel.shape[-1] ** 0.5 / (jnp.linalg.norm(kernel) + 1e-12) - 1)
