"""From images to folds in which no object or scene is on both sides."""

from dataclasses import dataclass

import numpy as np

from vitlt.data.dataset import Dataset
from vitlt.data.keypoints import split_keypoints
from vitlt.evaluation.repeats import connect, equal_pairs, given_pairs, repeat_pairs
from vitlt.fitting.folds import Folds, assign_folds
from vitlt.fitting.history import Known
from vitlt.fitting.scenes import scene_pairs, shot_in_bursts

_MOSTLY = 0.9


@dataclass(frozen=True)
class Grouping:
    folds: Folds
    known: Known
    all_alike: bool  # each class is one group, so the folds had to part them


def group_and_fold(dataset: Dataset, embeddings: np.ndarray, earlier: Known | None) -> Grouping:
    train = dataset.train
    assert train.digests is not None
    labels, names = train.labels, np.array(dataset.classes)[train.labels]
    settled, kept_folds = np.full(len(train), -1), None
    if earlier:
        rows, same_file = earlier.rows_of(train.digests, names), earlier.rows_of(train.digests)
        kept_folds = np.where(same_file >= 0, earlier.folds[same_file], -1)
        if (rows >= 0).mean() >= _MOSTLY:
            settled = np.where(rows >= 0, earlier.found_groups[rows], -1)
    found = _find_groups(dataset, embeddings, settled)
    given = given_pairs(train)
    folds = assign_folds(labels, connect(len(train), given, equal_pairs(found)), train.digests, kept_folds)
    if folds.measurable.sum() < 2:  # the earlier folds may be to blame
        folds = assign_folds(labels, folds.groups, train.digests)
    if all_alike := bool(folds.measurable.sum() < 2):
        folds = assign_folds(labels, connect(len(train), given), train.digests)
    return Grouping(folds, Known(train.digests, names, found, folds.numbers), all_alike)


def _find_groups(dataset: Dataset, embeddings: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Images with a `settled` group keep it, unless a new image proves to be a repeat of two groups."""
    labels, new = dataset.train.labels, settled < 0
    confirmed = repeat_pairs(split_keypoints(dataset, dataset.train), embeddings, labels, new)
    repeats = connect(len(labels), confirmed, equal_pairs(settled, ~new))
    if not shot_in_bursts(repeats):
        return repeats
    return connect(len(labels), equal_pairs(repeats), scene_pairs(embeddings, labels, repeats, ~new))
