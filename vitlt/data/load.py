"""From a source to the splits that a run trains and is judged on."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlt.data import subsets
from vitlt.data.cifar import read_cifar
from vitlt.data.custom import read_custom
from vitlt.data.dataset import Columns, Dataset
from vitlt.data.digits import read_digits
from vitlt.data.imagenet import read_imagenet, read_imagenet_lt
from vitlt.data.listing import class_problems
from vitlt.data.survey import survey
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
    dataset = _read(spec, data_dir)
    if "train" not in dataset.splits:
        raise UserError("The data has no training images. Mark some rows, or name a folder, 'train'.")
    if dataset.train.pixels is None:
        dataset = checked(dataset, spec.skip_unreadable, class_problems(dataset))
    if spec.source == "custom":
        dataset = _with_test_split(_without_leaks(dataset), spec.test)
    _check_trainable(dataset)
    if spec.rho is not None:
        counts = subsets.long_tailed_counts(dataset.counts(), spec.rho)
        if spec.equal_size:
            tail = _with_validation(_subset(dataset, counts), spec.validation)
            dataset = replace(dataset, tail_counts=tail.counts().tolist())
            counts = subsets.equal_counts(dataset.counts(), counts.sum())
        dataset = _subset(dataset, counts)
    dataset = _with_validation(dataset, spec.validation)
    if unmeasured := [dataset.classes[i] for i in np.flatnonzero(dataset.counts("test") == 0)]:
        log.warning(itemise("These classes have no test image, so they are trained but not measured", unmeasured))
    return dataset


def load_as_given(path: str | Path, columns: Columns | None = None, skip_unreadable: bool = False) -> Dataset:
    """A user's images, checked, in the splits that they came in. Nothing is held out."""
    dataset = read_custom(Path(path).expanduser().absolute(), columns)
    if "train" not in dataset.splits:
        raise UserError("The data has no training images. Mark some rows, or name a folder, 'train'.")
    dataset = _without_leaks(checked(dataset, skip_unreadable, class_problems(dataset)))
    _check_trainable(dataset)
    return dataset


def _read(spec: DataSpec, data_dir: str | Path | None) -> Dataset:
    if spec.source == "digits":
        return read_digits()
    folder = data_folder(data_dir)
    if spec.source == "custom":
        if folder == cache_folder() / "data":
            raise UserError("Say where your images are with --data_dir.")
        return read_custom(folder)
    if spec.source == "imagenet":
        return read_imagenet(folder)
    if spec.source == "imagenet_lt":
        return read_imagenet_lt(folder, with_validation=spec.validation > 0)
    return read_cifar(spec.source, folder)


def checked(dataset: Dataset, skip_unreadable: bool, problems: list[str]) -> Dataset:
    """The surveyed data set. Everything that is wrong with it, `problems` included, is reported at once."""
    found = survey(dataset)
    if found.missing:
        problems = [*problems, itemise(f"These files are listed but not in {dataset.root}", found.missing)]
    if found.unreadable:
        faults = [f"{name}: {why}" for name, why in found.unreadable.items()]
        if skip_unreadable:
            log.warning(itemise("Leaving out these unreadable images", faults))
        else:
            cure = "These images are unreadable; repair them, or leave them out with --skip_unreadable"
            problems = [*problems, itemise(cure, faults, most=None)]
    if problems:
        raise UserError("\n".join(problems))
    return replace(found.dataset, skipped=found.unreadable)


def _without_leaks(dataset: Dataset) -> Dataset:
    """Given splits may share files or groups. The copy in the later split stays, so nothing measured was trained on."""
    skipped = dict(dataset.skipped)
    for earlier, later in (("train", "val"), ("train", "test"), ("val", "test")):
        if earlier in dataset.splits and later in dataset.splits:
            ours, theirs = dataset.splits[earlier], dataset.splits[later]
            assert ours.names is not None and ours.digests is not None and theirs.digests is not None
            leaks = np.isin(ours.digests, theirs.digests)
            if ours.groups is not None and theirs.groups is not None:
                held = set(theirs.groups) - {""}
                leaks |= np.array([group in held for group in ours.groups], bool)
            if leaks.any():
                reason = f"the same file or group is in {later}"
                log.warning(itemise(f"Leaving these out of {earlier}, since {reason}", ours.names[leaks].tolist(), 5))
                skipped |= dict.fromkeys(ours.names[leaks], reason)
                dataset = dataset.with_splits(**{earlier: ours.take(~leaks)})
    splits = {name: split for name, split in dataset.splits.items() if len(split) or name == "train"}
    return replace(dataset, splits=splits, skipped=skipped)


def _with_test_split(dataset: Dataset, fraction: float) -> Dataset:
    if "test" in dataset.splits:
        return dataset
    if "val" in dataset.splits:  # as in ImageNet, a lone held-out split is the test set
        return replace(dataset, splits={"train": dataset.train, "test": dataset.splits["val"]})
    _check_trainable(dataset)
    train, test = subsets.hold_out(dataset.train, len(dataset.classes), fraction, keep=1)
    return dataset.with_splits(train=train, test=test)


def _subset(dataset: Dataset, counts: np.ndarray) -> Dataset:
    return dataset.with_splits(train=dataset.train.take(subsets.subset_rows(dataset.train.labels, counts)))


def _with_validation(dataset: Dataset, fraction: float) -> Dataset:
    if not fraction or "val" in dataset.splits:
        return dataset
    train, val = subsets.hold_out(dataset.train, len(dataset.classes), fraction, keep=2)
    return dataset.with_splits(train=train, val=val)


def _check_trainable(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        raise UserError(
            f"The data has one class, {dataset.classes[0]!r}. Give the folder that holds the class folders."
        )
    if empty := [dataset.classes[i] for i in np.flatnonzero(dataset.counts() == 0)]:
        raise UserError(itemise("These classes have no usable training image; add some, or remove the class", empty))
