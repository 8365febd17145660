"""What is in a folder of labelled images, how it was read, and what is wrong with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vitlt.data import checks, subsets
from vitlt.data.checks import duplicates
from vitlt.data.custom import read_custom
from vitlt.data.dataset import Columns, Dataset
from vitlt.data.survey import survey
from vitlt.errors import UserError


@dataclass(frozen=True)
class Inspection:
    reading: tuple[str, ...]  # sentences that say how the data was read
    classes: tuple[str, ...]
    counts: dict[str, dict[str, int]]  # readable images by split and class, before any are held out
    imbalance_ratio: float | None  # the largest training class over the smallest
    pixel_range: tuple[float, float] | None  # black and white, in files of more than 8 bits
    missing: list[str]
    unreadable: dict[str, str]
    duplicates: dict[str, list[list[str]]]  # sets of identical files, by what is wrong with them
    problems: list[str]  # that would stop training

    @property
    def trainable(self) -> bool:
        return not self.problems


def inspect(
    path: str | Path,
    *,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    skip_unreadable: bool = False,
) -> Inspection:
    """Reads the data as `fit` and `train` would. A layout that cannot be read raises `UserError`."""
    listed = read_custom(Path(path).expanduser(), Columns(path_column, label_column, group_column))
    found = survey(listed)
    dataset = checks.usable(found)
    problems = checks.class_problems(listed) + checks.file_problems(found, skip_unreadable) or _last_problem(dataset)
    counts = counts_of(dataset)
    return Inspection(
        dataset.reading,
        dataset.classes,
        counts,
        imbalance_ratio(counts),
        dataset.pixel_range,
        found.missing,
        found.unreadable,
        duplicates(dataset),
        problems,
    )


def counts_of(dataset: Dataset) -> dict[str, dict[str, int]]:
    return {
        split: {name: int(count) for name, count in zip(dataset.classes, dataset.counts(split), strict=True) if count}
        for split in ("train", "val", "test")
        if split in dataset.splits
    }


def imbalance_ratio(counts: dict[str, dict[str, int]]) -> float | None:
    sizes = counts.get("train", {}).values()
    return max(sizes) / min(sizes) if sizes else None


def _last_problem(dataset: Dataset) -> list[str]:
    try:
        dataset = checks.without_leaks(dataset)
        checks.check_trainable(dataset)
        train, classes = dataset.train, len(dataset.classes)
        assert train.digests is not None
        # Many distinct images without groups can always be split, and trying would take scipy's time and memory.
        if len(dataset.splits) == 1 and (train.groups is not None or len(np.unique(train.digests)) <= classes):
            subsets.hold_out(train, classes, 0.2, keep=1)
    except UserError as error:
        return [str(error)]
    return []
