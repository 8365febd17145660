"""Grouped, stratified folds that stay as they were when images are added."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

FOLDS = 10
FEWEST_IMAGES = 3  # for a class to be measured


@dataclass(frozen=True)
class Folds:
    labels: Int[np.ndarray, " images"]
    groups: Int[np.ndarray, " images"]
    numbers: Int[np.ndarray, " images"]

    @cached_property
    def counts(self) -> Int[np.ndarray, " classes"]:
        return np.bincount(self.labels)

    @cached_property
    def measurable(self) -> Bool[np.ndarray, " classes"]:
        """Such a class has something left to learn from whichever fold is held out."""
        occupied = np.unique(np.stack([self.labels, self.numbers], 1), axis=0)[:, 0]
        return (self.counts >= FEWEST_IMAGES) & (np.bincount(occupied) > 1)

    @cached_property
    def counted(self) -> Bool[np.ndarray, " images"]:
        return self.measurable[self.labels]


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, digests: np.ndarray, earlier: np.ndarray | None = None
) -> Folds:
    """Each group goes to the fold that most lacks its classes. `earlier` has each image's fold until now, or -1.

    The order is that of the digests, so the names of the files make no difference.
    """
    numbers = np.full(len(labels), -1) if earlier is None else earlier.copy()
    counts, filled = np.bincount(labels), np.zeros((FOLDS, labels.max() + 1))
    sizes = np.zeros(FOLDS)
    for rows in sorted(members(groups), key=lambda rows: (numbers[rows].max() < 0, -len(rows), digests[rows].min())):
        if len(kept := numbers[rows][numbers[rows] >= 0]):
            fold = np.bincount(kept).argmax()
        else:
            fold = np.lexsort((sizes, filled[:, labels[rows]].sum(1)))[0]
        numbers[rows] = fold
        np.add.at(filled[fold], labels[rows], 1 / counts[labels[rows]] ** 2)  # a rare class has the most say
        sizes[fold] += len(rows)
    return Folds(labels, groups, numbers)


def members(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of each group."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def rank_in_class(labels: np.ndarray) -> Int[np.ndarray, " images"]:
    """Each image's place in a fixed shuffle of its class."""
    ranks, random = np.zeros(len(labels), int), np.random.default_rng(0)
    for rows in members(labels):
        ranks[rows] = random.permutation(len(rows))
    return ranks
