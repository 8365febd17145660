"""What a study's config file declares: tables whose rows and columns are words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vitlt.runs.claims import Finding

Axis = Mapping[str, str] | Sequence[str]  # label: words, or just the words, to be labelled from them


@dataclass(frozen=True)
class Table:
    """A cell's run has the words of the table, its row and its column.

    Beyond a run's own words these may name the data (`cifar10`, `digits`, `custom` and so on), the paper's model for
    it (`cnn`, `vit`), or alternatives to choose from on validation data (`beta=0.99|0.999`).

    `metrics` are any of `accuracy`, `top1`, `many`, `medium`, `few`, `worst`, `nll`, `ece`, `time`, and the accuracy
    under a shift of the test classes: `forward50`, `backward10` and so on, or `shifts` for the usual eleven.
    """

    title: str
    rows: Axis
    columns: Axis = ("",)
    words: str = ""
    config: str | None = None  # a run's config file, instead of the shipped one for the cell's data
    findings: Sequence[Finding] = ()
    metrics: Sequence[str] = ("accuracy",)
