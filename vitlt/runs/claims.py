"""What a study sets out to show. Its folder keeps these, so that a report can judge them at any time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LOWER_IS_BETTER = ("nll", "ece", "time")


@dataclass(frozen=True)
class Claim:
    """A weighted sum of rows is above zero in each column or, with `within`, no further than that from zero."""

    weights: Mapping[str, float]
    within: float | None = None
    where: str = ""  # a word that the column must have
    of_loss: bool = False  # compares what is lost to imbalance, from the same data's balanced column
    metric: str = "accuracy"

    @classmethod
    def beats(cls, better: str, worse: str, where: str = "", metric: str = "accuracy") -> "Claim":
        higher, lower = (worse, better) if metric in LOWER_IS_BETTER else (better, worse)
        return cls({higher: 1, lower: -1}, where=where, metric=metric)


@dataclass(frozen=True)
class Finding:
    text: str
    claims: Sequence[Claim]
