"""Runs a study: checks its data, plans what is left to train, and hands the jobs to an executor."""

import logging
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from vitlt.config.fields import spec_from
from vitlt.data.load import DataSpec
from vitlt.errors import UserError, itemise
from vitlt.methods.weights import warn_of_equal_weights
from vitlt.runs.folder import locked
from vitlt.runs.naming import describe
from vitlt.study.jobs import Data, Job, cached_dataset
from vitlt.study.planned import Study
from vitlt.study.tree import Branch, plan_tree

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Work:
    job: Job
    epochs: float
    then: list["Work"]

    @property
    def all_epochs(self) -> float:
        return self.epochs + sum(item.all_epochs for item in self.then)


Executor = Callable[[list[Work]], None]
Trainable = dict[str, tuple[Data, str]]  # by run: its data, and that data's fingerprint


def run_study(study: Study, data_dir: Path, execute: Executor) -> dict[str, str]:
    """Returns why each failed run failed. Failures from an earlier attempt are tried again."""
    folder = study.folder
    cached_dataset.cache_clear()
    with locked(folder.path):
        tried: set[str] = set()
        study.decide()
        while True:
            new = {name: config for name, config in study.configs.items() if name not in tried}
            tried |= set(new)
            trainable, unreadable = _check_data(study, new, data_dir)
            folder.add_tables(study.tables)
            for name in new:
                folder.set_failure(name, unreadable.get(name))
            execute(_work(study, trainable))
            if not study.decide():
                break
    return {name: cause for name in study.configs if (cause := folder.failure(name)) and not folder.run(name).finished}


def _check_data(study: Study, configs: dict[str, ConfigDict], data_dir: Path) -> tuple[Trainable, dict[str, str]]:
    """The runs left to train, and why others' data cannot be read. What has been trained must be of today's data."""
    folder, by_data = study.folder, defaultdict(list)
    for name, config in configs.items():
        by_data[spec_from(DataSpec, config.data)].append(name)
    earlier = {spec_from(DataSpec, old.config.data): old.data.fingerprint for old in study.format_1.records.values()}
    trainable: Trainable = {}
    unreadable: dict[str, str] = {}
    for spec, names in by_data.items():
        begun = [run for run in map(folder.run, names) if run.started or run.finished]
        try:
            dataset = cached_dataset(data := Data(spec, data_dir, earlier.get(spec)))
        except (UserError, OSError) as error:
            if begun:
                raise UserError(
                    f"{error}\nWithout their data, this study's earlier runs cannot be checked. Give the --data_dir "
                    f"that they had, or see them as they are with `vitlt report {shlex.quote(str(folder.path))}`."
                ) from None
            log.error("%d runs cannot start: %s", len(names), error)
            unreadable |= dict.fromkeys(names, str(error))
            continue
        if stale := [run.path.name for run in begun if run.record().data.fingerprint != dataset.fingerprint]:
            raise UserError(itemise("The data has changed since these runs began. Use another --workdir", stale, 5))
        for name in names:  # here, since nobody reads the log of a Slurm job that went well
            warn_of_equal_weights(configs[name], dataset.counts())
        trainable |= {name: (data, dataset.fingerprint) for name in names if not folder.run(name).finished}
    return trainable, unreadable


def _work(study: Study, trainable: Trainable) -> list[Work]:
    configs = {name: study.configs[name] for name in trainable}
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
                study.folder.path.absolute(),
                tuple(study.files),
                *trainable[branch.runs[0]],
                branch.runs,
                config.to_dict(),
                branch.until,
                own,
                title,
            )
            yield Work(job, branch.epochs, list(work(branch.children, own)))

    return list(work(tuple(roots), ()))
