"""Image classifiers for imbalanced data. Each function here does what the command of its name does."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from vitlt import study
    from vitlt.data.inspection import inspect
    from vitlt.fitting import fit
    from vitlt.inference import evaluate
    from vitlt.inference.model import Model
    from vitlt.training.api import train

__version__ = "0.2.0"
__all__ = ["evaluate", "fit", "inspect", "load", "study", "train"]

# Imported on first use: JAX takes a second, which `vitlt --help` should not pay.
_HOMES = {"evaluate": "inference", "fit": "fitting", "inspect": "data.inspection", "train": "training.api"}


def __getattr__(name: str) -> Any:
    if name == "study":
        return import_module("vitlt.study")
    if name not in _HOMES:
        raise AttributeError(f"module 'vitlt' has no attribute {name!r}")
    return getattr(import_module(f"vitlt.{_HOMES[name]}"), name)


def load(run: "str | Path") -> "Model":
    """The model in a run folder, with that run's own preprocessing."""
    from vitlt.inference.model import Model

    return Model.load(run)
