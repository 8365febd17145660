"""Differences between cells, paired by seed, and what they say about a claim."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vitlt.report.measures import ACCURACY, Measure
from vitlt.runs.claims import Claim
from vitlt.runs.study_folder import CellRecord, TableRecord

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "cannot tell"
Scores = Mapping[tuple[str, str], Mapping[str, float]]  # by row and column, then by seed
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds, with Student's 95% interval if they differ.

    Seeds that agree exactly have changed the same few test images, which says nothing about the spread.
    """

    mean: float
    low: float | None
    high: float | None
    seeds: int

    def text(self, measure: Measure = ACCURACY) -> str:
        mean, low, high = (measure.text(value, "+") for value in (self.mean, self.low, self.high))
        if self.low is None:
            return mean if self.seeds == 1 else f"{mean} (no spread)"
        return f"{mean} ({low} to {high})"


def paired(terms: Sequence[tuple[float, Mapping[str, float]]]) -> Estimate | None:
    """The weighted sum of cells, over the seeds that all of them have."""
    from scipy.special import stdtrit  # `study --dry_run` imports this module, and should start quickly

    seeds = sorted(set.intersection(*(set(scores) for _, scores in terms)))
    if not seeds:
        return None
    values = np.array([sum(weight * scores[seed] for weight, scores in terms) for seed in seeds])
    mean = float(values.mean())
    if np.ptp(values) < _ROUNDING:
        return Estimate(mean, None, None, len(seeds))
    reach = float(stdtrit(len(seeds) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(seeds)))
    return Estimate(mean, mean - reach, mean + reach, len(seeds))


def verdict(claim: Claim, estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None or estimate.high is None:
        return UNDECIDED
    least, most = (0.0, np.inf) if claim.within is None else (-claim.within, claim.within)
    if estimate.low > least and estimate.high < most:
        return SUPPORTED
    return CONTRADICTED if estimate.high < least or estimate.low > most else UNDECIDED


def overall(verdicts: Sequence[str]) -> str:
    return CONTRADICTED if CONTRADICTED in verdicts else UNDECIDED if UNDECIDED in verdicts else SUPPORTED


def tests_of(claim: Claim, table: TableRecord, scores: Scores) -> Iterator[tuple[str, Estimate | None]]:
    """The claim's estimate in each column of the table that it speaks of."""
    columns = {cell.column: cell for cell in table.cells}
    for column, cell in columns.items():
        if claim.where not in ("", cell.data, f"rho={cell.rho or 0:g}"):
            continue
        signs = {column: 1}
        if claim.of_loss:
            reference = next((name for name, other in columns.items() if _is_balanced_twin(other, cell)), column)
            signs = {reference: 1, column: -1} if reference != column else {}
        keys = [(sign * weight, (row, name)) for name, sign in signs.items() for row, weight in claim.weights.items()]
        if keys and all(key in scores for _, key in keys):
            yield column, paired([(weight, scores[key]) for weight, key in keys])


def _is_balanced_twin(other: CellRecord, cell: CellRecord) -> bool:
    return other.data == cell.data.removesuffix("_lt") and other.rho in (None, 1)
