"""Class weights. Nothing here imports JAX, so that a study can check them before it submits its jobs."""

import logging
from functools import cache

import numpy as np
from ml_collections import ConfigDict

log = logging.getLogger(__name__)

_NEARLY_EQUAL = 1.1


def class_balanced_weights(counts: np.ndarray, beta: float) -> np.ndarray:
    """Inverse effective numbers of samples (Cui et al., 2019), with mean 1."""
    weights = (1 - beta) / (1 - beta**counts)
    return weights / weights.mean()


def equal_weights_warning(config: ConfigDict, counts: np.ndarray) -> str | None:
    """A sentence, if the run reweights its classes and the weights come out nearly equal."""
    beta, counts = config.reweight.beta, np.asarray(counts)
    if beta is None or (weights := class_balanced_weights(counts, beta)).max() >= _NEARLY_EQUAL * weights.min():
        return None
    if counts.max() < _NEARLY_EQUAL * counts.min():
        return "Reweighting will change little, since the classes are nearly equal in size."
    return (
        f"Reweighting will change little: beta={beta:g} is too small for classes of {counts.min():,} to "
        f"{counts.max():,} images, so their weights are nearly equal. Raise it."
    )


def warn_of_equal_weights(config: ConfigDict, counts: np.ndarray) -> None:
    if warning := equal_weights_warning(config, counts):
        _warn_once(warning)


@cache
def _warn_once(warning: str) -> None:
    log.warning(warning)
