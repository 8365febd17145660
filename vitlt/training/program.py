"""Compiles a phase's step so that it is fast on this machine and fits its memory."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from vitlt.config.fields import COMPONENTS
from vitlt.config.models import is_resnet
from vitlt.config.registry import code_digests
from vitlt.errors import UserError
from vitlt.methods.catalogue import objective_of
from vitlt.methods.phases import Phase
from vitlt.methods.weights import warn_of_equal_weights
from vitlt.system import backend, sharding
from vitlt.training.plan import Plan
from vitlt.training.state import State
from vitlt.training.step import Batch, Constants, StepSpec, Teacher, train_steps

log = logging.getLogger(__name__)

_CPU_TOKENS = 1100  # in a micro-batch, so that its activations stay in cache
_compiled: dict[Any, Any] = {}


def check_batch(plan: Plan) -> None:
    warn_of_equal_weights(plan.config, plan.dataset.counts())
    sharding.check_divides(plan.config.batch_size, "batch_size")
    if micro_batch := plan.config.machine.micro_batch:
        sharding.check_divides(micro_batch, "machine.micro_batch")
        if plan.has_batch_norm:
            cure = "Use --config.machine.remat=True" if is_resnet(plan.config.model.name) else "Lower batch_size"
            raise UserError(f"Micro-batches would change this model's batch norm. {cure} instead.")
        if micro_batch < plan.config.batch_size and not objective_of(plan.spans[0].phase.loss).splittable:
            raise UserError(
                "This run's loss needs the whole batch at once, so drop machine.micro_batch. If it is your own, and "
                "no image's value depends on another image, register it with splittable=True."
            )


def step_spec(plan: Plan, phase: Phase, teacher: Teacher | None) -> StepSpec:
    return StepSpec(
        model=plan.model(),
        inputs=plan.inputs,
        augment=plan.augment if phase.mix else replace(plan.augment, mixup=0.0, cutmix=0.0),
        loss=phase.loss,
        optimizer=phase.optimizer,
        frozen=phase.frozen,
        training=tuple(name for name in COMPONENTS if phase.shift_statistics or name not in phase.frozen),
        whole_target=phase.whole_target,
        teacher=None if phase.loss.teacher_share is None else teacher,
        steps_per_epoch=plan.order.steps_per_epoch,
        epochs=plan.config.epochs,
        micro_batches=1,
    )


def _by_falling_memory(plan: Plan, spec: StepSpec) -> Iterator[StepSpec]:
    """Ways to compute the same step, the fastest first."""
    config = plan.config
    if plan.has_batch_norm:
        may_choose = config.machine.remat is None and is_resnet(config.model.name)  # no other model recomputes
        choices = (False, True) if may_choose else (bool(config.machine.remat),)
        yield from (replace(spec, model=plan.model(remat)) for remat in choices)
    elif not objective_of(spec.loss).splittable:
        yield spec
    elif config.machine.micro_batch:
        yield replace(spec, micro_batches=config.batch_size // config.machine.micro_batch)
    else:
        per_device = largest = config.batch_size // jax.device_count()
        if backend.on_cpu() and config.model.patch:
            tokens = objective_of(spec.loss).views * (1 + (config.input.size // config.model.patch) ** 2)
            largest = max(1, _CPU_TOKENS // tokens)
        sizes = [size for size in range(min(per_device, largest), 0, -1) if per_device % size == 0]
        yield from (replace(spec, micro_batches=per_device // size) for size in sizes)


def compiled_steps(plan: Plan, spec: StepSpec, state: State, constants: Constants, batches: Batch) -> Any:
    """`train_steps` for arguments of these shapes. Runs in one process share what has been compiled."""
    config = plan.config
    shapes = tuple(leaf.shape for leaf in jax.tree.leaves((constants, batches)))
    key = (
        spec,
        shapes,
        config.machine.micro_batch,
        config.machine.remat,
        config.deterministic,
        backend.device_memory(),
        *code_digests(config).items(),
    )
    if key in _compiled:
        return _compiled[key]
    for candidate in _by_falling_memory(plan, spec):
        step = backend.jit(
            partial(train_steps, candidate),
            deterministic=config.deterministic,
            donate_argnums=0,
            out_shardings=sharding.replicated(),
        )
        compiled = step.lower(state, constants, batches).compile()
        memory = compiled.memory_analysis()
        needed = memory.temp_size_in_bytes + memory.argument_size_in_bytes if memory else 0
        if needed < 0.9 * backend.device_memory():
            break
        log.info("This step needs %.1f GB; trying a slower way that needs less, if there is one.", needed / 1e9)
    if needed > backend.memory_limit():
        raise UserError(
            f"A step needs {needed / 1e9:.0f} GB, and the device has {backend.memory_limit() / 1e9:.0f}. "
            "Lower --config.batch_size or --config.input.size, in a new --workdir."
        )
    _compiled[key] = compiled
    return compiled
