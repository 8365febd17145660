"""Ridge regressions on several views of frozen features, which in the end fold into one linear head a backbone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vitlt.fitting.blend import Blend
from vitlt.fitting.features import Features
from vitlt.fitting.folds import Folds
from vitlt.fitting.ridge import Ridge, Scores, search_penalty
from vitlt.models.pooling import feature_layout
from vitlt.runs.trained import Member

# Whether a view reads a statistic, given how many pooled depths lie after it and whether it is that depth's first.
_VIEWS: dict[str, Callable[[int, str, bool], bool]] = {
    "what it is": lambda later, statistic, first: later == 0 and first,
    "its parts": lambda later, statistic, first: later < 2 and statistic in ("token", "mean"),
    "colour and texture": lambda later, statistic, first: statistic == "mean",
    "small marks": lambda later, statistic, first: statistic in ("max", "min", "std"),
}


@dataclass(frozen=True)
class View:
    parts: list[tuple[int, slice]]  # a backbone's number, and columns of its features
    ridge: Ridge
    penalty: float
    scores: Scores  # out of fold


def fit_views(members: Sequence[Member], features: Sequence[Features], folds: Folds) -> list[View]:
    views = []
    for reads in _VIEWS.values():
        parts = [(i, columns) for i, member in enumerate(members) for columns in _columns(member, reads)]
        ridge = Ridge([features[i][:, columns] for i, columns in parts], folds.labels, len(folds.counts))
        views.append(View(parts, ridge, *search_penalty(ridge, folds.labels, folds.numbers, folds.counted)))
    return views


def _columns(member: Member, reads: Callable[[int, str, bool], bool]) -> list[slice]:
    layout = feature_layout(member.spec)
    depths, first = sorted(member.spec.depths, reverse=True), next(iter(layout))[1]
    return [part for (depth, name), part in layout.items() if reads(depths.index(depth), name, name == first)]


def with_heads(
    members: Sequence[Member], features: Sequence[Features], views: Sequence[View], blend: Blend
) -> list[Member]:
    """Refitted to every image. The members' logits add up to the blend of the views."""
    kernels = [np.zeros((each.shape[1], len(blend.bias)), np.float32) for each in features]
    bias = blend.bias
    for view, weight in zip(views, blend.weights[: len(views)], strict=True):
        blocks, offset = view.ridge.head(view.penalty)
        bias = bias + weight * blend.scale * offset
        for (i, columns), block in zip(view.parts, blocks, strict=True):
            kernels[i][columns] += weight * blend.scale * block
    return [member.with_head(kernel, bias / len(members)) for member, kernel in zip(members, kernels, strict=True)]


def held_out_logits(
    views: Sequence[View], blend: Blend, numbers: np.ndarray, usable: np.ndarray | None = None
) -> Scores:
    """As they would be with other folds, or with only the `usable` images to learn from."""
    return blend.logits([view.ridge.held_out(numbers, [view.penalty], usable)[0] for view in views])
