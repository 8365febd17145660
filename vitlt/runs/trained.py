"""The model and weights in a run folder."""

import logging
from dataclasses import dataclass
from pathlib import Path

from vitlt.config.fields import spec_from
from vitlt.data.preprocess import InputSpec
from vitlt.errors import UserError
from vitlt.models import Classifier, ModelSpec, Variables, build_model
from vitlt.runs import checkpoint
from vitlt.runs.folder import Record, RunDir
from vitlt.system import backend

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    record: Record
    variables: Variables

    @property
    def inputs(self) -> InputSpec:
        return spec_from(InputSpec, self.record.config.input)

    def model(self, half: bool | None = None) -> Classifier:
        config = self.record.config
        half = backend.use_half(config.precision) if half is None else half
        return build_model(spec_from(ModelSpec, config.model), len(self.record.data.classes), half=half)


def read_trained(path: str | Path) -> Trained:
    run = RunDir(path)
    if (run.path / "study.json").exists():
        raise UserError(f"{run.path} is a study. Give one of the run folders in {run.path / 'runs'}.")
    record = run.record()
    if run.finished:  # an earlier checkpoint would not be the model that the result describes
        tree = checkpoint.restore(run, run.result()["step"])
    elif newest := checkpoint.restore_newest(run, set_aside=False):
        tree = newest
        log.warning("%s has not finished; using its weights at step %d.", run.path, tree["step"])
    else:
        raise UserError(f"{run.path} has no checkpoint yet. Train it further.")
    return Trained(record, {"params": tree["params"], "batch_stats": tree["batch_stats"]})
