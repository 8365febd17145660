"""Orbax checkpoints of plain numpy arrays, which restore on any devices and without vitlt."""

import json
import logging
import os
import re
import shutil
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vitlt.errors import UserError
from vitlt.runs.folder import REMAKE, RunDir, is_there

log = logging.getLogger(__name__)
Tree = dict[str, Any]
_NEWEST_KEPT = 2
_BAD_DATA = re.compile("DATA_LOSS|NOT_FOUND|OUT_OF_RANGE|FAILED_PRECONDITION")  # in tensorstore's words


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
    if is_there(folder):
        return
    partial = run.checkpoints / ".partial"
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    try:
        _checkpointer().save(partial / "default", tree | {"checksum": np.array(_checksum(tree), np.uint32)})
    except Exception as error:  # orbax and tensorstore raise many kinds
        shutil.rmtree(partial, ignore_errors=True)
        raise UserError(
            f"Cannot save a checkpoint in {run.path}: {_cause(error)}. Fix that, and run again to resume."
        ) from None
    partial.rename(folder)


def copy(donor: RunDir, run: RunDir, step: int) -> None:
    """Far faster than saving the same arrays again."""
    folder, partial = run.checkpoints / str(step), run.checkpoints / ".partial"
    if not is_there(folder):
        shutil.rmtree(partial, ignore_errors=True)
        shutil.copytree(donor.checkpoints / str(step), partial).rename(folder)


def prune(run: RunDir, keep: Collection[int]) -> None:
    for step in set(run.checkpoint_steps()[:-_NEWEST_KEPT]) - set(keep):
        doomed = run.checkpoints / ".old"
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree((run.checkpoints / str(step)).rename(doomed))


def restore(run: RunDir, step: int) -> Tree:
    """Raises `Damaged` only if the data is shown to be bad. Any other failure may pass, and must change nothing."""
    folder = run.checkpoints / str(step)
    damaged = Damaged(f"The checkpoint {folder} is damaged or missing. {REMAKE}")
    try:
        try:
            tree = _checkpointer().restore(folder / "default")
        except Exception:  # orbax also says "missing" of a file that it merely cannot reach
            _read_through(folder)
            tree = _checkpointer().restore(folder / "default")
    except Exception as error:
        if _shows_bad_data(error):
            raise damaged from None
        raise UserError(
            f"Cannot read the checkpoint {folder}: {_cause(error)}. Nothing was changed; fix that, and run again."
        ) from None
    if "checksum" not in tree or int(tree.pop("checksum")) != _checksum(tree) or int(tree["step"]) != step:
        raise damaged
    return tree


def _read_through(folder: Path) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            _read_through(Path(entry))
        else:
            Path(entry).read_bytes()


def _chain(error: BaseException | None) -> list[BaseException]:
    return [error, *_chain(error.__cause__)] if error else []


def _shows_bad_data(error: BaseException) -> bool:
    root = _chain(error)[-1]
    if isinstance(root, FileNotFoundError | json.JSONDecodeError | UnicodeDecodeError | KeyError):
        return True
    from_the_system = "os_error_code" in str(root) and "ENOENT" not in str(root)
    return isinstance(root, ValueError) and bool(_BAD_DATA.match(str(root))) and not from_the_system


def _cause(error: BaseException) -> str:
    """Tensorstore's messages run to pages, with the system's reason in the middle."""
    root = _chain(error)[-1]
    if reason := re.search(r"OS error \d+: (?:E[A-Z]+ )?([^\]]+)", str(root)):
        return reason[1]
    return getattr(root, "strerror", None) or str(root).partition(" [")[0] or type(root).__name__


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
