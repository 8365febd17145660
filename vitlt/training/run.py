"""Trains one run in its folder: starts it, resumes it, or forks it from another's checkpoint."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config.fields import spec_from
from vitlt.data.dataset import Dataset
from vitlt.data.load import DataSpec, load_as_recorded, load_dataset
from vitlt.errors import UserError
from vitlt.methods.phases import step_at
from vitlt.models import Variables
from vitlt.runs import checkpoint
from vitlt.runs.folder import DataRecord, Record, RunDir, locked
from vitlt.runs.identity import ingredients
from vitlt.runs.trained import has_model, read_trained
from vitlt.runs.used import Used, used_images
from vitlt.system import backend, sharding
from vitlt.training import feed, fork, program, results
from vitlt.training.logs import Logs
from vitlt.training.loop import Loop
from vitlt.training.plan import Plan
from vitlt.training.state import from_tree, initial_state, initial_variables
from vitlt.training.step import Teacher

log = logging.getLogger(__name__)


def dataset_for(config: ConfigDict, data_dir: str | Path | None, workdir: str | Path | None = None) -> Dataset:
    """A run of format 1 in `workdir` keeps the reading of its data that it began with."""
    spec = spec_from(DataSpec, config.data)
    if workdir and (run := RunDir(workdir)).started and run.record().format_version == 1:
        return load_as_recorded(spec, data_dir, run.record().data.fingerprint)
    return load_dataset(spec, data_dir)


@backend.retried_with_less_memory
def train(
    plan: Plan,
    workdir: str | Path,
    *,
    stop_after_steps: int | None = None,
    until: float | None = None,
    keep: Collection[float] = (),
    donors: Sequence[RunDir] = (),
    announce: Callable[[Plan, str], None] = lambda plan, loading: None,
    title: str = "Training",
    variables: Variables | None = None,
) -> RunDir:
    """Trains to the end and writes the result, or stops with a checkpoint.

    `until`, and the times at which to `keep` a checkpoint, are fractions of the main schedule. The run starts
    from a checkpoint in one of `donors` if that is the same computation, and further on than its own.
    `variables` replace the weights that it would otherwise start with.
    """
    run, primary = RunDir(workdir), sharding.is_primary()
    if run.started:  # format 1 scaled 16-bit images by their full range, and a run goes on as it began
        plan = replace(plan, dataset=replace(plan.dataset, pixel_range=run.record().data.pixel_range))
    program.check_batch(plan)
    teacher, teacher_variables = _teacher(plan)
    if variables is None and plan.config.model.pretrained and not run.checkpoint_steps():
        variables = initial_variables(plan)  # before the folder is claimed, so that a failure leaves nothing behind
    with locked(run.path) if primary else nullcontext():
        kept = {span.start for span in plan.spans[1:]} | {step_at(time, plan.main_steps) for time in keep}
        target = plan.total_steps if until is None else min(step_at(until, plan.main_steps), plan.total_steps)
        tree = None
        if primary:
            run.claim(record_of(plan, feed.choose_loading(plan)), _used(plan))
            tree = checkpoint.restore_newest(run, set_aside=True)
            tree = fork.adopt(run, donors, int(tree["step"]) if tree else 0, target, kept) or tree
        sharding.any_process(False)
        if not primary:
            tree = checkpoint.restore_newest(run, set_aside=False)
        loading, step = run.record().data.loading, int(tree["step"]) if tree else 0
        announce(plan, loading)
        if run.finished and step == plan.total_steps:
            if run.record().format_version == 1:
                return run
            if has_model(run.path):
                read_trained(run.path)  # so that a damaged model is never passed as finished
                return run
        if step and not donors:
            log.info("Going on from step %d of %d.", step, plan.total_steps)

        state = from_tree(tree, plan) if tree else initial_state(plan, variables or initial_variables(plan))
        logs = Logs(run if primary else None, step, plan.total_steps, plan.dataset.classes)
        loop = Loop(plan, run, state, logs, loading, kept)
        target = min(target, step + stop_after_steps) if stop_after_steps else target
        if step < target:
            loop.train(target, feed.constants_of(plan, loading, teacher_variables), teacher, title)
        if loop.step == plan.total_steps:
            results.finish(plan, run, loop.state.variables, _used(plan), logs)
        sharding.any_process(False)
    return run


def record_of(plan: Plan, loading: str) -> Record:
    dataset, counts = plan.dataset, plan.dataset.counts().tolist()
    data = DataRecord(dataset.fingerprint, list(dataset.classes), counts, loading, dataset.skipped, dataset.tail_counts)
    data = replace(data, pixel_range=dataset.pixel_range)
    return Record(plan.config, ingredients(plan.config), data, plan.order.steps_per_epoch)


def _used(plan: Plan) -> Used:
    return used_images(
        *(split for name, split in plan.dataset.splits.items() if name != "test" and split.pixels is None)
    )


def _teacher(plan: Plan) -> tuple[Teacher | None, Variables | None]:
    distill = plan.config.distill
    if distill.teacher is None:
        return None, None
    trained = read_trained(distill.teacher)
    if not trained.data:
        raise UserError(f"The teacher {distill.teacher} was made by `vitlt fit`. Make one with `vitlt train`.")
    if tuple(trained.classes) != plan.dataset.classes:
        raise UserError(f"The teacher {distill.teacher} has other classes. Train one on this data.")
    held_out = "val" in plan.dataset.splits or plan.config.data.source == "custom"
    if held_out and trained.fingerprint != plan.dataset.fingerprint:
        raise UserError(
            f"The teacher {distill.teacher} may have trained on images that this run holds out. "
            "Train one with the same data and splits."
        )
    (member,) = trained.members
    return Teacher(member.model(len(trained.classes)), member.inputs), member.variables
