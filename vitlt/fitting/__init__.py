"""`vitlt fit`: from a folder of images to a model and an honest account of it.

read -> features -> groups of repeated shots -> folds -> out-of-fold scores -> refit on all
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from vitlt.errors import UserError, suggestion


@dataclass(frozen=True)
class FitResult:
    workdir: Path  # which `vitlt.load` takes
    report: Path
    balanced_top1: float
    balanced_top1_interval: tuple[float, float]
    summary: list[str]  # any warnings, then how good the model is, how sure that is, and what to do next
    changes: list[str]  # since the model that the folder held before
    scores: dict[str, Any] = field(repr=False)  # all of `result.json`


def fit(data: str | Path, workdir: str | Path | None = None, **options: Any) -> FitResult:
    """Fits a model to labelled images, and writes it with a report. `options` are the flags of `vitlt fit`."""
    from vitlt.fitting.options import Options
    from vitlt.fitting.reading import read, workdir_for

    known = [option.name for option in fields(Options)]
    if unknown := [name for name in options if name not in known]:
        raise UserError(f"fit has no option '{unknown[0]}'.{suggestion(unknown[0], known)}")
    chosen = Options(**options)
    dataset = read(data, chosen)

    from vitlt.fitting.run import fit_dataset  # imports JAX, which a mistake above should not wait for

    return fit_dataset(dataset, chosen, data, workdir_for(data, workdir))
