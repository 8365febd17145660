"""An account of a model on labelled images, whose intervals count groups of repeated shots, not images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from vitlt.decisions.calibration import balanced_weights
from vitlt.evaluation.metrics import Predictions

_Z = 1.959964  # for 95%


def account(
    probabilities: Float[np.ndarray, "images classes"],
    predicted: Int[np.ndarray, " images"],
    labels: Int[np.ndarray, " images"],
    classes: Sequence[str],
    groups: Int[np.ndarray, " images"] | None = None,
) -> dict[str, Any]:
    """Fractions, ready for JSON. A class with no image here has None, and counts in no mean."""
    groups = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    right = predicted == labels
    recall = [_share(right[labels == i], groups[labels == i]) for i in range(len(classes))]
    precision = [_share(right[predicted == i], groups[predicted == i]) for i in range(len(classes))]
    measured = np.array([share for share in recall if share])
    top1 = _share(right, groups)
    assert top1 is not None
    cells, counts = np.unique(np.stack([labels, predicted], 1), axis=0, return_counts=True)
    confidence, accuracy, error = Predictions(labels, probabilities.argmax(1), probabilities.max(1)).calibration()
    return {
        "balanced_top1": float(measured[:, 0].mean()),
        "balanced_top1_interval": _mean_interval(measured, _spread_across_classes(right, labels, groups)),
        "top1": top1[0],
        "top1_interval": list(top1[1:]),
        "images": len(labels),
        "groups": int(groups.max() + 1),
        "classes": list(classes),
        "test_counts": np.bincount(labels, minlength=len(classes)).tolist(),
        "group_counts": [len(np.unique(groups[labels == i])) for i in range(len(classes))],
        "per_class": [share and share[0] for share in recall],
        "per_class_interval": [share and list(share[1:]) for share in recall],
        "precision": [share and share[0] for share in precision],
        "precision_interval": [share and list(share[1:]) for share in precision],
        "confusion": np.column_stack([cells, counts]).tolist(),  # label, prediction and count, where there are any
        "ece": error,
        "reliability": {"confidence": confidence.tolist(), "accuracy": accuracy.tolist()},
    }


def balanced_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    return float(balanced_weights(labels) @ (predicted == labels))


def _share(right: np.ndarray, groups: np.ndarray) -> tuple[float, float, float] | None:
    """A proportion and its Wilson interval, at Kish's effective size: a group's images may all fail together."""
    if not len(right):
        return None
    share, size = right.mean(), len(right) ** 2 / (np.unique(groups, return_counts=True)[1] ** 2).sum()
    centre, spread = share + _Z**2 / (2 * size), _Z * np.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    low, high = np.clip(np.array([centre - spread, centre + spread]) / (1 + _Z**2 / size), 0, 1)
    return float(share), float(min(low, share)), float(max(high, share))


def _mean_interval(shares: Float[np.ndarray, "classes 3"], widening: float) -> list[float]:
    """The classes' intervals, combined as independent errors (Zou and Donner, 2008)."""
    share, low, high = shares.T
    below, above = (widening * np.linalg.norm(end - share) / len(share) for end in (low, high))
    return [float(max(0, share.mean() - below)), float(min(1, share.mean() + above))]


def _spread_across_classes(right: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """How much wider the error is because a group, such as a patient, has images in several classes."""
    recall = np.bincount(labels, right) / np.maximum(np.bincount(labels), 1)
    errors = balanced_weights(labels) * (right - recall[labels])
    cells = np.unique(np.stack([groups, labels], 1), axis=0, return_inverse=True)[1]
    together, apart = (float(np.linalg.norm(np.bincount(units, errors))) for units in (groups, cells))
    return max(1.0, together / apart) if apart else 1.0
