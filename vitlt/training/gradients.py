"""From a step's examples, through the model and the objective, to gradients: in one piece or in several."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from vitlt.data.preprocess import InputSpec
from vitlt.methods import objective, optim
from vitlt.methods.catalogue import objective_of
from vitlt.models import Classifier, Variables
from vitlt.models.additions import Heads
from vitlt.training.state import State

if TYPE_CHECKING:
    from vitlt.training.step import Constants, Examples, StepSpec, Teacher


class Sums(NamedTuple):
    """Over images, so that micro-batches add up."""

    totals: Array  # the weighted loss, the weights and the hits
    terms: dict[str, Array]  # of the loss


def _teacher_labels(teacher: Teacher, variables: Variables | None, images: Array, inputs: InputSpec) -> Array:
    """DeiT's hard distillation: the teacher labels the very images that the student sees."""
    theirs = teacher.inputs
    images = (images * jnp.array(inputs.std) + jnp.array(inputs.mean) - jnp.array(theirs.mean)) / jnp.array(theirs.std)
    images = jax.image.resize(images, (len(images), theirs.size, theirs.size, 3), "bilinear")
    return jnp.argmax(teacher.model.apply(variables or {}, images), -1)  # type: ignore[arg-type]


def _outputs(model: Classifier, images: Array, training: tuple[str, ...], keys: Array) -> tuple[Array, Array]:
    features = model.features(images, training, keys)
    return features, model.head.each(features) if isinstance(model.head, Heads) else model.head(features)[None]


def _forward(spec: StepSpec, variables: Variables, examples: Examples) -> tuple[Array, Array, Any]:
    """Features and each head's logits, by view, and the new running statistics. All views share one batch norm."""
    images, keys, views = examples.images, examples.keys, 1 + len(examples.other_views)
    if views > 1:  # interleaved, so that an image's views stay on its device
        images = jnp.stack([images, *examples.other_views], 1).reshape(-1, *images.shape[1:])
        keys = jax.vmap(lambda key: jax.random.split(key, views))(keys).reshape(-1)
    outputs, changed = spec.model.apply(variables, images, spec.training, keys, method=_outputs, mutable="batch_stats")
    features, heads = (x.reshape(*x.shape[:-2], -1, views, x.shape[-1]).swapaxes(-2, -3) for x in outputs)
    return features, heads, changed.get("batch_stats", {})


def _loss_sums(
    params: Any, spec: StepSpec, constants: Constants, state: State, class_weights: Array, examples: Examples
) -> tuple[Array, tuple[Sums, Any]]:
    """The loss to differentiate, its parts, and what the model and the objective now remember."""
    # No gradient is taken for what is frozen, so none flows back through frozen lower components.
    state = state.with_trainable(if_frozen(spec, jax.lax.stop_gradient(params), params))
    features, heads, batch_stats = _forward(spec, state.variables, examples)
    taught = _teacher_labels(spec.teacher, constants.teacher, examples.images, spec.inputs) if spec.teacher else None
    seen = objective.Batch(
        features=tuple(features),
        logits=tuple(heads[0] if len(heads) == 1 else heads.mean(0)),
        heads=heads,
        labels=examples.labels,
        shares=examples.shares,
        teacher_labels=taught,
        counts=constants.counts,
        class_weights=class_weights,
        params=state.params,
        step=state.step,
        steps_per_epoch=spec.steps_per_epoch,
        epochs=spec.epochs,
        smoothing=spec.loss.smoothing,
        whole_target=spec.whole_target,
    )
    (terms, weight), remembered = objective_of(spec.loss).apply(
        state.objective, seen, method="totals", mutable=nn.DenyList("params")
    )
    loss = reduce(jnp.add, terms.values())
    hits = ((seen.logits[0].argmax(-1, keepdims=True) == examples.labels) * examples.shares).sum()
    sums = Sums(jnp.stack([loss, weight, hits]), {name: terms[name] for name in state.term_sums})
    return loss, (sums, (batch_stats, remembered))


def if_frozen(spec: StepSpec, then: Any, otherwise: Any) -> Any:
    def choose(path: tuple[Any, ...], then: Array, otherwise: Array) -> Array:
        return then if optim.label_of(spec.optimizer, spec.frozen, path) == "frozen" else otherwise

    return jax.tree.map_with_path(choose, then, otherwise)


def gradients(
    spec: StepSpec, constants: Constants, state: State, class_weights: Array, examples: Examples, params: Any
) -> tuple[Any, tuple[Sums, State]]:
    """Of the summed loss at `params`. The state comes back with new running statistics and objective's variables."""

    def of(state: State, examples: Examples) -> tuple[Any, tuple[Sums, State]]:
        grads, (sums, (batch_stats, remembered)) = jax.grad(_loss_sums, has_aux=True)(
            params, spec, constants, state, class_weights, examples
        )
        return grads, (sums, state.replace(batch_stats=batch_stats, objective=state.objective | remembered))

    if spec.micro_batches == 1:
        return of(state, examples)

    def accumulate(carry: Any, examples: Examples) -> tuple[Any, None]:
        grads, (sums, after) = of(state.replace(objective=carry[1]), examples)
        return (jax.tree.map(jnp.add, carry[0], (grads, sums)), after.objective), None

    # Strided slices, so that each micro-batch is spread over all devices.
    slices = jax.tree.map(lambda x: x.reshape(-1, spec.micro_batches, *x.shape[1:]).swapaxes(0, 1), examples)
    zeros = optax.tree.zeros_like((params, Sums(state.epoch_sums, state.term_sums)))
    ((grads, sums), own), _ = jax.lax.scan(accumulate, (zeros, state.objective), slices)
    return grads, (sums, state.replace(objective=own))
