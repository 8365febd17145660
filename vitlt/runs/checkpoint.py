"""Orbax checkpoints of plain numpy arrays, which restore on any devices and without vitlt."""

import logging
import shutil
import zlib
from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from vitlt.errors import UserError
from vitlt.runs.folder import REMAKE, RunDir

log = logging.getLogger(__name__)
Tree = dict[str, Any]
_NEWEST_KEPT = 2


class Damaged(UserError):
    pass


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # slow to import, and a new run's first steps do without it

    # Every process holds the whole state, so each acts alone and none waits for another.
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=own, active_processes={own}, barrier_sync_key_prefix=str(own)
    )
    return ocp.Checkpointer(ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _checksum(tree: Tree) -> int:
    """Orbax does not notice a flipped bit inside an array."""
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.asarray(leaf).tobytes(), checksum)
    return checksum


def save(run: RunDir, tree: Tree) -> None:
    """Written under another name and then renamed, so a step's folder is whole or absent."""
    folder = run.checkpoints / str(int(tree["step"]))
    if folder.exists():
        return
    partial = run.checkpoints / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        _checkpointer().save(partial / "default", tree | {"checksum": np.array(_checksum(tree), np.uint32)})
    except (OSError, ValueError) as error:
        shutil.rmtree(partial, ignore_errors=True)
        cause = "the disk is full" if "No space left" in str(error) else str(error)[:200]
        raise UserError(
            f"Cannot save a checkpoint in {run.path}: {cause}. Fix that, and run again to resume."
        ) from None
    partial.rename(folder)


def prune(run: RunDir, keep: Collection[int]) -> None:
    for step in set(run.checkpoint_steps()[:-_NEWEST_KEPT]) - set(keep):
        doomed = run.checkpoints / ".old"
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree((run.checkpoints / str(step)).rename(doomed))


def restore(run: RunDir, step: int) -> Tree:
    folder, checkpointer = run.checkpoints / str(step), _checkpointer()
    try:
        tree = checkpointer.restore(folder / "default")
        whole = int(tree.pop("checksum")) == _checksum(tree) and int(tree["step"]) == step
    except Exception:  # orbax and tensorstore raise many kinds
        whole = False
    if not whole:
        raise Damaged(f"The checkpoint {folder} is damaged or missing. {REMAKE}")
    return tree


def restore_newest(run: RunDir, *, set_aside: bool) -> Tree | None:
    """The newest that is whole. `set_aside` renames damaged ones, so that their steps can be saved again."""
    for step in reversed(run.checkpoint_steps()):
        try:
            return restore(run, step)
        except Damaged:
            log.warning("The checkpoint at step %d is damaged; falling back to the one before it, if any.", step)
            if set_aside:
                aside = run.checkpoints / f".damaged-{step}"
                shutil.rmtree(aside, ignore_errors=True)
                (run.checkpoints / str(step)).rename(aside)
    return None
