"""An image is unfamiliar if no training image is near it, by the cosine between embeddings (Sun et al., 2022)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vitlt.decisions.calibration import balanced_weights

MOST_KNOWN = 4096
_QUANTILE = 0.98
_MARGIN = 0.4  # photographs of another day lie further out than held-out ones do
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Unfamiliar:
    columns: np.ndarray  # of the features, which make the embedding
    known: np.ndarray  # embeddings of training images, of length 1
    threshold: float

    def distances(self, features: Any) -> Any:
        return 1 - (_unit(features[:, self.columns]) @ self.known.T).max(1)


def _unit(rows: Any) -> Any:
    return rows / rows.__array_namespace__().sqrt((rows * rows).sum(1, keepdims=True) + 1e-12)


def even_sample(labels: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows, taken from each class in turn, so that rare classes keep all of theirs."""
    shuffled = np.random.RandomState(0).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    turn = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(by_class[np.argsort(turn, kind="stable")[:most]])


def set_unfamiliar(
    features: np.ndarray,
    labels: np.ndarray,
    units: np.ndarray | None = None,
    columns: np.ndarray | None = None,
    validation: tuple[np.ndarray, np.ndarray] | None = None,
) -> Unfamiliar:
    """From training images. The threshold is set on the features and labels of `validation` images.

    A backbone that never saw the training images needs none: each is measured against those outside its own unit.
    """
    columns = np.arange(features.shape[1]) if columns is None else columns
    rows = even_sample(labels, MOST_KNOWN)
    known = _unit(features[np.ix_(rows, columns)].astype(np.float32))
    if validation:
        labels, queries = validation[1], _unit(validation[0][:, columns])
    else:
        labels, queries, units = labels[rows], known, rows if units is None else units[rows]
    nearest = []
    for start in range(0, len(queries), _ROWS_AT_ONCE):
        cosines = queries[start : start + _ROWS_AT_ONCE] @ known.T
        if units is not None and not validation:
            cosines[units[start : start + _ROWS_AT_ONCE, None] == units] = 0
        nearest.append(cosines.max(1))
    distances = np.clip(1 - np.concatenate(nearest), 1e-4, 1)
    far = float(np.quantile(distances, _QUANTILE, weights=balanced_weights(labels), method="inverted_cdf"))
    return Unfamiliar(columns, known, far + _MARGIN * far * (1 - far))
