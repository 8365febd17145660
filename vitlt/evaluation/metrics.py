"""Scores from predictions: overall, by class, and by how many training images a class has.

scipy is imported where it is used, since `vitlt predict` imports this module and should start quickly.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vitlt.decisions.calibration import softmax

GROUPS = ("many", "medium", "few")
MANY_ABOVE, FEW_BELOW = 100, 20
CALIBRATION_BINS = 15
_RANK_CUTS = {"cifar10": (3, 7), "cifar100": (36, 71)}


@dataclass(frozen=True)
class Predictions:
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    logits: np.ndarray | None = None  # format 1 did not keep them

    @classmethod
    def from_logits(cls, logits: np.ndarray, labels: np.ndarray) -> "Predictions":
        return cls(labels, logits.argmax(1).astype(np.int32), softmax(logits).max(1), logits)

    def confusion(self, order: np.ndarray, pooled: int = 1) -> np.ndarray:
        """Shares of each true class, a row, with the classes in `order` and each `pooled` neighbours as one."""
        place, side = np.argsort(order) // pooled, -(-len(order) // pooled)
        counts = np.bincount(place[self.labels] * side + place[self.predicted], minlength=side**2).reshape(side, side)
        return counts / np.maximum(counts.sum(1, keepdims=True), 1)

    def negative_log_likelihood(self) -> float | None:
        if self.logits is None:
            return None
        from scipy.special import log_softmax

        return float(-log_softmax(self.logits, axis=1)[np.arange(len(self.labels)), self.labels].mean(dtype=float))

    def calibration(self, bins: int = CALIBRATION_BINS) -> tuple[np.ndarray, np.ndarray, float]:
        """Mean confidence and accuracy in each occupied bin, and the expected calibration error."""
        which = np.minimum((self.confidence * bins).astype(int), bins - 1)
        sizes = np.bincount(which, minlength=bins)
        confidence, right = (np.bincount(which, x, bins) for x in (self.confidence, self.predicted == self.labels))
        used = sizes > 0
        return (
            confidence[used] / sizes[used],
            right[used] / sizes[used],
            float(abs(confidence - right).sum() / len(which)),
        )


def shot_groups(counts: np.ndarray, source: str) -> tuple[np.ndarray, str]:
    """Each class's index into GROUPS, and the rule used. Where sizes would leave an end empty, ranks decide."""
    if source not in _RANK_CUTS and counts.max() > MANY_ABOVE and counts.min() < FEW_BELOW:
        rule = f"many-shot is over {MANY_ABOVE} training images, few-shot under {FEW_BELOW}"
        return (counts <= MANY_ABOVE).astype(int) + (counts < FEW_BELOW), rule
    cuts = _RANK_CUTS.get(source, (max(1, round(0.3 * len(counts))), round(0.7 * len(counts))))
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.searchsorted(cuts, ranks, side="right"), f"by rank in size, cut after {cuts[0]} and {cuts[1]} classes"


def score(
    predictions: Predictions, train_counts: np.ndarray, source: str, tail_counts: list[int] | None = None
) -> dict[str, Any]:
    """Fractions. A class with no image here has None, and counts in no mean.

    A balanced control has no head or tail of its own, so it takes the groups of its long tail, by `tail_counts`.
    """
    classes, right = len(train_counts), predictions.predicted == predictions.labels
    sizes = np.bincount(predictions.labels, minlength=classes)
    recall = np.bincount(predictions.labels, right, classes) / np.maximum(sizes, 1)
    groups, rule = shot_groups(np.asarray(tail_counts or train_counts), source)

    def mean(chosen: np.ndarray) -> float | None:
        return float(recall[chosen].mean()) if chosen.any() else None

    return {
        "top1": float(right.mean()),
        "balanced_top1": mean(sizes > 0),
        **{name: mean((groups == i) & (sizes > 0)) for i, name in enumerate(GROUPS)},
        "group_sizes": np.bincount(groups, minlength=len(GROUPS)).tolist(),
        "group_rule": f"{rule}, in the long-tailed set" if tail_counts else rule,
        "worst_class": float(recall[sizes > 0].min()),
        "nll": predictions.negative_log_likelihood(),
        "ece": predictions.calibration()[2],
        "calibration_error": predictions.calibration(bins=10)[2],  # as in format 1, for the programs that read it
        "per_class": [float(value) if size else None for value, size in zip(recall, sizes, strict=True)],
        "test_counts": sizes.tolist(),
    }


def shifted_accuracy(recalls: np.ndarray, train_counts: np.ndarray, ratio: float) -> float:
    """Accuracy if the test classes' sizes fell geometrically by `ratio`, from the largest in training to the smallest.

    A ratio below 1 reverses the tail. Weighting the recalls uses every test image, where papers draw a subset.
    """
    ranks = np.argsort(np.argsort(-train_counts, kind="stable"))
    measured = ~np.isnan(recalls)
    return float(np.average(recalls[measured], weights=ratio ** (-ranks[measured] / (len(ranks) - 1))))


@cache  # thousands of classes have few distinct counts
def wilson_interval(share: float, size: int) -> tuple[float, float]:
    """A 95% interval for a proportion, which stays honest for a handful of images."""
    from scipy.stats import binomtest

    low, high = binomtest(round(share * size), size).proportion_ci(method="wilson")
    return float(low), float(high)
