"""What a study's config file declares: tables whose rows and columns are words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Axis = Mapping[str, str] | Sequence[str]  # label: words, or just the words, to be labelled from them


@dataclass(frozen=True)
class Claim:
    """A weighted sum of rows is above zero in each column or, with `within`, no further than that from zero."""

    weights: Mapping[str, float]
    within: float | None = None
    where: str = ""  # a word that the column must have
    of_loss: bool = False  # compares the accuracy lost to imbalance, from the same data's balanced column

    @classmethod
    def beats(cls, better: str, worse: str, where: str = "") -> "Claim":
        return cls({better: 1, worse: -1}, where=where)


@dataclass(frozen=True)
class Finding:
    text: str
    claims: Sequence[Claim]


@dataclass(frozen=True)
class Table:
    """A cell's run has the words of the table, its row and its column.

    Beyond a run's own words these may name the data (`cifar10`, `cifar100`, `imagenet`, `imagenet_lt`, `digits`,
    `custom`), the paper's model for it (`cnn`, `vit`), or alternatives to choose from on validation data
    (`beta=0.99|0.999`).
    """

    title: str
    rows: Axis
    columns: Axis = ("",)
    words: str = ""
    config: str | None = None  # a run's config file, instead of the shipped one for the cell's data
    findings: Sequence[Finding] = ()
