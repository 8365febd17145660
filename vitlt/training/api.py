"""`vitlt.train`: from a config to a finished run, or to a checkpoint on the way."""

import copy
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config import load_config, resolve
from vitlt.config.checks import remember_given
from vitlt.config.fields import assign
from vitlt.runs.folder import RunDir
from vitlt.runs.naming import folder_name
from vitlt.runs.paper import paper_figure
from vitlt.system import backend
from vitlt.training import run as training
from vitlt.training.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainResult:
    workdir: Path
    step: int
    total_steps: int
    scores: dict[str, Any] | None  # `result.json`: on the test set at the last step. None until the run has finished
    paper_top1: float | None  # if this is one of the paper's runs

    @property
    def finished(self) -> bool:
        return self.scores is not None


def train(
    config: str | ConfigDict,
    workdir: str | Path | None = None,
    data_dir: str | Path | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    stop_after_steps: int | None = None,
    announce: Callable[[Plan, str, Path], None] = lambda plan, loading, workdir: None,
) -> TrainResult:
    """Trains one run, or goes on with it.

    `config` is `"cifar10_lt:resnet32,drw"` or what `vitlt.config.build` returns. `overrides` sets any of its fields,
    as in `{"optim.lr": 0.05}`.
    """
    if isinstance(config, str):
        config = load_config(config, {path: str(value) for path, value in (overrides or {}).items()})
    else:
        config = _overridden(config, overrides or {})
    if data_dir and config.data.source == "digits":
        log.warning("The digits come with scikit-learn, so nothing is read from --data_dir.")
    backend.tune_process()
    backend.warn_of_unused_gpu()
    folder = Path(workdir or Path("runs") / folder_name(config, within=Path("runs"))).expanduser()
    plan = Plan(config, training.dataset_for(config, data_dir, folder))
    run = training.train(
        plan, folder, stop_after_steps=stop_after_steps, announce=lambda plan, loading: announce(plan, loading, folder)
    )
    return _result(run, plan)


def _overridden(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    config = copy.deepcopy(config)
    assign(config, overrides)
    remember_given(config, overrides)
    return resolve(config)


def _result(run: RunDir, plan: Plan) -> TrainResult:
    scores = dict(run.result()) if run.finished else None
    step = plan.total_steps if scores else run.checkpoint_steps()[-1]
    return TrainResult(run.path, step, plan.total_steps, scores, paper_figure(plan.config))
