"""A linear head on frozen features, with its penalty and its correction chosen on validation images."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from vitlt.methods.heads import correct_head

_INVERSE_PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
_TAUS = (0.0, 0.5, 1.0, 1.5)


@dataclass(frozen=True)
class Probe:
    head: dict[str, np.ndarray]  # before its correction
    tau: float
    scores: dict[float, float]  # on validation, for each tau tried


def image_weights(labels: np.ndarray, balanced: bool) -> np.ndarray:
    """Their weighted sum of right answers is balanced accuracy, or plain accuracy."""
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    return weights / weights.sum()


def fit_probe(train: tuple[np.ndarray, np.ndarray], val: tuple[np.ndarray, np.ndarray], balanced: bool) -> Probe:
    """`train` and `val` are features and labels.

    With a free bias, adjusting the logits afterwards is the same as training with the adjusted loss, so one fit
    serves every tau.
    """
    counts, (features, labels) = np.bincount(train[1]), val
    weights, expected_tau = image_weights(labels, balanced), float(balanced)

    def logits(head: dict[str, np.ndarray], tau: float) -> np.ndarray:
        corrected = correct_head(head, "la", tau, counts)
        return features @ corrected["kernel"] + corrected["bias"]

    def log_loss(head: dict[str, np.ndarray]) -> float:  # far less noisy than accuracy on a handful of rare images
        return -weights @ log_softmax(logits(head, expected_tau), axis=1)[np.arange(len(labels)), labels]

    head = min(_heads(*train), key=log_loss)
    right = {tau: logits(head, tau).argmax(1) == labels for tau in (_TAUS if balanced else _TAUS[:1])}

    def sure_gain(tau: float) -> float:
        """Theory says which tau is right. Another must beat it by more than the standard error of the difference."""
        gains = weights * (right[tau].astype(float) - right[expected_tau])
        return gains.sum() - np.linalg.norm(gains) - 1e-9 * (tau != expected_tau)

    return Probe(head, max(right, key=sure_gain), {tau: float(weights @ hits) for tau, hits in right.items()})


def _heads(features: np.ndarray, labels: np.ndarray) -> list[dict[str, np.ndarray]]:
    """One for each penalty. Features are centred and scaled as a whole for the fit, and the head undoes that."""
    centre = features.mean(0)
    scale = (features - centre).std() or 1.0
    regression, heads = LogisticRegression(max_iter=300, warm_start=True), []
    for inverse_penalty in _INVERSE_PENALTIES:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # validation judges the result either way
            warnings.filterwarnings("ignore", "The number of unique classes")
            # Weighting every image does what the parameter C does, which scikit-learn is renaming.
            regression.fit((features - centre) / scale, labels, np.full(len(labels), inverse_penalty))
        kernel, bias = regression.coef_.T / scale, regression.intercept_
        if len(bias) == 1:  # for two classes scikit-learn gives the difference of the logits
            kernel, bias = np.hstack([-kernel, kernel]) / 2, np.hstack([-bias, bias]) / 2
        heads.append({"kernel": kernel.astype(np.float32), "bias": (bias - centre @ kernel).astype(np.float32)})
    return heads
