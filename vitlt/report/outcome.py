"""A finished run's files, read once and checked against each other."""

from dataclasses import dataclass

import numpy as np

from vitlt.errors import UserError
from vitlt.evaluation.metrics import GROUPS, Predictions, score
from vitlt.runs.folder import REMAKE, Record, Row, RunDir


@dataclass(frozen=True)
class Outcome:
    run: RunDir
    record: Record
    result: Row
    predictions: Predictions

    @classmethod
    def read(cls, run: RunDir) -> "Outcome":
        record, result, saved = run.record(), run.result(), run.predictions()
        try:
            predictions = Predictions(saved["labels"], saved["predicted"], saved["confidence"])
            data = record.data
            again = score(predictions, np.array(data.train_counts), record.config.data.source, data.tail_counts)
            agree = all(
                np.allclose(np.array(result[name], float), np.array(again[name], float), equal_nan=True)
                for name in ("top1", "balanced_top1", *GROUPS, "per_class", "test_counts")
            )
        except (KeyError, TypeError, ValueError):
            agree = False
        if not agree:
            raise UserError(f"{run.path / 'result.json'} is damaged: it disagrees with predictions.npz. {REMAKE}")
        return cls(run, record, result, predictions)

    @property
    def recalls(self) -> np.ndarray:
        """NaN for a class with no test image."""
        return np.array(self.result["per_class"], float)

    def training_seconds(self) -> float | None:
        """A fork's rows begin with its trunk's, so this is the time that the run would have taken alone."""
        rows = [row for row in self.run.metrics() if row["split"] == "train"]
        # A phase with everything frozen passes steps without taking them, or writing a row.
        steps = np.minimum(np.diff([0, *(row["step"] for row in rows)]), self.record.steps_per_epoch)
        seconds = steps * self.record.config.batch_size / np.array([row["images_per_second"] for row in rows])
        return float(seconds.sum()) if rows else None
