"""A study's runs, by name. A sweep adds its last ones when its candidates have finished."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import mean

from ml_collections import ConfigDict

from vitlt.config.fields import assign, from_json
from vitlt.runs.study_folder import CellRecord, StudyDir, TableRecord
from vitlt.study.cells import Cell
from vitlt.study.format_1 import Format1

_VALIDATION = 0.1


@dataclass
class Study:
    folder: StudyDir
    files: list[Path]  # that may register code, which a worker process needs too
    seeds: range
    tables: list[TableRecord] = field(default_factory=list)
    configs: dict[str, ConfigDict] = field(default_factory=dict)  # by folder name
    undecided: list[tuple[CellRecord, Cell]] = field(default_factory=list)

    @cached_property
    def format_1(self) -> Format1:
        return Format1(self.folder)

    def config_of(self, cell: Cell, alternative: str) -> ConfigDict:
        return cell.config(alternative, crop_own_images=self.format_1.crops_own_images())

    def _seeded(self, config: ConfigDict) -> dict[str, ConfigDict]:
        configs = (from_json(config.to_dict() | {"seed": seed}) for seed in self.seeds)
        return {self.folder.name_of(seeded): seeded for seeded in configs}

    def add_runs(self, config: ConfigDict) -> dict[str, str]:
        """Returns each seed's folder name."""
        runs = self._seeded(config)
        self.configs |= runs
        return {str(seeded.seed): name for name, seeded in runs.items()}

    def add_sweep(self, record: CellRecord, cell: Cell) -> None:
        candidates = {words: self.config_of(cell, words) for words in cell.alternatives}
        for config in candidates.values():
            assign(config, {"data.validation": config.data.validation or _VALIDATION})
        # A tenth of a long tail has next to no rare images. But format 1 chose on that, and its sweeps go on as begun.
        begun = self.format_1.has_any(name for config in candidates.values() for name in self._seeded(config))
        for words, config in candidates.items():
            if config.data.rho is not None and not begun:
                assign(config, {"data.balanced_validation": True})
            record.candidates[words] = list(self.add_runs(config).values())
        self.undecided.append((record, cell))

    def decide(self) -> bool:
        """Gives each cell whose candidates have finished the run, on all the data, of its best one on validation."""
        waiting, self.undecided = self.undecided, []
        for record, cell in waiting:
            runs = {words: list(map(self.folder.run, names)) for words, names in record.candidates.items()}
            if all(run.finished for seeds in runs.values() for run in seeds):
                record.chosen = max(
                    runs, key=lambda words: mean(run.result()["validation"]["balanced_top1"] for run in runs[words])
                )
                record.runs = self.add_runs(self.config_of(cell, record.chosen))
            else:
                self.undecided.append((record, cell))
        return len(self.undecided) < len(waiting)
