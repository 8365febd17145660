"""Fits a head on frozen features, fine-tunes where the hardware allows, and keeps the better on validation."""

import io
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from vitlt.data import stream
from vitlt.data.dataset import Dataset
from vitlt.data.images import decode
from vitlt.errors import UserError
from vitlt.evaluation import outputs
from vitlt.fitting.options import Options
from vitlt.fitting.probe import Probe, fit_probe
from vitlt.methods.heads import correct_head
from vitlt.models import Variables
from vitlt.runs.folder import RunDir, locked, read_json, require_empty, write_json
from vitlt.system import backend, sharding
from vitlt.system.host import cpu_count
from vitlt.system.paths import read_arrays, write_arrays, write_whole
from vitlt.training.plan import Plan
from vitlt.training.run import train
from vitlt.training.state import initial_variables

Announce = Callable[[Sequence[tuple[str, str]]], None]
_MISTAKES, _THUMBNAIL = 24, (224, 224)
_FINETUNED = "fine-tuned"


def fit(dataset: Dataset, options: Options, workdir: Path, announce: Announce) -> RunDir:
    """Leaves an ordinary run folder, with `fit.json` and pictures of the worst mistakes. It resumes if stopped."""
    run, scratch, on_cpu = RunDir(workdir), workdir / ".fit", backend.on_cpu()
    frozen = Plan(options.frozen_config(dataset, on_cpu), dataset)
    tuned = Plan(options.finetuning_config(dataset, on_cpu), dataset) if options.finetunes(on_cpu) else None
    identity = asdict(options) | {"data": dataset.fingerprint, "hardware": "CPU" if on_cpu else "GPU"}
    if run.finished and (workdir / "fit.json").exists():
        _claim(workdir, identity)
        return run
    variables = initial_variables(frozen)  # before the folder is claimed, so that a failure leaves nothing behind
    with locked(scratch):
        _claim(workdir, identity)
        on_device = sharding.replicate(variables)
        announce(_plan_lines(frozen, tuned, options, on_device))
        features = [
            (_features(frozen, on_device, name, scratch), dataset.splits[name].labels) for name in ("train", "val")
        ]
        probe = fit_probe(features[0], features[1], balanced=not options.natural_frequencies)
        candidates = {_probe_name(tau): score for tau, score in probe.scores.items()}
        chosen = _probe_name(probe.tau)
        if tuned:
            trial = train(
                tuned,
                scratch / "finetuned",
                variables=_start_of_finetuning(variables, probe, tuned),
                title="Fine-tuning",
            )
            candidates[_FINETUNED] = trial.result()["validation"][
                "top1" if options.natural_frequencies else "balanced_top1"
            ]
        if tuned and candidates[_FINETUNED] > candidates[chosen]:
            chosen = _FINETUNED
            train(tuned, workdir, donors=[trial])
        else:
            final = Plan(options.frozen_config(dataset, on_cpu, probe.tau), dataset)
            train(final, workdir, variables=_with_head(variables, probe.head))
        summary = {
            "aim": options.aim,
            "candidates": candidates,
            "chosen": chosen,
            "mistakes": _save_mistakes(run, dataset),
        }
        write_json(workdir / "fit.json", summary)
        shutil.rmtree(scratch / "finetuned", ignore_errors=True)
        for path in scratch.glob("*.npz"):
            path.unlink()
    return run


def _claim(workdir: Path, identity: dict[str, Any]) -> None:
    path = workdir / ".fit" / "options.json"
    if not path.exists():
        require_empty(workdir)
        write_json(path, identity)
    elif changed := [name for name, value in read_json(path).items() if identity.get(name) != value]:
        raise UserError(f"{workdir} holds a fit with other {', '.join(changed)}. Use another --workdir.")


def _probe_name(tau: float) -> str:
    return f"frozen features, logit adjustment τ={tau:g}" if tau else "frozen features, no correction"


def _with_head(variables: Variables, head: dict[str, np.ndarray]) -> Variables:
    return variables | {"params": variables["params"] | {"head": head}}


def _start_of_finetuning(variables: Variables, probe: Probe, plan: Plan) -> Variables:
    """From the fitted head, so that early gradients do not wreck the features (Kumar et al., 2022)."""
    return _with_head(variables, correct_head(probe.head, "la", plan.config.loss.tau or 0.0, plan.dataset.counts()))


def _features(plan: Plan, variables: Variables, split: str, scratch: Path) -> np.ndarray:
    path, dataset = scratch / f"{split}.npz", plan.dataset
    if not path.exists():
        found = outputs.split_outputs(
            plan.model(), plan.inputs, variables, dataset, dataset.splits[split], method="features"
        )
        write_arrays(path, {"features": found})
    return read_arrays(path)["features"]


def _plan_lines(frozen: Plan, tuned: Plan | None, options: Options, variables: Variables) -> list[tuple[str, str]]:
    sizes = {name: len(split) for name, split in frozen.dataset.splits.items()}
    passes = sum(sizes.values()) + sizes["val"]
    method = "a linear head on frozen features"
    if tuned:  # a trained image costs about three evaluated ones
        passes += 3 * tuned.config.epochs * sizes["train"] + 2 * sizes["val"] + sizes["test"]
        method += f", then {tuned.config.epochs} epochs of fine-tuning with {options.augment or 'light'} augmentation"
    aim = "classes count as often as they occur here" if options.natural_frequencies else "every class counts equally"
    minutes = passes * _seconds_per_image(frozen, variables) / 60
    return [
        (
            "Aim",
            f"{options.aim}: {aim}" + " (otherwise, use --natural_frequencies)" * (not options.natural_frequencies),
        ),
        ("Model", f"{frozen.config.model.pretrained}, on the whole frame at {frozen.inputs.size} px"),
        ("Method", method),
        (
            "Choices",
            f"on {sizes['val']:,} validation images; the {sizes['test']:,} test images are only for the report",
        ),
        ("Expected time", f"about {max(1, round(minutes))} min on {backend.describe_devices()}"),
    ]


def _seconds_per_image(plan: Plan, variables: Variables) -> float:
    rows = np.resize(np.arange(len(plan.dataset.train)), outputs.batch_size_for(plan.inputs))
    times = []
    for _ in range(3):  # the first includes compilation
        start = time.monotonic()
        batch = stream.fitted(plan.dataset, plan.dataset.train, rows, plan.inputs)
        decoded = time.monotonic()
        list(outputs.outputs(plan.model(), plan.inputs, variables, [batch], "features"))
        times.append((decoded - start) / cpu_count() + time.monotonic() - decoded)
    return min(times) / len(rows)


def _save_mistakes(run: RunDir, dataset: Dataset) -> list[dict[str, Any]]:
    saved = run.predictions()
    wrong = np.flatnonzero(saved["predicted"] != saved["labels"])
    (run.path / "mistakes").mkdir(exist_ok=True)
    mistakes = []
    for number, row in enumerate(wrong[np.argsort(-saved["confidence"][wrong], kind="stable")][:_MISTAKES]):
        name = str(saved["names"][row])
        ImageOps.pad(decode(dataset.read(name)), _THUMBNAIL, color="white").save(
            jpeg := io.BytesIO(), "JPEG", quality=85
        )
        write_whole(run.path / "mistakes" / f"{number}.jpg", jpeg.getvalue())
        label, predicted = (dataset.classes[saved[column][row]] for column in ("labels", "predicted"))
        mistakes.append(
            {"name": name, "label": label, "predicted": predicted, "confidence": float(saved["confidence"][row])}
        )
    return mistakes
