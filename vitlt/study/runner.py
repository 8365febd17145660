"""Runs a study: checks its data, plans what is left to train, and hands the jobs to an executor."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config.fields import spec_from
from vitlt.data.load import DataSpec
from vitlt.errors import UserError, itemise
from vitlt.runs.folder import locked
from vitlt.runs.naming import describe
from vitlt.study.jobs import Job, cached_dataset
from vitlt.study.load import Study
from vitlt.study.manifest import StudyDir
from vitlt.study.tree import Branch, plan_tree

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Work:
    job: Job
    then: list["Work"]


Executor = Callable[[list[Work]], None]


def run_study(study: Study, folder: StudyDir, data_dir: Path, execute: Executor) -> dict[str, str]:
    """Returns why each failed run failed. Failures from an earlier attempt are tried again."""
    cached_dataset.cache_clear()
    with locked(folder.path):
        tried: set[str] = set()
        study.decide(folder)
        while True:
            folder.add_tables(study.tables)
            new = {name: config for name, config in study.configs.items() if name not in tried}
            tried |= set(new)
            execute(_work(study, _trainable(new, folder, data_dir), folder, data_dir))
            if not study.decide(folder):
                break
    return {name: cause for name in study.configs if (cause := folder.failure(name)) and not folder.run(name).finished}


def _trainable(configs: dict[str, ConfigDict], folder: StudyDir, data_dir: Path) -> dict[str, ConfigDict]:
    """The unfinished runs whose data can be read. Reading it here makes a missing data set show at once."""
    by_data = defaultdict(list)
    for name, config in configs.items():
        by_data[spec_from(DataSpec, config.data)].append(name)
        folder.set_failure(name, None)
    left: dict[str, ConfigDict] = {}
    for spec, names in by_data.items():
        unfinished = [name for name in names if not folder.run(name).finished]
        try:
            fingerprint = cached_dataset(spec, data_dir).fingerprint
        except UserError as error:
            for name in unfinished:
                folder.set_failure(name, str(error))
            if unfinished:
                log.error("%d runs cannot start: %s", len(unfinished), error)
            continue
        started = (name for name in names if folder.run(name).started)
        if stale := [name for name in started if folder.run(name).record().data.fingerprint != fingerprint]:
            raise UserError(itemise("The data has changed since these runs began. Use another --workdir", stale, 5))
        left |= {name: configs[name] for name in unfinished}
    return left


def _work(study: Study, configs: dict[str, ConfigDict], folder: StudyDir, data_dir: Path) -> list[Work]:
    roots = plan_tree(configs)
    branches = [branch for root in roots for branch in root.walk()]
    numbers = {branch: number for number, branch in enumerate(branches, 1)}

    def work(branches: tuple[Branch, ...], forks: tuple[float, ...]) -> Iterator[Work]:
        for branch in branches:
            config = configs[branch.runs[0]]
            own = forks if branch.until is None else (*forks, branch.until)
            what = describe(config) if branch.until is None else f"trunk of {len(branch.runs)} runs, seed {config.seed}"
            title = f"[{numbers[branch]}/{len(numbers)}] {what}"
            job = Job(
                folder.path.absolute(),
                tuple(study.files),
                data_dir,
                branch.runs,
                config.to_dict(),
                branch.until,
                own,
                title,
            )
            yield Work(job, list(work(branch.children, own)))

    return list(work(tuple(roots), ()))
