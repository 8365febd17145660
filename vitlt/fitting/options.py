"""The few things that a user of `vitlt fit` may choose, and the configs that follow from them and from the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from vitlt.config import build, resolve
from vitlt.config.fields import assign
from vitlt.data.dataset import Dataset
from vitlt.data.load import DataSpec, load_dataset
from vitlt.errors import UserError

_VALIDATION = 0.1
_FULL_SIZE, _PATCH = 224, 16
_MOST_ENLARGEMENT = 4
_MOST_CPU_PIXELS = 12_000 * _FULL_SIZE**2  # that a CPU is asked to put through DeiT-S by default
_AUGMENTATION: dict[str, dict[str, Any]] = {
    "none": {"augment.crop": "none", "augment.flip": False},
    "light": {"augment.crop": "none"},  # mirrored at random, and never cropped
    "strong": {"augment.min_area": 0.7, "augment.randaugment": 2, "augment.magnitude": 5.0},
}
_FEWEST_STEPS, _EPOCHS = 300, 10


@dataclass(frozen=True)
class Options:
    model: str | None = None
    size: int | None = None
    weights: str | None = None
    finetune: bool | None = None
    augment: str | None = None
    natural_frequencies: bool = False
    skip_unreadable: bool = False

    def __post_init__(self) -> None:
        if self.augment and self.finetune is False:
            raise UserError("--augment has no effect with --no-finetune, since features are computed once. Drop one.")
        if self.weights and not self.model:
            raise UserError("--weights needs --model to say which model they are for.")
        if self.size and self.size % _PATCH:
            raise UserError(f"--size is {self.size}, but must be a multiple of {_PATCH}.")

    @property
    def aim(self) -> str:
        return "plain accuracy" if self.natural_frequencies else "balanced accuracy"

    def dataset(self, path: Path) -> Dataset:
        return load_dataset(DataSpec("custom", validation=_VALIDATION, skip_unreadable=self.skip_unreadable), path)

    def finetunes(self, on_cpu: bool) -> bool:
        return (bool(self.augment) or not on_cpu) if self.finetune is None else self.finetune

    def frozen_config(self, dataset: Dataset, on_cpu: bool, tau: float = 0.0) -> ConfigDict:
        """A run that takes no steps: it is given its head, corrects it, and is evaluated."""
        frozen = {"freeze.start": 0.0, "freeze.embed": 0.0, "freeze.backbone": 0.0, "freeze.head": 0.0}
        correction = {"correct.kind": "la", "correct.tau": tau} if tau else {}
        return self._config(
            dataset, on_cpu, frozen | correction | _AUGMENTATION["none"] | {"data.loading": "stream", "epochs": 1}
        )

    def finetuning_config(self, dataset: Dataset, on_cpu: bool) -> ConfigDict:
        batch_size = 64 if len(dataset.train) >= 2000 else 32
        fields = {
            "batch_size": batch_size,
            "epochs": min(5 * _EPOCHS, max(_EPOCHS, _FEWEST_STEPS * batch_size // len(dataset.train))),
            "optim.lr": 5e-5,  # heavy fine-tuning hurts the rare classes (Shi et al., 2024)
            "loss.name": "ce" if self.natural_frequencies else "la",
        }
        return self._config(dataset, on_cpu, fields | _AUGMENTATION[self.augment or "light"])

    def _config(self, dataset: Dataset, on_cpu: bool, fields: dict[str, Any]) -> ConfigDict:
        assert dataset.train.shapes is not None
        usual_side = float(np.median(dataset.train.shapes.max(1)))
        size = self.size or int(np.clip(_MOST_ENLARGEMENT * usual_side // _PATCH * _PATCH, 4 * _PATCH, _FULL_SIZE))
        pixels = size**2 * sum(map(len, dataset.splits.values()))
        model = self.model or ("deit_t" if on_cpu and pixels > _MOST_CPU_PIXELS else "deit_s")
        config = build("pretrained", source="custom", model=model)
        data = {"data.validation": _VALIDATION, "data.skip_unreadable": self.skip_unreadable}
        assign(config, data | {"input.size": size, "input.whole_frame": True} | fields)
        config.model.pretrained = self.weights or config.model.pretrained
        return resolve(config)
