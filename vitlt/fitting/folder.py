"""The folder that `fit` writes. A new model replaces the one there only when it is whole, and that one is kept."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vitlt.errors import UserError
from vitlt.fitting.history import Known
from vitlt.runs.folder import Row, RunDir, locked, read_json, read_versioned, require_empty
from vitlt.runs.trained import read_trained
from vitlt.system.paths import read_arrays

log = logging.getLogger(__name__)

_FILES = ("model.safetensors", "model.json", "predictions.npz", "folds.csv", "review.csv", "gallery.json", "known.npz")
_FORMAT_1 = ("config.json", "fit.json", "checkpoints", "mistakes", "metrics.jsonl", "tensorboard", "trained_on.npz")


@dataclass(frozen=True)
class FitFolder:
    path: Path

    @property
    def scratch(self) -> Path:
        return self.path / ".fit"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with locked(self.path):
            if not self.scratch.is_dir() and "fit" not in self.result() and not self._is_format_1():
                require_empty(self.path)
            for record in (self.path / "model.json", self.path / "config.json"):
                if self._json(record.name).get("format_version"):
                    read_versioned(record, "")  # refuses the folder of a newer vitlt
            if RunDir(self.path).started and not self._is_format_1():
                raise UserError(f"{self.path} holds a training run. Use another --workdir.")
            self.scratch.mkdir(exist_ok=True)
            yield

    def result(self) -> Row:
        """Empty if there is none that can be read."""
        return self._json("result.json")

    def known(self) -> Known | None:
        with suppress(UserError, TypeError):
            return Known(**read_arrays(self.path / "known.npz"))
        return None

    def is_whole(self) -> bool:
        try:
            read_trained(self.path)
        except UserError:
            log.warning("The model in %s is damaged or missing, so it is being made again.", self.path)
            return False
        return bool(self.known() and self._json("gallery.json")) and all((self.path / f).exists() for f in _FILES)

    def staging(self) -> Path:
        """An empty folder to write the next model's files in."""
        shutil.rmtree(folder := self.scratch / "next", ignore_errors=True)
        folder.mkdir()
        return folder

    def place_for_earlier(self) -> Path | None:
        if not self._present():
            return None
        numbers = [int(entry.name) for entry in (self.path / "earlier").glob("*") if entry.name.isdecimal()]
        return self.path / "earlier" / str(max(numbers, default=0) + 1)

    def publish(self, staged: Path) -> None:
        """`result.json` leaves first and arrives last, so it never describes another model."""
        if earlier := self.place_for_earlier():
            earlier.mkdir(parents=True)
            for path in self._present():
                path.rename(earlier / path.name)
        (self.scratch / "options.json").unlink(missing_ok=True)
        for name in (*_FILES, "result.json"):
            (staged / name).rename(self.path / name)
        staged.rmdir()

    def _present(self) -> list[Path]:
        names = ("result.json", *_FILES, "report", "evaluations", *(_FORMAT_1 if self._is_format_1() else ()))
        return [self.path / name for name in names if (self.path / name).exists()]

    def _is_format_1(self) -> bool:
        return (self.path / "fit.json").exists() or (self.scratch / "options.json").exists()

    def _json(self, name: str) -> Row:
        with suppress(UserError, FileNotFoundError):
            return read_json(self.path / name)
        return {}
