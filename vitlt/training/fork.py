"""Starts a run from another's checkpoint, where the two are the same computation up to that step."""

from collections.abc import Collection, Sequence

from vitlt.config.fields import PHASE_SECTIONS
from vitlt.errors import UserError
from vitlt.methods.phases import phases_of, shared_until, step_at
from vitlt.runs import checkpoint
from vitlt.runs.folder import Record, RunDir
from vitlt.runs.identity import settings
from vitlt.training import logs


def shared_steps(ours: Record, theirs: Record) -> int:
    def trunk(record: Record) -> tuple[object, ...]:
        data = record.data.fingerprint, record.data.loading, record.data.pixel_range
        return settings(record.config, PHASE_SECTIONS), record.ingredients, data

    if trunk(ours) != trunk(theirs):
        return 0
    return step_at(
        shared_until(phases_of(ours.config), phases_of(theirs.config)), ours.config.epochs * ours.steps_per_epoch
    )


def adopt(
    run: RunDir, donors: Sequence[RunDir], own_step: int, until: int, keep: Collection[int]
) -> checkpoint.Tree | None:
    """Copies in the furthest shared checkpoint past `own_step`, with the history that leads to it."""
    record, offers = run.record(), []
    for donor in donors:
        try:
            shared = shared_steps(record, donor.record())
        except UserError:  # not started, or damaged: it has nothing to offer
            continue
        offers += [(step, donor) for step in donor.checkpoint_steps() if own_step < step <= min(shared, until)]
    for step, donor in sorted(offers, key=lambda offer: -offer[0]):
        try:
            trees = [
                checkpoint.restore(donor, at) for at in donor.checkpoint_steps() if at in keep and own_step < at < step
            ]
            trees.append(checkpoint.restore(donor, step))
        except checkpoint.Damaged:
            continue
        run.write_metrics(donor.metrics(step))
        logs.inherit_events(run, donor, step)
        for tree in trees:
            checkpoint.copy(donor, run, int(tree["step"]))
        return trees[-1]
    return None
