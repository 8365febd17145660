"""Probabilities for classes that are equally common, and how common they are among unlabelled images."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_ROUNDS, _SETTLED = 1000, 1e-6


@dataclass(frozen=True)
class Calibration:
    """`softmax(logits / temperature + bias)` is right when all classes are equally common."""

    temperature: float
    bias: np.ndarray


def log_sum_exp(logits: Any) -> Any:
    xp, largest = logits.__array_namespace__(), logits.max(-1, keepdims=True)
    return largest + xp.log(xp.exp(logits - largest).sum(-1, keepdims=True))


def softmax(logits: Any) -> Any:
    odds = logits.__array_namespace__().exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """For each image. They add up to 1, and to the same in each class."""
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.sum()


def calibrate(scores: np.ndarray, labels: np.ndarray, usual_bias: np.ndarray | None = None) -> Calibration:
    """Minimises the class-balanced log loss (Alexandari et al., 2020). Few images leave the bias near `usual_bias`."""
    from scipy.optimize import minimize  # slow to import, and `predict` does without it

    (images, classes), weights = scores.shape, balanced_weights(labels)
    usual = np.zeros(classes) if usual_bias is None else usual_bias
    spread = float(scores.std(1).mean()) or 1.0
    scaled, pull = scores.astype(float) / spread, weights @ weights  # a unit normal prior, at the effective size
    doubt = 1 / (images + 2)  # or scores that make no mistake would become certainties
    targets = np.full(scores.shape, doubt / classes)
    targets[np.arange(images), labels] += 1 - doubt
    free = np.bincount(labels, minlength=classes) > 0  # nothing is learnt about a class that has no image here

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = point[0] * scaled + usual + point[1:]
        log_odds = logits - log_sum_exp(logits)
        slope = weights[:, None] * (np.exp(log_odds) - targets)
        value = -weights @ (targets * log_odds).sum(1) + pull * point[1:] @ point[1:] / 2
        return value, np.r_[(slope * scaled).sum(), slope.sum(0) + pull * point[1:]]

    bounds = [(1e-3, None), *((None, None) if has_images else (0, 0) for has_images in free)]
    best = minimize(loss, np.r_[1.0, np.zeros(classes)], jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(spread / float(best[0]), (usual + best[1:]).astype(np.float32))


def estimate_frequencies(balanced_logits: np.ndarray) -> np.ndarray:
    """The likeliest (Saerens et al., 2002), with one image added to each class so that none is ruled out."""
    odds, (images, classes) = softmax(balanced_logits), balanced_logits.shape
    frequencies = np.full(classes, 1 / classes, odds.dtype)
    for _ in range(_MOST_ROUNDS):
        before, expected = frequencies, frequencies * ((1 / (odds @ frequencies)) @ odds)
        frequencies = (expected + 1) / (images + classes)
        if abs(frequencies - before).max() < _SETTLED:
            break
    return frequencies
