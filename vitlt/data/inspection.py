"""What is in a folder of labelled images, and what is wrong with it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vitlt.data.custom import read_custom
from vitlt.data.dataset import Dataset
from vitlt.data.listing import class_problems
from vitlt.data.survey import survey

ACROSS_SPLITS, TWO_LABELS, REPEATED = (
    "in more than one split",
    "under more than one label",
    "within one class and split",
)


@dataclass(frozen=True)
class Inspection:
    dataset: Dataset  # the readable images
    missing: list[str]
    unreadable: dict[str, str]
    class_problems: list[str]
    duplicates: dict[str, list[list[str]]]  # sets of identical files, by what is wrong with them


def inspect(path: Path) -> Inspection:
    listed = read_custom(path)
    found = survey(listed)
    return Inspection(found.dataset, found.missing, found.unreadable, class_problems(listed), duplicates(found.dataset))


def duplicates(dataset: Dataset) -> dict[str, list[list[str]]]:
    splits = list(dataset.splits.values())
    digests, labels, names = (
        np.concatenate([getattr(s, name) for s in splits]) for name in ("digests", "labels", "names")
    )
    sides = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
    order = np.argsort(digests, kind="stable")
    _, firsts, sizes = np.unique(digests[order], return_index=True, return_counts=True)
    found: dict[str, list[list[str]]] = {ACROSS_SPLITS: [], TWO_LABELS: [], REPEATED: []}
    for first, size in zip(firsts[sizes > 1], sizes[sizes > 1], strict=True):
        rows = order[first : first + size]
        kinds = [kind for kind, values in ((ACROSS_SPLITS, sides), (TWO_LABELS, labels)) if np.ptp(values[rows])]
        for kind in kinds or [REPEATED]:
            found[kind].append(names[rows].tolist())
    return {kind: sorted(sets) for kind, sets in found.items() if sets}
