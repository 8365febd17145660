"""Submits a study's tree to Slurm through submitit, each branch as a job that depends on its parent's."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import submitit

from vitlt.config.words import split_words
from vitlt.errors import Interrupted, UserError
from vitlt.progress import show_messages
from vitlt.study.jobs import Job, prepare_worker
from vitlt.study.run import Work

log = logging.getLogger(__name__)

_DEFAULTS = {"gpus_per_node": 1, "cpus_per_task": 8, "timeout_min": 24 * 60}
_GENERAL = (*_DEFAULTS, "mem_gb", "name")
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


def parse_options(text: str) -> dict[str, Any]:
    """`partition=gpu,timeout_min=240` as submitit's parameters. `cluster=local` tries the jobs on this machine."""
    options: dict[str, Any] = {}
    for word in split_words(text):
        name, equals, value = word.partition("=")
        if not equals:
            raise UserError(f"--slurm takes settings such as partition=gpu,timeout_min=240, not '{word}'.")
        options[name if name in (*_GENERAL, "cluster") else f"slurm_{name}"] = (
            int(value) if value.isdecimal() else value
        )
    return options


def submit(options: dict[str, Any], work: list[Work]) -> None:
    if not work:
        return
    options = dict(options)
    cluster = options.pop("cluster", "slurm")
    defaults = _DEFAULTS | {"name": "vitlt"} | ({"gpus_per_node": 0} if cluster == "local" else {})
    try:
        executor = submitit.AutoExecutor(work[0].job.study / "slurm", cluster, slurm_max_num_timeout=_MOST_TIMEOUTS)
        executor.update_parameters(**defaults | options, slurm_additional_parameters={"kill_on_invalid_dep": "yes"})
    except (RuntimeError, ValueError, NameError) as error:
        raise UserError(
            f"Cannot use Slurm: {str(error).splitlines()[0]} Check --slurm's settings and this host."
        ) from None

    def submit_below(work: list[Work], parent: submitit.Job[None] | None) -> None:
        for item in work:
            executor.update_parameters(slurm_dependency=f"afterok:{parent.job_id}" if parent else None)
            try:
                job = executor.submit(ClusterJob(item.job))
            except submitit.core.utils.FailedJobError as error:
                raise UserError(f"Slurm refused a job: {str(error).strip()}. Check --slurm's settings.") from None
            log.info("Job %s: %s", job.job_id, item.job.title)
            # The local executor has no dependencies, so there the parent is waited for.
            if cluster != "local" or job.exception() is None:
                submit_below(item.then, job)

    submit_below(work, None)
