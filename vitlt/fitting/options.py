"""The few things that a user of `vitlt fit` may choose."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vitlt.config.models import pretrained_models
from vitlt.errors import UserError

AUGMENTATION: dict[str, dict[str, Any]] = {
    "none": {"augment.crop": "none", "augment.flip": False},
    "light": {"augment.crop": "none"},  # mirrored at random, and never cropped
    "strong": {"augment.min_area": 0.7, "augment.randaugment": 2, "augment.magnitude": 5.0},
}
SIZE_STEP, _LARGEST_SIZE = 16, 1024


@dataclass(frozen=True)
class Options:
    model: str | None = None
    size: int | None = None
    weights: str | Path | None = None
    minutes: float | None = None
    finetune: bool | None = None
    augment: str | None = None
    natural_frequencies: bool = False
    normal: str | None = None
    catch: float | None = None
    skip_unreadable: bool = False
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None

    def __post_init__(self) -> None:
        for name, known in (("model", pretrained_models()), ("augment", AUGMENTATION)):
            if getattr(self, name) not in (None, *known):
                raise UserError(f"--{name} is one of {', '.join(known)}; not {getattr(self, name)!r}.")
        for name, most in (("minutes", math.inf), ("catch", 1)):
            if (value := getattr(self, name)) is not None and not (isinstance(value, int | float) and 0 < value < most):
                raise UserError(f"--{name} is a number above 0{' and below 1' * (most == 1)}; not {value!r}.")
        if self.size is not None and self.size not in range(SIZE_STEP, _LARGEST_SIZE + 1, SIZE_STEP):
            raise UserError(f"--size is {self.size}, but must be a multiple of {SIZE_STEP}, up to {_LARGEST_SIZE}.")
        if self.augment and self.finetune is False:
            raise UserError("--augment has no effect with --no-finetune, since features are computed once. Drop one.")
        if self.weights and not self.model:
            raise UserError("--weights needs --model to say which model they are for.")
        if self.catch and self.normal is None:
            raise UserError("--catch needs --normal, to name the class that may pass.")

    @property
    def finetunes(self) -> bool:
        return bool(self.finetune or self.augment)

    @property
    def aim(self) -> str:
        return "plain accuracy" if self.natural_frequencies else "balanced accuracy"
