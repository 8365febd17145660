"""What a training step minimises. `docs/your-method.md` shows how to write one."""

from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from vitlt.errors import UserError
from vitlt.methods.losses import Loss, cross_entropy, weighted_targets

Totals = tuple[dict[str, Array], Array]  # each term's weighted sum over the images, and the sum of their weights


class Batch(flax.struct.PyTreeNode):
    """What an objective sees. Mixup gives an image two labels, and mixes all of its views with the same partner."""

    features: tuple[Float[Array, "batch width"], ...]  # for each view
    logits: tuple[Float[Array, "batch classes"], ...]  # for each view
    heads: Float[Array, "heads views batch classes"]  # `logits` is their mean
    labels: Int[Array, "batch labels"]
    shares: Float[Array, "batch labels"]
    teacher_labels: Int[Array, " batch"] | None
    counts: Float[Array, " classes"]
    class_weights: Float[Array, " classes"]
    params: Any  # the model's
    step: Int[Array, ""]
    steps_per_epoch: int = flax.struct.field(pytree_node=False)
    epochs: int = flax.struct.field(pytree_node=False)
    smoothing: float = flax.struct.field(pytree_node=False)
    whole_target: bool = flax.struct.field(pytree_node=False)

    @property
    def progress(self) -> Array:
        return self.step / (self.steps_per_epoch * self.epochs)

    @property
    def memberships(self) -> Float[Array, "batch classes"]:
        """One-hot labels, mixed as the images are."""
        return (self.shares[..., None] * jax.nn.one_hot(self.labels, len(self.counts))).sum(1)

    def labelled(self, logits: Float[Array, "batch classes"], loss: Loss = cross_entropy) -> Float[Array, " batch"]:
        """Each image's `loss` against its labels, with the run's label smoothing and mixup."""
        total = sum(w * loss(logits, labels, targets, self.counts) for labels, targets, w in self.each_label())
        return total / jnp.maximum(self.weights, jnp.finfo(jnp.float32).tiny)

    @property
    def weights(self) -> Any:
        """Of each image in the batch's mean."""
        return sum(weights for _, _, weights in self.each_label())

    def each_label(self) -> Iterator[tuple[Array, Array, Array]]:
        """The labels, smoothed targets and weights for the images' own classes, and then for their partners'."""
        for labels, shares in zip(self.labels.T, self.shares.T, strict=True):
            targets, weights = weighted_targets(labels, self.class_weights, self.smoothing, self.whole_target)
            yield labels, targets, shares * weights


class Objective(nn.Module):
    """A Flax module: its fields are hyperparameters, and its parameters are trained along with the head."""

    views = 1  # how many times each image is augmented
    splittable = False  # whether an image's values depend on no other image, so that a batch may be taken in parts

    def __call__(self, batch: Batch) -> Array | Mapping[str, Array]:
        """The loss, or its terms by name: each has a value for every image, or one for the batch."""
        raise NotImplementedError

    def remembered(self, name: str, initial: Any) -> Any:
        """A variable whose `.value` lasts from step to step, and is saved with the run."""
        variable = self.variable("state", name, lambda: initial)
        # Flax initialises by making a call, whose writes must not count as a step's.
        return SimpleNamespace(value=variable.value) if self.is_initializing() else variable

    def constrained(self, params: Any) -> Any:
        """Applied to the model's parameters after each update."""
        return params

    @nn.nowrap
    def gradients(self, gradients_at: Callable[[Any], tuple[Any, Any]], params: Any) -> tuple[Any, Any]:
        """The gradients to descend, with whatever else came of computing them."""
        return gradients_at(params)

    def totals(self, batch: Batch) -> Totals:
        """Sums, not means, so that the parts of a batch add up."""
        found, weights = self(batch), batch.weights
        terms = found if isinstance(found, Mapping) else {"loss": found}
        for value in terms.values():
            _check_shape(value, weights.shape, ())
        return {name: (weights * value).sum() for name, value in terms.items()}, weights.sum()


class OfLogits(Objective):
    """A `Loss` on the logits of one view."""

    loss: Loss
    splittable: bool = True

    def totals(self, batch: Batch) -> Totals:
        loss_sum = weight_sum = jnp.zeros(())
        for labels, targets, weights in batch.each_label():
            values = self.loss(batch.logits[0], labels, targets, batch.counts)
            _check_shape(values, weights.shape, (*weights.shape, 1))
            loss_sum += jnp.vdot(weights, values)
            weight_sum += weights.sum()
        return {"loss": loss_sum}, weight_sum


class Wrapper(Objective):
    """Changes one thing about any other objective."""

    inner: Objective

    @property
    def views(self) -> int:  # type: ignore[override]
        return self.inner.views

    @property
    def splittable(self) -> bool:  # type: ignore[override]
        return self.inner.splittable

    def constrained(self, params: Any) -> Any:
        return self.inner.constrained(params)

    @nn.nowrap
    def gradients(self, gradients_at: Callable[[Any], tuple[Any, Any]], params: Any) -> tuple[Any, Any]:
        return self.inner.gradients(gradients_at, params)

    def totals(self, batch: Batch) -> Totals:
        return self.inner.totals(batch)


def _check_shape(value: Any, *allowed: tuple[int, ...]) -> None:
    if jnp.shape(value) not in allowed:
        raise UserError(
            f"The loss gave an array of shape {jnp.shape(value)}. Give a value for each image: shape {allowed[0]}."
        )
