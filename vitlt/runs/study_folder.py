"""The study folder: `study.json` says which run in `runs/` fills each cell, and `failures/` why some did not."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from vitlt.errors import UserError
from vitlt.runs.claims import Claim, Finding
from vitlt.runs.folder import FORMAT_VERSION, RunDir, is_there, read_versioned, require_empty, write_json
from vitlt.runs.naming import folder_name
from vitlt.system.paths import write_whole


@dataclass
class CellRecord:
    row: str
    column: str
    model: str
    data: str
    rho: float | None
    runs: dict[str, str]  # seed: folder name. Empty until a choice between candidates is made.
    paper: float | None = None
    candidates: dict[str, list[str]] = field(default_factory=dict)  # words: folder names, trained with validation
    chosen: str | None = None


@dataclass
class TableRecord:
    title: str
    words: str
    cells: list[CellRecord]
    departures: list[str]  # from the paper's setting
    findings: list[Finding]
    metrics: list[str] = field(default_factory=lambda: ["accuracy"])

    @property
    def key(self) -> tuple[str, str]:
        return self.title, self.words

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "TableRecord":
        cells = [CellRecord(**cell) for cell in saved["cells"]]
        findings = [Finding(f["text"], [Claim(**claim) for claim in f["claims"]]) for f in saved["findings"]]
        fields: dict[str, Any] = saved | {"cells": cells, "findings": findings}
        return cls(**fields)


class StudyDir:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    @property
    def started(self) -> bool:
        return is_there(self.path / "study.json")

    def run(self, name: str) -> RunDir:
        return RunDir(self.path / "runs" / name)

    def name_of(self, config: ConfigDict) -> str:
        return folder_name(config, within=self.path / "runs")

    def all_runs(self) -> list[RunDir]:
        return [RunDir(path) for path in sorted(self.path.glob("runs/*"))]

    def tables(self) -> list[TableRecord]:
        path, cure = self.path / "study.json", "Restore it from a copy, or delete it and repeat the study."
        try:
            return [TableRecord.from_json(table) for table in read_versioned(path, cure)["tables"]]
        except (KeyError, TypeError):
            raise UserError(f"{path} is damaged. {cure}") from None

    def add_tables(self, tables: list[TableRecord]) -> None:
        """Earlier studies' tables stay, before these, unless one of these has the same title and words."""
        if not self.started:
            lost_manifest = any(run.started for run in self.all_runs())
            require_empty(self.path, besides=("runs", "failures", "report", "slurm") if lost_manifest else ())
        new = {table.key: table for table in tables}
        known = {old.key: old for old in (self.tables() if self.started else []) if old.key not in new} | new
        write_json(
            self.path / "study.json", {"format_version": FORMAT_VERSION, "tables": list(map(asdict, known.values()))}
        )

    def failure(self, name: str) -> str | None:
        path = self.path / "failures" / f"{name}.txt"
        return path.read_text("utf-8") if path.exists() else None

    def set_failure(self, name: str, cause: str | None) -> None:
        path = self.path / "failures" / f"{name}.txt"
        if cause is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(exist_ok=True)
            write_whole(path, cause)
