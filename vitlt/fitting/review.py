"""The labels that are probably wrong."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from vitlt.fitting.folds import FEWEST_IMAGES
from vitlt.fitting.ridge import Scores


@dataclass(frozen=True)
class Suspects:
    """The likeliest errors first."""

    rows: np.ndarray
    suggested: np.ndarray
    scores: np.ndarray  # the probability that the image is of another class than its label


def suspects(logits: Scores, labels: np.ndarray) -> Suspects:
    """From held-out, balanced logits. A mislabelled image more often belongs to a common class, so sizes count."""
    counts, rows = np.bincount(labels), np.arange(len(labels))
    odds = softmax(logits + np.log(counts), axis=1)
    own = odds[rows, labels]
    odds[rows, labels] = 0
    suspected = (own < 0.5) & (counts[labels] >= FEWEST_IMAGES)
    rows = np.argsort(own, kind="stable")
    rows = rows[suspected[rows]]
    return Suspects(rows, odds.argmax(1)[rows], 1 - own[rows])
