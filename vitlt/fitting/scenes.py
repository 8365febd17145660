"""Scenes: images of one place or sitting, which are alike by degree even where no keypoints match."""

import numpy as np
from jaxtyping import Float
from scipy.cluster.hierarchy import DisjointSet

from vitlt.evaluation.repeats import Pairs, find_neighbours, kin_pairs

_REPEATED_SHARE = 0.5
_QUANTILE = 0.75


def shot_in_bursts(repeats: np.ndarray) -> bool:
    """Only where most images have a confirmed repeat is mere likeness taken as a sign of one scene.

    Elsewhere it is what a class is made of, and holding it out would understate the accuracy.
    """
    return bool((np.bincount(repeats)[repeats] > 1).mean() > _REPEATED_SHARE)


def scene_pairs(
    embeddings: Float[np.ndarray, "images width"], labels: np.ndarray, repeats: np.ndarray, settled: np.ndarray
) -> Pairs:
    """Joins neighbouring groups of `repeats`, the likest first, by average linkage.

    Two are one scene if they are more alike than three images in four are to their nearest image of another class. A
    scene takes at most half of its class, so that the class can still be measured.
    Two that both hold `settled` images stay apart.
    """

    def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.array([embeddings[i] @ embeddings[j] for i, j in zip(first, second, strict=True)])

    everyone = np.arange(len(labels))
    neighbours = find_neighbours(embeddings, labels, everyone, repeats)
    threshold = np.quantile(likeness(everyone, neighbours.strangers[:, 0]), _QUANTILE)
    sizes, counts = np.bincount(repeats), np.bincount(labels)
    np.add.at(sums := np.zeros((len(sizes), embeddings.shape[1]), np.float32), repeats, embeddings)
    fixed = np.bincount(repeats, settled) > 0
    scenes, pairs, joined = DisjointSet(range(len(sizes))), kin_pairs(neighbours), []
    for pair in pairs[np.argsort(-likeness(*pairs.T), kind="stable")]:
        a, b = (scenes[group] for group in repeats[pair])
        allowed = a != b and not (fixed[a] and fixed[b]) and 2 * (sizes[a] + sizes[b]) <= counts[labels[pair[0]]]
        if allowed and sums[a] @ sums[b] > threshold * sizes[a] * sizes[b]:
            scenes.merge(a, b)
            sums[scenes[a]], sizes[scenes[a]], fixed[scenes[a]] = (
                sums[a] + sums[b],
                sizes[a] + sizes[b],
                fixed[a] | fixed[b],
            )
            joined.append(pair)
    return np.array(joined, int).reshape(-1, 2)
