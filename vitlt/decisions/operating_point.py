"""A threshold for passing an image as normal, which promises that a share of all other images is caught."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from vitlt.decisions.calibration import log_sum_exp
from vitlt.errors import UserError

RISK = 0.05  # that a sample is so unlucky that the promise is false
_RULED_OUT = 1e9


@dataclass(frozen=True)
class OperatingPoint:
    normal: int
    catch: float
    threshold: float  # an image passes if its `normal_score` is above this
    caught: float  # on the held-out images
    false_alarms: float


def images_needed(catch: float) -> int:
    """The fewest that can promise `catch`, even if all of them are caught."""
    if not 0 < catch < 1:
        raise UserError(f"--catch is a share above 0 and below 1, such as 0.95; not {catch:g}.")
    return math.ceil(math.log(RISK) / math.log(catch))


def without(logits: Any, label: int) -> Any:
    return logits - np.where(np.arange(logits.shape[-1]) == label, _RULED_OUT, 0).astype(np.float32)


def normal_score(logits: Any, normal: int) -> Any:
    """The log-odds of the normal class, which unlike its probability does not round to 1."""
    return logits[:, normal] - log_sum_exp(without(logits, normal))[:, 0]


def set_operating_point(
    scores: np.ndarray, labels: np.ndarray, units: np.ndarray | None, normal: int, catch: float
) -> OperatingPoint:
    """A tolerance limit (Wilks, 1941) on the scores of the other images. Repeated shots count as one."""
    from scipy.stats import binom  # slow to import, and `predict` does without it

    is_normal = labels == normal
    others = np.sort(scores[~is_normal])[::-1]
    distinct = len(others) if units is None else len(np.unique(units[~is_normal]))
    if distinct < images_needed(catch):
        most = f", or ask for --catch={math.floor(100 * RISK ** (1 / distinct)) / 100:g} or less" if distinct else ""
        raise UserError(
            f"There are too few images to promise a catch of {catch:g}: that takes {images_needed(catch):,} distinct "
            f"held-out images outside the normal class, and there are {distinct:,}. Add more{most}."
        )
    misses = int((binom.cdf(np.arange(distinct), distinct, 1 - catch) <= RISK).sum()) - 1
    threshold = others[misses * len(others) // distinct]
    passed = scores[is_normal & (scores > threshold)]
    if len(passed):  # half of the room below the next normal image catches more, at no cost that can be seen
        threshold = (threshold + passed.min()) / 2
    false_alarms = 1 - len(passed) / is_normal.sum() if is_normal.any() else 0.0
    return OperatingPoint(normal, catch, float(threshold), float(np.mean(others <= threshold)), float(false_alarms))
