"""The train step: gather, augment, mix, differentiate, update. It knows phases, and no method's name."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Float, Int

from vitlt.config.fields import COMPONENTS
from vitlt.data.augment import AugmentSpec, augment
from vitlt.data.augment.mix import mix
from vitlt.data.preprocess import InputSpec
from vitlt.methods import optim
from vitlt.methods.catalogue import objective_of
from vitlt.methods.phases import LossSpec
from vitlt.methods.schedules import OptimizerSpec
from vitlt.models import Classifier, Variables
from vitlt.system import sharding
from vitlt.training.gradients import gradients, if_frozen
from vitlt.training.state import State
from vitlt.training.weights import STEP_STREAM, stream_key

_SAMPLES = 16


@dataclass(frozen=True)
class Teacher:
    model: Classifier
    inputs: InputSpec


@dataclass(frozen=True)
class StepSpec:
    """All that is compiled into a step. The seed, rates, class weights and start steps are not."""

    model: Classifier
    inputs: InputSpec
    augment: AugmentSpec
    loss: LossSpec
    optimizer: OptimizerSpec
    frozen: tuple[str, ...]
    training: tuple[str, ...]  # the components that use and update batch statistics
    whole_target: bool
    teacher: Teacher | None
    steps_per_epoch: int
    epochs: int
    micro_batches: int


class Schedule(flax.struct.PyTreeNode):
    """Class weights and each component's share of its update, as functions of the step."""

    starts: Int[Array, " phases"]
    class_weights: Float[Array, "phases classes"]
    rates: Float[Array, "phases components"]

    def __call__(self, step: Array) -> tuple[Array, dict[str, Array]]:
        phase = (step >= self.starts).sum() - 1
        return self.class_weights[phase], dict(zip(COMPONENTS, self.rates[phase], strict=True))


class Constants(flax.struct.PyTreeNode):
    """What stays on the device for a whole run."""

    seed: Array
    schedule: Schedule
    counts: Array
    labels: Array
    pixels: Array | None  # the training set, unless it is streamed
    shapes: Array | None
    teacher: Variables | None


class Batch(flax.struct.PyTreeNode):
    """What the host sends for one step."""

    rows: Array
    lr: Array
    pixels: Array | None  # when streamed
    live: Array | None  # False for a step that only pads its dispatch to a fixed length


class Examples(flax.struct.PyTreeNode):
    """An image counts once for each of its labels: its own and, when mixed, its partner's."""

    images: Float[Array, "batch size size 3"]
    keys: Array
    labels: Int[Array, "batch labels"]
    shares: Float[Array, "batch labels"]
    other_views: tuple[Float[Array, "batch size size 3"], ...] = ()


class Report(flax.struct.PyTreeNode):
    """What the host may read after a dispatch. The state has the sums too, but is donated to the next one."""

    epoch_sums: Array
    term_sums: dict[str, Array]
    # From the first step. A program of their own would have to compile the augmentation again.
    samples: Float[Array, "samples size size 3"]

    def means(self) -> dict[str, float]:
        """The loss, its terms and the accuracy over the epoch so far."""
        totals, terms = jax.device_get((self.epoch_sums, self.term_sums))
        loss, accuracy, steps = totals.tolist()
        by_term = {f"loss/{name}": float(total) / steps for name, total in terms.items()}
        return {"loss": loss / steps, "accuracy": accuracy / steps} | by_term

    def pictures(self, inputs: InputSpec) -> np.ndarray:
        """The samples, with values from 0 to 1."""
        return np.asarray(self.samples) * inputs.std + inputs.mean


def examples_at(spec: StepSpec, constants: Constants, step: Array, batch: Batch) -> Examples:
    key = jax.random.fold_in(stream_key(constants.seed, STEP_STREAM), step)
    augment_key, mix_key, model_key = jax.random.split(key, 3)
    size, labels = len(batch.rows), constants.labels[batch.rows]
    pixels = constants.pixels[batch.rows] if batch.pixels is None else batch.pixels  # type: ignore[index]
    shapes = None if constants.shapes is None else constants.shapes[batch.rows]
    labels, shares = labels[:, None], jnp.ones((size, 1))
    views = []
    for view in range(objective_of(spec.loss).views):
        # Folding in a number below `size` would give the key of one of the first view's images.
        keys = jax.random.split(jax.random.fold_in(augment_key, size + view) if view else augment_key, size)
        images = augment(keys, pixels, shapes, spec.augment, spec.inputs)
        if spec.augment.mixup or spec.augment.cutmix:
            images, own = mix(mix_key, images, spec.augment.mixup, spec.augment.cutmix)
        views.append(jax.lax.with_sharding_constraint(jax.lax.optimization_barrier(images), sharding.by_batch()))
    if spec.augment.mixup or spec.augment.cutmix:
        labels, shares = jnp.hstack([labels, labels[::-1]]), shares * jnp.stack([own, 1 - own])
    return Examples(views[0], jax.random.split(model_key, size), labels, shares, tuple(views[1:]))


def train_step(spec: StepSpec, constants: Constants, state: State, batch: Batch, examples: Examples) -> State:
    class_weights, rates = constants.schedule(state.step)
    goal, before = objective_of(spec.loss), state.trainable
    gradients_at = partial(gradients, spec, constants, state, class_weights, examples)
    grads, (((loss, weight, hits), terms), state) = goal.gradients(gradients_at, before)
    updates, opt_state = optim.optimizer(spec.optimizer, batch.lr, spec.frozen, rates).update(
        optax.tree.scale(1 / weight, grads), state.opt_state, before
    )
    after = goal.apply(state.objective, optax.apply_updates(before, updates), method="constrained")
    added = jnp.array([loss / weight, hits / len(batch.rows), 1]), optax.tree.scale(1 / weight, terms)
    epoch_sums, term_sums = jax.tree.map(
        lambda so_far, new: jnp.where(state.step % spec.steps_per_epoch == 0, 0, so_far) + new,
        (state.epoch_sums, state.term_sums),
        added,
    )
    # Adding a frozen component's zeros would still turn -0.0 into 0.0.
    state = state.with_trainable(if_frozen(spec, before, after))
    return state.replace(step=state.step + 1, opt_state=opt_state, epoch_sums=epoch_sums, term_sums=term_sums)


def train_steps(spec: StepSpec, state: State, constants: Constants, batches: Batch) -> tuple[State, Report]:
    """A step for each of `batches`."""
    (steps, images), side = batches.rows.shape, spec.inputs.size

    def step(i: Any, carried: tuple[State, Array]) -> tuple[State, Array]:
        (state, samples), batch = carried, jax.tree.map(lambda x: x[i], batches)
        examples = examples_at(spec, constants, state.step, batch)
        spread = examples.images[:: images // len(samples)]  # so that no device sends another its images
        samples = jnp.where(i == 0, spread[: len(samples)], samples)
        return train_step(spec, constants, state, batch, examples), samples

    start = state, jnp.zeros((min(_SAMPLES, images), side, side, 3))
    if steps == 1:
        state, samples = step(0, start)
    else:
        state, samples = jax.lax.fori_loop(0, steps if batches.live is None else batches.live.sum(), step, start)
    return state, Report(state.epoch_sums, state.term_sums, samples)
