"""What makes two runs the same run: the config, and whatever it names that lives outside it."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.config.fields import MACHINE_SECTIONS, flatten
from vitlt.config.registry import code_digests
from vitlt.errors import UserError


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def settings(config: ConfigDict, without: Collection[str] = ()) -> dict[str, Any]:
    """The fields that decide a run's result."""
    left_out = {*MACHINE_SECTIONS, *without}
    return {path: value for path, value in flatten(config).items() if not {path, path.partition(".")[0]} & left_out}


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
