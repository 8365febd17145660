"""What a run prints when it opens and when it closes."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from vitlt.cli.terminal import print_pairs, print_scores
from vitlt.models import variable_shapes
from vitlt.system import backend, sharding
from vitlt.training.api import TrainResult
from vitlt.training.plan import Plan


def _abridged(values: Sequence[str]) -> str:
    return " ".join(values if len(values) <= 12 else [*values[:5], "...", *values[-5:]])


def print_opening(plan: Plan, loading: str, workdir: Path) -> None:
    if not sharding.is_primary():
        return
    config, dataset, per_epoch = plan.config, plan.dataset, plan.order.steps_per_epoch
    counts = dataset.counts()
    by_size = np.argsort(-counts, kind="stable")
    parameters = sum(leaf.size for leaf in jax.tree.leaves(variable_shapes(plan.model(), plan.inputs.size)["params"]))
    splits = ", ".join(f"{len(split):,} {name}" for name, split in dataset.splits.items())
    warmup = config.schedule.warmup * config.epochs / config.schedule.length
    lines = [
        ("Folder", str(workdir)),
        ("Device", f"{backend.describe_devices()}, {'bfloat16' if backend.use_half(config.precision) else 'float32'}"),
        ("Model", f"{config.model.name}, {parameters:,} parameters, {plan.inputs.size} px"),
        ("Data", f"{config.data.source}: {splits}; {'streamed' if loading == 'stream' else 'on the device'}"),
        ("Class sizes", f"{_abridged([str(n) for n in counts[by_size]])} ({len(counts)} classes)"),
        (
            "Schedule",
            f"{config.epochs} epochs of {per_epoch} steps, batch {config.batch_size}, {warmup:.3g} of warm-up",
        ),
    ]
    for span in plan.spans:
        lines.append((f"From epoch {span.start / per_epoch:.4g}", span.phase.describe()))
    if reweighted := next((span.phase for span in plan.spans if span.phase.beta is not None), None):
        weights = plan.class_weights(reweighted)[by_size]
        lines.append(("Class weights", _abridged([f"{weight:.3g}" for weight in weights])))
    print(*dataset.reading, sep="\n", end="\n" * bool(dataset.reading))
    print_pairs(lines)


def print_result(result: TrainResult) -> None:
    assert result.scores is not None
    print_scores("Test set, last epoch", result.scores, result.paper_top1)
    if speed := result.scores["images_per_second"]:
        print(f"Trained at {speed:,.0f} images a second.")
