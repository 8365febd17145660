"""Evaluates a run's weights, and writes its model and its result. The result is always that of the last step."""

import statistics
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from vitlt.errors import Diverged
from vitlt.evaluation import metrics
from vitlt.models import Variables
from vitlt.runs import checkpoint
from vitlt.runs.folder import Row, RunDir
from vitlt.runs.trained import trained_from, write_trained
from vitlt.runs.used import Used
from vitlt.system import backend, sharding
from vitlt.training.decide import with_validation
from vitlt.training.logs import Logs
from vitlt.training.plan import Plan


def evaluate(plan: Plan, variables: Variables, split: str, step: int, logs: Logs) -> tuple[Row, metrics.Predictions]:
    dataset, images = plan.dataset, plan.dataset.splits[split]
    logits = plan.outputs(variables, images)
    if not np.isfinite(logits).all():
        raise Diverged(
            f"The model's outputs are not finite at step {step}. Try a lower --config.optim.lr in a new --workdir."
        )
    predictions = metrics.Predictions.from_logits(logits, images.labels)
    scores = metrics.score(predictions, dataset.counts(), plan.config.data.source, dataset.tail_counts)
    logs.add_scores(step, step / plan.order.steps_per_epoch, split, scores, predictions)
    return scores, predictions


def finish(plan: Plan, run: RunDir, variables: Variables, used: Used, logs: Logs) -> None:
    step = plan.total_steps
    result, predictions = evaluate(plan, variables, "test", step, logs)
    trained = trained_from(run.record(), jax.device_get(variables), used)
    if "val" in plan.dataset.splits:
        result["validation"], held_out = evaluate(plan, variables, "val", step, logs)
        assert held_out.logits is not None
        trained = replace(trained, decisions=with_validation(trained.decisions, plan, variables, held_out.logits))
    if not sharding.is_primary():
        return
    params = jax.device_get(variables["params"])
    kernel = params["head"].get("kernel")
    speeds = [row["images_per_second"] for row in run.metrics(plan.spans[0].stop) if row["split"] == "train"]
    result |= {
        "step": step,
        "train_counts": plan.dataset.counts().tolist(),
        "images_per_second": statistics.median(speeds) if speeds else None,
        "head_norms": None if kernel is None else np.linalg.norm(kernel, axis=0).tolist(),
        "movement": _movement(plan, run, params),
        "devices": backend.describe_devices(),
        "jax": jax.__version__,
    }
    write_trained(run.path, trained)
    names = plan.dataset.splits["test"].names
    run.write_result(result, vars(predictions) | ({} if names is None else {"names": names.astype(str)}))


def _movement(plan: Plan, run: RunDir, params: Any) -> dict[str, float] | None:
    """How far each component moved after the first phase, relative to its size when that ended."""
    try:
        before = checkpoint.restore(run, plan.spans[1].start)["params"]
    except (IndexError, checkpoint.Damaged):
        return None

    def norm(tree: Any) -> float:
        return float(np.sqrt(sum(np.square(leaf, dtype=float).sum() for leaf in jax.tree.leaves(tree))))

    return {name: norm(jax.tree.map(np.subtract, params[name], part)) / norm(part) for name, part in before.items()}
