"""Submits a study's tree to Slurm through submitit, each branch as a job that depends on its parent's."""

import logging
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from vitlt.errors import Interrupted, UserError
from vitlt.runs.folder import is_there
from vitlt.study.jobs import Job, prepare_worker
from vitlt.study.runner import Work
from vitlt.system.paths import write_whole
from vitlt.system.progress import show_messages

log = logging.getLogger(__name__)

_MOST_TIMEOUTS = 100


@dataclass(frozen=True)
class ClusterJob(submitit.helpers.Checkpointable):
    """When pre-empted or out of time, submitit queues it again, and the run resumes from its folder."""

    job: Job

    def __call__(self) -> None:
        show_messages(bars=False)
        prepare_worker(self.job.files)
        while True:
            # Slurm warns with SIGTERM, which saves a checkpoint. Ending here would look like a failure, so the
            # job goes on until it is queued again or killed.
            with suppress(Interrupted):
                if self.job.attempt():
                    return
                raise RuntimeError(f"{self.job.runs[0]} failed; the study's report says why.")


def submit(options: dict[str, Any], work: list[Work]) -> None:
    """Leaves out each tree of which an earlier command's jobs are still queued or running."""
    earlier = [{path.read_text() for path in _job_files(item.job) if is_there(path)} for item in work]
    queued = _queued_jobs() if any(earlier) and not _is_local(options) else set()
    for item, jobs in zip(work, earlier, strict=True):
        if waiting := sorted(jobs & queued):
            log.info("Still in the queue (job %s): %s", ", ".join(waiting), item.job.title)
        else:
            _submit_tree(options, item, None)


def _is_local(options: dict[str, Any]) -> bool:
    return options.get("cluster") == "local"


def _logs(job: Job) -> Path:
    return job.study / "slurm"


def _job_files(job: Job) -> list[Path]:
    """Each holds the number of the last job that was submitted for a run."""
    return [_logs(job) / f"{run}.job" for run in job.runs]


def _queued_jobs() -> set[str]:
    command = ["squeue", "--noheader", "--all", "--format=%A", f"--user={os.getuid()}"]
    found = subprocess.run(command, capture_output=True, text=True)
    if found.returncode:
        raise UserError(f"Cannot tell which jobs are still queued ({found.stderr.strip()}). Try again later.")
    return set(found.stdout.split())


def _submit_tree(options: dict[str, Any], item: Work, parent: submitit.Job[None] | None) -> None:
    try:
        job = _executor(options, _logs(item.job), parent).submit(ClusterJob(item.job))
    except (RuntimeError, ValueError, NameError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"Cannot submit to Slurm ({cause}). Check --slurm's settings and this host.") from None
    log.info("Job %s: %s", job.job_id, item.job.title)
    for path in _job_files(item.job):
        write_whole(path, job.job_id)
    # The local executor has no dependencies, so there the parent is waited for.
    if not _is_local(options) or job.exception() is None:
        for child in item.then:
            _submit_tree(options, child, job)


def _executor(options: dict[str, Any], logs: Path, parent: submitit.Job[None] | None) -> submitit.AutoExecutor:
    """One for each job, since an executor never forgets a dependency."""
    parameters = dict(options)
    executor = submitit.AutoExecutor(logs, str(parameters.pop("cluster")), slurm_max_num_timeout=_MOST_TIMEOUTS)
    if parent:
        parameters["slurm_dependency"] = f"afterok:{parent.job_id}"
    executor.update_parameters(**parameters, slurm_additional_parameters={"kill_on_invalid_dep": "yes"})
    return executor
