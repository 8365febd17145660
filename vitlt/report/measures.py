"""The metrics that a table can show: how each is read from a finished run, printed and explained."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vitlt.errors import UserError, suggestion
from vitlt.evaluation.metrics import CALIBRATION_BINS, GROUPS, shifted_accuracy
from vitlt.report.outcome import Outcome
from vitlt.runs.claims import LOWER_IS_BETTER

_RATIOS = (2, 5, 10, 25, 50)  # as in Hong et al., 2021
SHIFTS = (*(f"forward{ratio}" for ratio in _RATIOS[::-1]), "accuracy", *(f"backward{ratio}" for ratio in _RATIOS))
_SHIFT_NOTE = (
    "Forward N is the accuracy (%) on a test set whose classes shrink N-fold from the head to the tail, and "
    "backward N on one where they grow so; both weight each class's recall."
)


@dataclass(frozen=True)
class Measure:
    name: str
    heading: str
    noun: str  # in a sentence
    read: Callable[[Outcome], float | None]
    note: str = ""
    unit: str = "points"  # of a difference
    scale: float = 100
    digits: int = 1

    def text(self, value: float | None, sign: str = "") -> str:
        return "-" if value is None else f"{self.scale * value:{sign}z,.{self.digits}f}"

    def best(self, values: Sequence[float]) -> float:
        return min(values) if self.name in LOWER_IS_BETTER else max(values)


def _saved(key: str) -> Callable[[Outcome], float | None]:
    return lambda outcome: outcome.result[key]


_NAMED = (
    # On a balanced test set this is top-1 accuracy. On any other, top-1 would hide the rare classes.
    Measure("accuracy", "accuracy", "accuracy", _saved("balanced_top1")),
    Measure("top1", "top-1", "top-1 accuracy", _saved("top1"), "Top-1 is the share (%) of test images that are right."),
    *(Measure(name, name, f"{name}-shot accuracy", _saved(name)) for name in GROUPS),
    Measure(
        "worst",
        "worst class",
        "worst-class recall",
        lambda outcome: float(np.nanmin(outcome.recalls)),
        "Worst class is the lowest recall (%) of any class.",
    ),
    Measure(
        "nll",
        "NLL",
        "NLL",
        lambda outcome: outcome.result.get("nll"),  # format 1 kept neither this nor the logits
        "NLL is the mean negative log-likelihood of the true class, in nats.",
        unit="nats",
        scale=1,
        digits=3,
    ),
    Measure(
        "ece",
        "ECE",
        "calibration error",
        lambda outcome: outcome.predictions.calibration()[2],  # from the predictions, since format 1 saved ten bins
        f"ECE is the expected calibration error (%) over {CALIBRATION_BINS} bins.",
    ),
    Measure(
        "time",
        "time (s)",
        "training time",
        Outcome.training_seconds,
        "Time is that of a run's training steps, shared ones included, without compiling, evaluating or saving.",
        unit="seconds",
        scale=1,
    ),
)
MEASURES = {each.name: each for each in _NAMED}
ACCURACY = MEASURES["accuracy"]


def measure(name: str) -> Measure:
    if name in MEASURES:
        return MEASURES[name]
    if not (shift := re.fullmatch(r"(forward|backward)([1-9]\d{0,5})", str(name))):
        known = [*MEASURES, "forward50", "backward50", "shifts"]
        raise UserError(f"There is no metric {name!r}.{suggestion(str(name), known)} Use {', '.join(known)}.")
    heading, ratio = f"{shift[1]} {shift[2]}", int(shift[2]) ** (1 if shift[1] == "forward" else -1)

    def read(outcome: Outcome) -> float:
        data = outcome.record.data
        return shifted_accuracy(outcome.recalls, np.array(data.tail_counts or data.train_counts), ratio)

    return Measure(name, heading, f"accuracy under the {heading} shift", read, _SHIFT_NOTE)


def metric_names(asked: Sequence[str]) -> list[str]:
    """The checked names in a table's `metrics`."""
    given = [name.strip() for name in asked.split(",")] if isinstance(asked, str) else asked
    names = [each for name in given for each in (SHIFTS if name == "shifts" else [measure(name).name])]
    if not names:
        raise UserError("A table's metrics are empty. Name one, such as 'accuracy'.")
    return list(dict.fromkeys(names))
