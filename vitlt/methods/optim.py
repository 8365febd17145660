"""Optimisers, with a gate on each side that stops or slows a component."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from vitlt.config.fields import COMPONENTS
from vitlt.methods.muon import normed_muon
from vitlt.methods.schedules import OptimizerSpec


def optimizer(
    spec: OptimizerSpec, lr: Any, frozen: Collection[str] = (), rates: Mapping[str, ArrayLike] | None = None
) -> optax.GradientTransformation:
    """The state has one shape whatever is frozen, so a run can be forked into any method.

    The first gate keeps frozen gradients out of the clipping norm. The second stops momentum and weight decay,
    and is where a component is slowed, since Adam would cancel any scaling of the gradient.
    """
    return optax.chain(
        _gate(spec, frozen, {}),
        optax.clip_by_global_norm(spec.clip) if spec.clip else optax.identity(),
        _update_rule(spec, lr),
        _along_class_vectors(spec.head_turning) if spec.head_turning != 1 else optax.identity(),
        _gate(spec, frozen, rates or {}),
    )


def label_of(spec: OptimizerSpec, frozen: Collection[str], path: tuple[Any, ...]) -> str:
    """A parameter's component, or "frozen". An objective's own parameters go with the head."""
    component = path[0].key if path[0].key in COMPONENTS else "head"
    held = spec.only_adapters and component == "backbone" and all(part.key != "adapter" for part in path)
    return "frozen" if held or component in frozen else component


def _gate(spec: OptimizerSpec, frozen: Collection[str], rates: Mapping[str, Any]) -> optax.GradientTransformation:
    gates = {name: optax.scale(rates.get(name, 1.0)) for name in COMPONENTS} | {"frozen": optax.set_to_zero()}
    return optax.multi_transform(
        gates,  # type: ignore[arg-type]
        lambda params: jax.tree.map_with_path(lambda path, _: label_of(spec, frozen, path), params),
    )


def _update_rule(spec: OptimizerSpec, lr: Any) -> optax.GradientTransformation:
    if spec.name == "sgd":  # PyTorch's: the decay is part of the gradient, and reaches every weight
        return optax.chain(optax.add_decayed_weights(spec.weight_decay), optax.sgd(lr, spec.momentum, spec.nesterov))
    if spec.name == "adamw":
        return optax.adamw(lr, eps=spec.eps, weight_decay=spec.weight_decay, mask=_is_decayed)
    if spec.name == "normed_muon":
        return normed_muon(spec, lr, _hidden_matrices)
    return optax.contrib.muon(
        lr,
        eps=spec.eps,
        weight_decay=spec.weight_decay,
        consistent_rms=0.2,  # the size of AdamW's updates, so that one rate serves both
        muon_weight_dimension_numbers=_hidden_matrices,
    )


def _is_decayed(params: optax.Params) -> Any:
    """Not biases, norms, the class token or positions."""
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def _hidden_matrices(params: optax.Params) -> Any:
    """Muon takes the kernels of the backbone and within a deep stem. The rest goes to Adam."""

    def axes(path: tuple[Any, ...], weight: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        hidden = path[0].key == "backbone" or (path[0].key == "embed" and path[1].key.startswith("hidden"))
        if not hidden or path[-1].key != "kernel":
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(weight.ndim - 1)), weight.ndim - 1)

    return jax.tree.map_with_path(axes, params)


def _along_class_vectors(turning: float) -> optax.GradientTransformation:
    """Keeps the part of an update that rescales a class's logit, and `turning` of the rest. 0 is LWS."""

    def project(updates: Any, params: Any) -> Any:
        def per_class(a: Any, b: Any) -> jax.Array:
            return jax.tree.reduce(jnp.add, jax.tree.map(lambda x, y: jnp.atleast_2d(x * y).sum(0), a, b))

        head = params["head"]
        scale = per_class(updates["head"], head) / per_class(head, head)
        along = jax.tree.map(lambda weight: weight * scale, head)
        return updates | {"head": optax.incremental_update(updates["head"], along, turning) if turning else along}

    return optax.stateless(project)
