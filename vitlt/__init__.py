"""Image classifiers for imbalanced data. `vitlt.load(run)` gives a trained one."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vitlt.inference.model import Model

__version__ = "0.1.0"


def load(run: str | Path) -> "Model":
    """The model in a run folder, with that run's own preprocessing."""
    from vitlt.inference.model import Model  # JAX takes a second to import, which `vitlt --help` should not pay

    return Model.load(run)
