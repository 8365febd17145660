"""The train step: gather, augment, mix, differentiate, update. It knows phases, and no method's name."""

from dataclasses import dataclass
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float, Int

from vitlt.config.fields import COMPONENTS
from vitlt.data.augment import AugmentSpec, augment
from vitlt.data.augment.mix import mix
from vitlt.data.preprocess import InputSpec
from vitlt.methods import optim
from vitlt.methods.losses import LossSpec, cross_entropy, loss_function, weighted_targets
from vitlt.methods.schedules import OptimizerSpec
from vitlt.models import Classifier, Variables
from vitlt.system import sharding
from vitlt.training.state import STEP_STREAM, State, stream_key


@dataclass(frozen=True)
class Teacher:
    model: Classifier
    inputs: InputSpec
    share: float


@dataclass(frozen=True)
class StepSpec:
    """All that is compiled into a step. The seed, rates, class weights and start steps are not."""

    model: Classifier
    inputs: InputSpec
    augment: AugmentSpec
    loss: LossSpec
    optimizer: OptimizerSpec
    frozen: tuple[str, ...]
    whole_target: bool
    teacher: Teacher | None
    steps_per_epoch: int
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


def examples_at(spec: StepSpec, constants: Constants, step: Array, batch: Batch) -> Examples:
    key = jax.random.fold_in(stream_key(constants.seed, STEP_STREAM), step)
    augment_key, mix_key, model_key = jax.random.split(key, 3)
    size, labels = len(batch.rows), constants.labels[batch.rows]
    pixels = constants.pixels[batch.rows] if batch.pixels is None else batch.pixels  # type: ignore[index]
    shapes = None if constants.shapes is None else constants.shapes[batch.rows]
    images = augment(jax.random.split(augment_key, size), pixels, shapes, spec.augment, spec.inputs)
    labels, shares = labels[:, None], jnp.ones((size, 1))
    if spec.augment.mixup or spec.augment.cutmix:
        images, own = mix(mix_key, images, spec.augment.mixup, spec.augment.cutmix)
        labels, shares = jnp.hstack([labels, labels[::-1]]), shares * jnp.stack([own, 1 - own])
    images = jax.lax.with_sharding_constraint(jax.lax.optimization_barrier(images), sharding.by_batch())
    return Examples(images, jax.random.split(model_key, size), labels, shares)


def _teacher_labels(teacher: Teacher, variables: Variables | None, images: Array, inputs: InputSpec) -> Array:
    """DeiT's hard distillation: the teacher labels the very images that the student sees."""
    theirs = teacher.inputs
    images = (images * jnp.array(inputs.std) + jnp.array(inputs.mean) - jnp.array(theirs.mean)) / jnp.array(theirs.std)
    images = jax.image.resize(images, (len(images), theirs.size, theirs.size, 3), "bilinear")
    return jnp.argmax(teacher.model.apply(variables or {}, images), -1)  # type: ignore[arg-type]


def _loss_sums(
    params: Any, spec: StepSpec, constants: Constants, batch_stats: Any, class_weights: Array, examples: Examples
) -> tuple[Array, tuple[Array, Any]]:
    """Sums, not means, so that micro-batches add up: the weighted loss, then that, the weights and the hits."""
    # No gradient is taken for a frozen component, so none flows back through frozen lower ones.
    params = {name: jax.lax.stop_gradient(part) if name in spec.frozen else part for name, part in params.items()}
    training = [name for name in COMPONENTS if name not in spec.frozen]
    logits, changed = spec.model.apply(
        {"params": params, "batch_stats": batch_stats}, examples.images, training, examples.keys, mutable="batch_stats"
    )
    terms = [(loss_function(spec.loss), *column) for column in zip(examples.labels.T, examples.shares.T, strict=True)]
    hits = ((logits.argmax(-1, keepdims=True) == examples.labels) * examples.shares).sum()
    if spec.teacher:
        taught = _teacher_labels(spec.teacher, constants.teacher, examples.images, spec.inputs)
        terms = [(loss, labels, (1 - spec.teacher.share) * shares) for loss, labels, shares in terms]
        terms.append((cross_entropy, taught, jnp.full(len(taught), spec.teacher.share)))

    loss_sum = weight_sum = jnp.zeros(())
    for loss, labels, shares in terms:
        targets, weights = weighted_targets(labels, class_weights, spec.loss.smoothing, spec.whole_target)
        loss_sum += jnp.vdot(shares * weights, loss(logits, labels, targets, constants.counts))
        weight_sum += jnp.vdot(shares, weights)
    return loss_sum, (jnp.stack([loss_sum, weight_sum, hits]), changed.get("batch_stats", {}))


def _gradients(spec: StepSpec, constants: Constants, state: State, class_weights: Array, examples: Examples) -> Any:
    def of(examples: Examples) -> Any:
        return jax.grad(_loss_sums, has_aux=True)(
            state.params, spec, constants, state.batch_stats, class_weights, examples
        )

    if spec.micro_batches == 1:
        return of(examples)

    def accumulate(totals: Any, examples: Examples) -> tuple[Any, None]:
        grads, (sums, _) = of(examples)
        return jax.tree.map(jnp.add, totals, (grads, sums)), None

    # Strided slices, so that each micro-batch is spread over all devices.
    slices = jax.tree.map(lambda x: x.reshape(-1, spec.micro_batches, *x.shape[1:]).swapaxes(0, 1), examples)
    (grads, sums), _ = jax.lax.scan(accumulate, (optax.tree.zeros_like(state.params), jnp.zeros(3)), slices)
    return grads, (sums, state.batch_stats)


def train_step(spec: StepSpec, constants: Constants, state: State, batch: Batch) -> State:
    class_weights, rates = constants.schedule(state.step)
    examples = examples_at(spec, constants, state.step, batch)
    grads, ((loss_sum, weight_sum, hits), batch_stats) = _gradients(spec, constants, state, class_weights, examples)
    grads = optax.tree.scale(1 / weight_sum, grads)
    updates, opt_state = optim.optimizer(spec.optimizer, batch.lr, spec.frozen, rates).update(
        grads, state.opt_state, state.params
    )
    # Adding a frozen component's zeros would still turn -0.0 into 0.0.
    params = optax.apply_updates(state.params, updates) | {
        name: state.params[name] for name in spec.frozen if name in state.params
    }  # type: ignore[operator]
    so_far = jnp.where(state.step % spec.steps_per_epoch == 0, 0, state.epoch_sums)
    epoch_sums = so_far + jnp.array([loss_sum / weight_sum, hits / len(batch.rows), 1])
    return State(state.step + 1, params, batch_stats, opt_state, epoch_sums)


def train_steps(spec: StepSpec, state: State, constants: Constants, batches: Batch) -> tuple[State, Array]:
    """A step for each of `batches`. The sums come out twice, since the state's copy is donated to the next call."""

    def step(i: Any, state: State) -> State:
        return train_step(spec, constants, state, jax.tree.map(lambda x: x[i], batches))

    if len(batches.rows) == 1:
        state = step(0, state)
    else:
        state = jax.lax.fori_loop(0, len(batches.rows) if batches.live is None else batches.live.sum(), step, state)
    return state, state.epoch_sums


def epoch_means(sums: Any) -> dict[str, float]:
    """The loss and the accuracy over the epoch so far, from what `train_steps` returns."""
    loss, accuracy, steps = jax.device_get(sums).tolist()
    return {"loss": loss / steps, "accuracy": accuracy / steps}
