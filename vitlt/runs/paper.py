"""The 115 runs of Li, Duggal and Chau, and their published accuracies, which are only ever shown as the paper's."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib import resources

from ml_collections import ConfigDict

from vitlt.config import load_config
from vitlt.runs.identity import differences, settings


@dataclass(frozen=True)
class PaperRun:
    config: str
    words: tuple[str, ...]
    top1: float
    tables: tuple[int, ...]

    @property
    def spec(self) -> str:
        return f"{self.config}:{','.join(self.words)}"


@cache
def paper_runs() -> list[PaperRun]:
    runs = []
    for row in csv.DictReader((resources.files("vitlt.runs") / "paper_results.csv").read_text().splitlines()):
        imagenet = row["dataset"] == "imagenet"
        config = "imagenet" if imagenet and row["rho"] == "1" else f"{row['dataset']}_lt"
        method = row["method"] + ("" if row["method"] == "rw" else row["start_epoch"])
        words = [row["model"], method, "" if imagenet else f"rho={row['rho']}", row["beta"] and f"beta={row['beta']}"]
        runs.append(
            PaperRun(config, tuple(filter(None, words)), float(row["top1"]), tuple(map(int, row["tables"].split())))
        )
    return runs


@cache
def _settings(spec: str) -> dict[str, object]:
    return settings(load_config(spec), without=("seed", "precision"))


def paper_figure(config: ConfigDict) -> float | None:
    """The published accuracy, if `config` is one of the paper's runs, with any seed."""
    ours = settings(config, without=("seed", "precision"))
    alike = (
        run for run in paper_runs() if run.words[0] == config.model.name and run.config.startswith(config.data.source)
    )
    return next((run.top1 for run in alike if not differences(ours, _settings(run.spec))), None)
