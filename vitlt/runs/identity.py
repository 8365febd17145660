"""What makes two runs the same run: the config, and whatever it names that lives outside it."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.fields import MACHINE_SECTIONS, flatten
from vitlt.config.registry import code_digests
from vitlt.config.schema import FIELDS
from vitlt.errors import UserError

# These are part of format 1's digests even at their defaults. The list never changes.
_FORMAT_1 = """seed epochs batch_size precision data.source data.equal_size data.validation data.test
data.skip_unreadable data.loading data.repeats data.drop_last input.size input.mean input.std input.eval_crop
input.whole_frame model.name model.patch model.drop_path model.stem model.pool model.head augment.crop augment.pad
augment.min_area augment.interpolation augment.flip augment.randaugment augment.magnitude augment.erase augment.mixup
augment.cutmix optim.name optim.lr optim.momentum optim.nesterov optim.eps optim.weight_decay schedule.length
schedule.kind schedule.warmup schedule.warmup_lr schedule.final_lr schedule.drops schedule.drop_factor loss.name
loss.smoothing loss.tau loss.gamma loss.margin distill.share reweight.whole_target resample.power freeze.embed
freeze.backbone freeze.head retrain.length retrain.lr correct.tau"""
_LATER_DEFAULTS = {path: field.default for path, field in FIELDS.items() if path not in _FORMAT_1.split()}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def settings(config: ConfigDict, without: Collection[str] = ()) -> dict[str, Any]:
    """The fields that decide a run's result. One that is newer than format 1 is blank when it has its default."""
    left_out = {*MACHINE_SECTIONS, *without}
    return {
        path: None if path in _LATER_DEFAULTS and value == _LATER_DEFAULTS[path] else value
        for path, value in flatten(config).items()
        if not {path, path.partition(".")[0]} & left_out
    }


def ingredients(config: ConfigDict) -> dict[str, str]:
    """Digests of user code, a local weights file and a teacher."""
    found = code_digests(config)
    if config.model.pretrained and (weights := Path(config.model.pretrained).expanduser()).is_file():
        with weights.open("rb") as file:
            found["pretrained weights"] = hashlib.file_digest(file, "sha256").hexdigest()
    if config.distill.teacher:
        teacher = Path(config.distill.teacher)
        if not (teacher / "result.json").is_file():
            raise UserError(f"The teacher {teacher} is not a finished run. Train it to the end first.")
        found["teacher"] = hashlib.sha256((teacher / "config.json").read_bytes()).hexdigest()
    return found


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """The paths whose values differ."""
    return [path for path in {**ours, **theirs} if ours.get(path) != theirs.get(path)]
