"""A model's decisions together: applying them, changing them, and the form in which they are saved."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vitlt.decisions.calibration import Calibration, softmax
from vitlt.decisions.operating_point import OperatingPoint, normal_score, set_operating_point, without
from vitlt.decisions.unfamiliar import Unfamiliar
from vitlt.errors import UserError


@dataclass(frozen=True)
class HeldOut:
    """Out-of-fold or validation logits. A model keeps them, so that its operating point can be moved later."""

    logits: np.ndarray
    labels: np.ndarray
    units: np.ndarray | None = None  # equal for shots of one object
    digests: np.ndarray | None = None  # of the files


class Verdicts(NamedTuple):
    """A row for each image."""

    probabilities: Any
    labels: Any  # indices into the classes
    unfamiliar: Any  # None if the model cannot tell


@dataclass(frozen=True)
class Decisions:
    held_out: HeldOut | None = None
    calibration: Calibration | None = None  # None if the logits are already those of equally common classes
    frequencies: np.ndarray | None = None  # None leaves the logits as they are
    operating_point: OperatingPoint | None = None
    unfamiliar: Unfamiliar | None = None

    def balanced(self, logits: Any) -> Any:
        return logits / self.calibration.temperature + self.calibration.bias if self.calibration else logits

    def adjusted(self, logits: Any) -> Any:
        return logits if self.frequencies is None else self.balanced(logits) + np.log(self.frequencies)

    def is_unfamiliar(self, features: Any) -> Any:
        known = self.unfamiliar
        return known.distances(features) > known.threshold if known and features is not None else None

    def decide(self, logits: Any, features: Any = None) -> Verdicts:
        adjusted = self.adjusted(logits)
        labels = adjusted.argmax(1)
        if point := self.operating_point:  # on balanced scores, so that its promise holds at any frequencies
            passes = normal_score(self.balanced(logits), point.normal) > point.threshold
            labels = logits.__array_namespace__().where(passes, point.normal, without(adjusted, point.normal).argmax(1))
        return Verdicts(softmax(adjusted), labels, self.is_unfamiliar(features))

    def with_frequencies(self, counts: Any) -> "Decisions":
        return replace(self, frequencies=(np.asarray(counts) / np.sum(counts)).astype(np.float32))

    def with_operating_point(self, normal: int, catch: float) -> "Decisions":
        scores, held = _normal_scores(self, normal)
        return replace(self, operating_point=set_operating_point(scores, held.labels, held.units, normal, catch))

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values that are for JSON, and the arrays that are too large for it."""
        plain: dict[str, Any] = {"frequencies": None if self.frequencies is None else self.frequencies.tolist()}
        arrays: dict[str, Any] = {}
        for field in fields(self):
            if is_dataclass(part := getattr(self, field.name)):
                arrays[field.name] = {name: x for name, x in vars(part).items() if isinstance(x, np.ndarray)}
                plain[field.name] = {name: x for name, x in vars(part).items() if name not in arrays[field.name]}
        return plain, arrays

    @classmethod
    def from_saved(cls, plain: dict[str, Any], arrays: dict[str, Any]) -> "Decisions":
        parts = {name: kind(**plain[name], **arrays.get(name, {})) for name, kind in _PARTS.items() if name in plain}
        return cls(**parts, frequencies=plain["frequencies"] and np.array(plain["frequencies"], np.float32))


_PARTS: dict[str, Any] = {
    "held_out": HeldOut,
    "calibration": Calibration,
    "operating_point": OperatingPoint,
    "unfamiliar": Unfamiliar,
}


def _normal_scores(decisions: Decisions, normal: int) -> tuple[np.ndarray, HeldOut]:
    if not (held := decisions.held_out):
        raise UserError(
            "An operating point is set on held-out scores, and this model keeps none. Make it again with `vitlt fit`, "
            "or train it with --config.data.validation=0.1."
        )
    return normal_score(decisions.balanced(held.logits), normal), held


def catch_curve(decisions: Decisions, normal: int) -> tuple[np.ndarray, np.ndarray]:
    """The shares of normal and of other held-out images that are stopped, at every threshold."""
    scores, held = _normal_scores(decisions, normal)
    thresholds = np.r_[-np.inf, np.unique(scores)]
    sides = np.sort(scores[held.labels == normal]), np.sort(scores[held.labels != normal])
    false_alarms, catches = (np.searchsorted(side, thresholds, "right") / max(1, len(side)) for side in sides)
    return false_alarms, catches
