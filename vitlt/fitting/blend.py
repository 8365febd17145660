"""Several sets of held-out scores, weighted and calibrated into logits for equally frequent classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import log_softmax

from vitlt.decisions.calibration import balanced_weights
from vitlt.fitting.folds import Folds, rank_in_class
from vitlt.fitting.ridge import Scores

# Precisions of Gaussian priors, which matter while images are few.
_EQUAL_SHARES, _NO_TREND, _NO_OWN_BIAS = 30.0, 4.0, 100.0
_MOST_SCORES = 2_000_000  # of each set, to fit a handful of numbers to


@dataclass(frozen=True)
class Blend:
    weights: Float[np.ndarray, " sets"]
    scale: Float[np.ndarray, " classes"]
    bias: Float[np.ndarray, " classes"]

    def logits(self, scores: Sequence[Scores]) -> Scores:
        return sum(weight * each for weight, each in zip(self.weights, scores, strict=True)) * self.scale + self.bias


def blend(scores: Sequence[Scores], folds: Folds) -> tuple[Blend, Scores]:
    """The blend fitted to all held-out scores, and logits for each fold from a blend fitted to the others."""
    classes = len(folds.counts)
    counted = folds.counted & (rank_in_class(folds.labels) < max(3, _MOST_SCORES // classes**2))
    whole, logits = _fit(scores, folds, counted), np.zeros(scores[0].shape, np.float32)
    for fold in np.unique(folds.numbers):
        held = folds.numbers == fold
        logits[held] = _fit(scores, folds, counted & ~held).logits([each[held] for each in scores])
    return whole, logits


def _fit(scores: Sequence[Scores], folds: Folds, rows: np.ndarray) -> Blend:
    """Minimises the class-balanced log loss.

    Ridge gives a rare class lower and flatter scores, so a class's bias and scale follow the logarithm of its size, as
    in logit adjustment and τ-normalisation. A free bias for each class would mostly fit the noise of a few images.
    """
    stack, labels = np.stack([each[rows] for each in scores]), folds.labels[rows]
    sets, images, classes = stack.shape
    lengths = np.sqrt(np.einsum("sic,sic->s", stack, stack) / images) + 1e-12
    stack /= lengths[:, None, None]
    size = np.log(folds.counts) - np.log(folds.counts).mean()
    weights = balanced_weights(labels).astype(np.float32)[:, None]
    doubt = 1 / (len(np.unique(folds.groups[rows])) + 2)  # Platt's: a perfect record does not justify certainty
    targets = weights * ((1 - doubt) * np.eye(classes, dtype=np.float32)[labels] + doubt / classes)

    def unpack(values: np.ndarray) -> Blend:
        steepness, tilt = values[sets : sets + 2]
        parts = values[:sets], np.exp(steepness * size), tilt * size + values[sets + 2 :]
        return Blend(*(part.astype(np.float32) for part in parts))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        tried = unpack(values)
        scaled = np.tensordot(tried.weights, stack, 1) * tried.scale
        log_odds = log_softmax(scaled + tried.bias, axis=1)
        slope = weights * np.exp(log_odds) - targets
        trends = [(slope * scaled).sum(0) @ size, slope.sum(0) @ size]
        gradient = np.concatenate([np.tensordot(stack, slope * tried.scale, 2), trends, slope.sum(0)])
        shares = values[:sets] / values[:sets].sum()
        away = np.concatenate([shares - 1 / sets, values[sets:]])
        pull = away * np.repeat([_EQUAL_SHARES, _NO_TREND, _NO_OWN_BIAS], [sets, 2, classes]) / images
        prior = pull @ away / 2
        pull[:sets] = (pull[:sets] - pull[:sets] @ shares) / values[:sets].sum()
        return prior - (targets * log_odds).sum(dtype=float), gradient + pull

    start = np.concatenate([np.full(sets, 3 / sets), np.zeros(2 + classes)])
    bounds = [(1e-3, None)] * sets + [(-1, 1)] + [(None, None)] * (1 + classes)
    found = unpack(minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 60, "ftol": 1e-6}).x)
    return Blend(found.weights / lengths, found.scale, found.bias)
