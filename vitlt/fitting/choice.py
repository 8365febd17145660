"""Choosing among candidates by their out-of-fold logits, and an estimate that includes the effect of choosing."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from vitlt.decisions.calibration import balanced_weights
from vitlt.fitting.folds import Folds
from vitlt.fitting.ridge import Scores


def choose(candidates: Sequence[Scores], folds: Folds, rows: np.ndarray | None = None) -> int:
    """Later candidates cost more to use, so each must lower the balanced log loss by more than a standard error."""
    rows = np.flatnonzero(folds.counted if rows is None else folds.counted & rows)
    labels, groups = folds.labels[rows], folds.groups[rows]
    weights = balanced_weights(labels)
    losses = [-log_softmax(logits[rows], axis=1)[np.arange(len(rows)), labels] for logits in candidates]
    best = 0
    for challenger in range(1, len(candidates)):
        gains = losses[best] - losses[challenger]
        if weights @ gains > np.linalg.norm(np.bincount(groups, weights * (gains - weights @ gains))):
            best = challenger
    return best


def nested_logits(candidates: Sequence[Scores], folds: Folds) -> Scores:
    """Each fold's logits come from the candidate that the other folds choose."""
    logits = candidates[0].copy()
    for fold in np.unique(folds.numbers) if len(candidates) > 1 else ():
        held = folds.numbers == fold
        logits[held] = candidates[choose(candidates, folds, ~held)][held]
    return logits
