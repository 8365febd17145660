"""How accuracy depends on the number of training images, and on the distance to the nearest one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vitlt.decisions.calibration import balanced_weights
from vitlt.fitting.folds import Folds, members, rank_in_class
from vitlt.fitting.ridge import Scores

_SHARES = (0.25, 0.5)
_BINS, _MOST_IMAGES, _BLOCK = 8, 4096, 256


def learning_curve(logits_from: Callable[[np.ndarray], Scores], full: Scores, folds: Folds) -> dict[str, Any]:
    """Each class's held-out recall when only a share of every class's groups is learnt from. `full` had them all."""
    group_labels = folds.labels[[rows[0] for rows in members(folds.groups)]]
    place = (rank_in_class(group_labels) / np.bincount(group_labels)[group_labels])[folds.groups]

    def recall(logits: Scores) -> list[float | None]:
        shares = np.bincount(folds.labels, logits.argmax(1) == folds.labels) / folds.counts
        return [float(share) if known else None for share, known in zip(shares, folds.measurable, strict=True)]

    return {"shares": [*_SHARES, 1], "recall": [*(recall(logits_from(place < s)) for s in _SHARES), recall(full)]}


def accuracy_by_distance(
    embeddings: np.ndarray, folds: Folds, ways: Sequence[tuple[np.ndarray, Scores]]
) -> dict[str, Any]:
    """Pools several ways of holding images out, each given as fold numbers and logits, to cover near and far."""
    rows = np.flatnonzero(folds.counted)
    rows = rows[:: -(-len(rows) // _MOST_IMAGES)]
    distances = np.concatenate([_to_nearest(embeddings, numbers, rows) for numbers, _ in ways])
    right = np.concatenate([logits[rows].argmax(1) == folds.labels[rows] for _, logits in ways])
    weights = np.tile(balanced_weights(folds.labels[rows]), len(ways))
    bins = np.array_split(np.argsort(distances), np.clip(len(rows) // 20, 1, _BINS))
    return {
        "distance": [float(np.median(distances[part])) for part in bins],
        "accuracy": [float(np.average(right[part], weights=weights[part])) for part in bins],
    }


def _to_nearest(embeddings: np.ndarray, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
    blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
    likest = [np.where(numbers[b, None] == numbers, -1, embeddings[b] @ embeddings.T).max(1) for b in blocks]
    return 1 - np.concatenate(likest)
