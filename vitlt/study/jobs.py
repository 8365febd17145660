"""A branch of the tree as work that any process can do."""

import logging
import traceback
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from vitlt.config.fields import from_json
from vitlt.config.files import run_file
from vitlt.config.recipes import DEFERRED_START
from vitlt.data.dataset import Dataset
from vitlt.data.load import DataSpec, load_as_recorded, load_dataset
from vitlt.errors import Interrupted, UserError
from vitlt.runs.naming import is_name_of
from vitlt.runs.study_folder import StudyDir

log = logging.getLogger(__name__)

Jobs = int | Literal["auto"] | None  # how many to train at once


@dataclass(frozen=True)
class Data:
    spec: DataSpec
    folder: Path
    format_1_fingerprint: str | None  # of earlier runs, whose way of reading the data all runs must keep


@lru_cache(maxsize=4)
def cached_dataset(data: Data) -> Dataset:
    if data.format_1_fingerprint:
        return load_as_recorded(data.spec, data.folder, data.format_1_fingerprint)
    return load_dataset(data.spec, data.folder)


@dataclass(frozen=True, eq=False)
class Job:
    study: Path
    files: tuple[Path, ...]
    data: Data
    fingerprint: str  # of that data, when the study was planned
    runs: tuple[str, ...]  # that wait for this job; it trains in the first one's folder
    config: dict[str, Any]
    until: float | None
    forks: tuple[float, ...]  # where this run must keep a checkpoint for others
    title: str

    def attempt(self) -> bool:
        """Whether it succeeded. A failure is recorded for every run that it blocks."""
        try:
            self._train()
        except Interrupted:
            raise
        except UserError as error:
            self.fail(str(error))
        except Exception as error:  # such as a user's loss that raises, or a GPU out of memory
            self.fail(f"{type(error).__name__}: {error}", traceback.format_exc())
        else:
            return True
        return False

    def fail(self, cause: str, detail: str = "") -> None:
        log.error("%s failed: %s", self.runs[0], cause)
        folder = StudyDir(self.study)
        folder.set_failure(self.runs[0], f"{cause}\n\n{detail}".strip())
        for name in self.runs[1:]:
            folder.set_failure(name, f"Blocked by the training that it shares with {self.runs[0]}.")

    def _train(self) -> None:
        from vitlt.training.plan import Plan  # a process that only hands out jobs must not start JAX
        from vitlt.training.run import train

        folder, config = StudyDir(self.study), from_json(self.config)
        if not is_name_of(self.runs[0], config):
            raise UserError("Its code, weights or teacher changed after the study was planned. Start the study again.")
        if (dataset := cached_dataset(self.data)).fingerprint != self.fingerprint:
            raise UserError("Its data changed after the study was planned. Restore it, or use another --workdir.")
        train(
            Plan(config, dataset),
            folder.run(self.runs[0]).path,
            until=self.until,
            keep=(*self.forks, DEFERRED_START),  # a later study in this folder will most likely fork there
            donors=[run for run in folder.all_runs() if f"-seed{config.seed}-" in run.path.name],
            title=self.title,
        )


def prepare_worker(files: tuple[Path, ...]) -> None:
    """What the command did for its own process."""
    from vitlt.system import backend

    backend.tune_process()
    for file in files:
        run_file(file)
