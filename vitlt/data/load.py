"""From a source to the splits that a run trains and is judged on."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlt.data import benchmarks, subsets
from vitlt.data.checks import check_trainable, checked, class_problems, warn_of_two_labels, without_leaks
from vitlt.data.cifar import read_cifar
from vitlt.data.custom import read_custom
from vitlt.data.dataset import Columns, Dataset
from vitlt.data.digits import read_digits
from vitlt.data.layouts.columns import NO_GROUP
from vitlt.data.layouts.folders import FOLDER
from vitlt.errors import UserError, itemise
from vitlt.system.paths import cache_folder, data_folder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataSpec:
    source: str
    rho: float | None = None
    equal_size: bool = False
    validation: float = 0.0
    test: float = 0.2
    skip_unreadable: bool = False
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    profile: str = "exp"
    balanced_validation: bool = False


def load_dataset(spec: DataSpec, data_dir: str | Path | None) -> Dataset:
    whole = _read(spec, data_dir)
    check_trainable(whole)
    if spec.rho is None:
        dataset = _with_validation(whole, spec.validation)
    else:
        counts = subsets.long_tailed_counts(whole.counts(), spec.rho, spec.profile)
        dataset = _subset(whole, counts, spec)
        if spec.equal_size:
            equal = _subset(whole, subsets.equal_counts(whole.counts(), counts.sum()), spec)
            dataset = replace(equal, tail_counts=dataset.counts().tolist())
    if unmeasured := [dataset.classes[i] for i in np.flatnonzero(dataset.counts("test") == 0)]:
        log.warning(itemise("These classes have no test image, so they are trained but not measured", unmeasured))
    return dataset


def load_as_recorded(spec: DataSpec, data_dir: str | Path | None, fingerprint: str) -> Dataset:
    """The data of an existing run, if it can be had; otherwise what `load_dataset` gives.

    Format 1 took no patient column for groups and never doubted class folders, and its runs keep those splits.
    """
    readings = [{}, {"group_column": NO_GROUP}, {"group_column": NO_GROUP, "label_column": FOLDER}]
    for columns in readings if spec.source == "custom" else []:
        with suppress(UserError):
            if (dataset := load_dataset(replace(spec, **columns), data_dir)).fingerprint == fingerprint:  # type: ignore[arg-type]
                return dataset
    return load_dataset(spec, data_dir)


def load_as_given(path: str | Path, columns: Columns | None = None, skip_unreadable: bool = False) -> Dataset:
    """A user's images, checked, in the splits that they came in. Nothing is held out."""
    dataset = without_leaks(_surveyed(read_custom(Path(path).expanduser().absolute(), columns), skip_unreadable))
    check_trainable(dataset)
    return dataset


def _read(spec: DataSpec, data_dir: str | Path | None) -> Dataset:
    if spec.source == "digits":
        return read_digits()
    folder = data_folder(data_dir)
    match spec.source:
        case "custom":
            if folder == cache_folder() / "data":
                raise UserError("Say where your images are with --data_dir.")
            columns = Columns(spec.path_column, spec.label_column, spec.group_column)
            return _with_test_split(load_as_given(folder, columns, spec.skip_unreadable), spec.test)
        case "imagenet":
            listed = benchmarks.read_imagenet(folder)
        case "imagenet_lt":
            listed = benchmarks.read_imagenet_lt(folder, with_validation=spec.validation > 0)
        case "places_lt":
            listed = benchmarks.read_places_lt(folder, with_validation=spec.validation > 0)
        case "inat2018":
            listed = benchmarks.read_inat2018(folder)
        case _:
            return read_cifar(spec.source, folder)
    return _surveyed(listed, spec.skip_unreadable)


def _surveyed(listed: Dataset, skip_unreadable: bool) -> Dataset:
    dataset = checked(listed, skip_unreadable, class_problems(listed))
    warn_of_two_labels(dataset)
    return dataset


def _with_test_split(dataset: Dataset, fraction: float) -> Dataset:
    if "test" in dataset.splits:
        return dataset
    if "val" in dataset.splits:  # as in ImageNet, a lone held-out split is the test set
        return replace(dataset, splits={"train": dataset.train, "test": dataset.splits["val"]})
    train, test = subsets.hold_out(dataset.train, len(dataset.classes), fraction, keep=1)
    return dataset.with_splits(train=train, test=test)


def _subset(whole: Dataset, counts: np.ndarray, spec: DataSpec) -> Dataset:
    rows = subsets.subset_rows(whole.train.labels, counts)
    if spec.balanced_validation and "val" not in whole.splits:
        train, val = subsets.hold_out_spare(whole.train, rows, len(whole.classes), spec.validation)
        return whole.with_splits(train=train, val=val)
    return _with_validation(whole.with_splits(train=whole.train.take(rows)), spec.validation)


def _with_validation(dataset: Dataset, fraction: float) -> Dataset:
    if not fraction or "val" in dataset.splits:
        return dataset
    train, val = subsets.hold_out(dataset.train, len(dataset.classes), fraction, keep=2)
    return dataset.with_splits(train=train, val=val)
