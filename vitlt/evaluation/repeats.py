"""Groups of repeated shots. Features propose the pairs, and matching keypoints confirm them."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vitlt.data.dataset import Dataset, Split
from vitlt.data.keypoints import matching_points, split_keypoints

Pairs = Int[np.ndarray, "pairs 2"]
Embeddings = Float[np.ndarray, "images width"]
_KIN, _STRANGERS = 6, 3
_FEWEST_POINTS = 10
_MARGIN = 2.0
_MOST_PAIRS = 20_000
_BLOCK = 256  # rows of similarities held at once


@dataclass(frozen=True)
class Neighbours:
    """Each image's likest images, the likest first. Where there are too few, -1 fills the row."""

    kin: Int[np.ndarray, "images kin"]  # of its own class
    strangers: Int[np.ndarray, "images strangers"]  # of the others


def directions(features: Float[np.ndarray, "images width"]) -> Embeddings:
    """Centred and of unit length, so that a product of two is their cosine similarity."""
    centred = features - features.mean(0, dtype=np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12)


def find_neighbours(embeddings: Embeddings, labels: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> Neighbours:
    """For `rows` alone. An image of the same group is no neighbour."""
    found = Neighbours(np.full((len(labels), _KIN), -1), np.full((len(labels), _STRANGERS), -1))
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        likeness, same = embeddings[block] @ embeddings.T, labels[block, None] == labels
        likeness[groups[block, None] == groups] = -np.inf
        found.kin[block] = _likest(np.where(same, likeness, -np.inf), _KIN)
        found.strangers[block] = _likest(np.where(same, -np.inf, likeness), _STRANGERS)
    return found


def _likest(likeness: np.ndarray, count: int) -> np.ndarray:
    rows, found = np.arange(len(likeness)), []
    for _ in range(count):
        best = likeness.argmax(1)
        found.append(np.where(likeness[rows, best] > -np.inf, best, -1))
        likeness[rows, best] = -np.inf
    return np.stack(found, 1)


def repeat_pairs(
    keypoints: np.ndarray, embeddings: Embeddings, labels: np.ndarray, among: np.ndarray | None = None
) -> Pairs:
    """Kin that share far more points than either shares with other classes, which a jig or a backdrop cannot explain.

    With the mask `among`, only the kin of those images are tried. Each pair has its lower row first.
    """
    everyone = np.arange(len(labels))
    rows = everyone if among is None else everyone[among]

    @cache
    def shared(*pair: int) -> int:
        return matching_points(*keypoints[list(pair)])

    @cache
    def by_chance(row: int) -> float:  # a median, since one stranger may be a repeat under a wrong label
        others = nearest.strangers[row] if among is None or among[row] else []
        return float(np.median([shared(*sorted((row, other))) for other in others if other >= 0] or 0))

    def confirmed(neighbours: Neighbours) -> Pairs:
        pairs = [pair for pair in kin_pairs(neighbours).tolist() if shared(*pair) >= _FEWEST_POINTS]
        return np.array([p for p in pairs if shared(*p) >= _MARGIN * max(map(by_chance, p))], int).reshape(-1, 2)

    pairs = confirmed(nearest := find_neighbours(embeddings, labels, rows, everyone))
    if len(pairs) <= len(rows) / 2:
        return pairs
    # Repeats are common, and those found so far show what a change of light or angle does to the features.
    groups = connect(len(labels), pairs)
    return np.concatenate([pairs, confirmed(find_neighbours(_steadied(embeddings, pairs), labels, rows, groups))])


def _steadied(embeddings: Embeddings, pairs: Pairs) -> Embeddings:
    """Whitened by the differences between repeats, so that what changes from shot to shot counts for little."""
    first, second = pairs[:_MOST_PAIRS].T
    changes = embeddings[first] - embeddings[second]
    variances, axes = np.linalg.eigh(changes.T @ changes)
    return directions(embeddings @ (axes / np.sqrt(abs(variances) + variances.mean() + 1e-12)))


def kin_pairs(neighbours: Neighbours) -> Pairs:
    rows, places = np.nonzero(neighbours.kin >= 0)
    return np.unique(np.sort(np.stack([rows, neighbours.kin[rows, places]], 1)), axis=0)


def equal_pairs(values: np.ndarray, among: np.ndarray | None = None) -> Pairs:
    """Pairs that link the images with equal values."""
    rows = np.arange(len(values)) if among is None else np.flatnonzero(among)
    _, first, which = np.unique(values[rows], return_index=True, return_inverse=True)
    return np.stack([rows, rows[first[which]]], 1)


def given_pairs(split: Split) -> Pairs:
    """Identical files, and images that the label file puts in one group."""
    known = [] if split.digests is None else [equal_pairs(split.digests)]
    named = [] if split.groups is None else [equal_pairs(split.groups, split.groups != "")]
    return np.concatenate([np.zeros((0, 2), int), *known, *named])


def connect(images: int, *pairs: Pairs) -> Int[np.ndarray, " images"]:
    """A number for each image, shared by all those that a chain of pairs links."""
    first, second = np.concatenate(pairs).T
    return connected_components(coo_array((np.ones(len(first)), (first, second)), (images, images)), directed=False)[1]


def split_groups(dataset: Dataset, split: Split, features: Float[np.ndarray, "images width"]) -> np.ndarray:
    """Its groups, both given and found. A benchmark that is held as pixels has none."""
    if split.digests is None:
        return np.arange(len(split))
    found = repeat_pairs(split_keypoints(dataset, split), directions(features), split.labels)
    return connect(len(split), given_pairs(split), found)
