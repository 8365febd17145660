"""The run folder: its files, their formats and its lock. `docs/runs.md` describes them for users."""

import json
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import filelock
import numpy as np
from ml_collections import ConfigDict

from vitlt.config.fields import from_json
from vitlt.errors import UserError, itemise
from vitlt.runs.identity import differences, settings
from vitlt.runs.used import Used
from vitlt.system.paths import make_own_folder, read_arrays, write_arrays, write_whole

FORMAT_VERSION = 2
Row = dict[str, Any]
REMAKE = "Restore it from a copy, or delete the run's result.json and repeat the command that trained it."


@dataclass(frozen=True)
class DataRecord:
    fingerprint: str
    classes: list[str]
    train_counts: list[int]
    loading: str  # "device" or "stream"
    skipped: dict[str, str]
    tail_counts: list[int] | None = None
    pixel_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Record:
    """`config.json`: what the run is."""

    config: ConfigDict
    ingredients: dict[str, str]
    data: DataRecord
    steps_per_epoch: int
    format_version: int = FORMAT_VERSION

    def differences_from(self, other: "Record") -> list[str]:
        ours, theirs = settings(self.config), settings(other.config)
        found = [f"{path}: {theirs.get(path)!r} there, {ours.get(path)!r} here" for path in differences(ours, theirs)]
        if not found:
            found += [f"the {name} has been edited" for name in differences(self.ingredients, other.ingredients)]
            found += ["the images or labels have changed"] * (self.data.fingerprint != other.data.fingerprint)
        return found


class _Saved(dict[str, Any]):
    """A JSON object of ours. If it lacks a key that is asked for, the file has been edited."""

    def __init__(self, damaged: str, pairs: dict[str, Any]) -> None:
        super().__init__(pairs)
        self.damaged = damaged

    def __missing__(self, key: str) -> NoReturn:
        raise UserError(self.damaged)


def is_there(path: Path) -> bool:
    """`Path.exists` also says no when it cannot tell, as on a stale network mount, and work would be done again."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def read_json(path: Path, cure: str = "Restore it from a copy, or delete it to have it made again.") -> Row:
    damaged = f"{path} is damaged. {cure}"
    try:
        return _Saved(damaged, {**json.loads(path.read_bytes())})
    except (ValueError, TypeError):
        raise UserError(damaged) from None


def read_versioned(path: Path, cure: str) -> Row:
    saved = read_json(path, cure)
    version = saved.get("format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        cause = "was written by a newer vitlt. Upgrade" if version else "was not written by vitlt. Use another folder"
        raise UserError(f"{path} {cause}.")
    return saved


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder and holds it for this process. The system lets go if the process is killed."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        make_own_folder(folder)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"Another process is working in {folder}. Wait for it, or use another --workdir.") from None
    except OSError as error:
        raise UserError(f"Cannot write to {folder} ({error.strerror}). Use another --workdir.") from None
    try:
        yield
    finally:
        lock.release()


def require_empty(folder: Path, besides: Collection[str] = ()) -> None:
    if any(not entry.name.startswith(".") and entry.name not in besides for entry in folder.iterdir()):
        raise UserError(f"{folder} has other files in it. Use an empty or new --workdir.")


class RunDir:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.checkpoints = self.path.absolute() / "checkpoints"

    @property
    def started(self) -> bool:
        return is_there(self.path / "config.json")

    @property
    def finished(self) -> bool:
        return is_there(self.path / "result.json")

    def record(self) -> Record:
        if not self.started:
            raise UserError(f"{self.path} is not a run folder: it has no config.json.")
        saved = read_versioned(self.path / "config.json", "Restore it from a copy, or train again in a new folder.")
        data = DataRecord(**saved["data"])
        data = replace(data, pixel_range=data.pixel_range and (data.pixel_range[0], data.pixel_range[1]))
        config = from_json(saved["config"])
        return Record(config, saved["ingredients"], data, saved["steps_per_epoch"], saved["format_version"])

    def claim(self, record: Record, used: Used | None = None) -> None:
        """Makes this the folder of the run that `record` describes, unless it holds anything else."""
        if self.started:
            if found := record.differences_from(self.record()):
                raise UserError(
                    itemise(f"{self.path} holds a different run. Use another --workdir. Differences", found)
                )
        else:
            require_empty(self.path)
            saved = vars(record) | {"config": record.config.to_dict(), "data": asdict(record.data)}
            write_json(self.path / "config.json", saved)
        if used and len(used.digests) and not (self.finished and is_there(self.path / "trained_on.npz")):
            write_arrays(self.path / "trained_on.npz", vars(used))

    def trained_on(self) -> dict[str, np.ndarray]:
        """The fields of `Used`. Format 1 has only `digests`, and only of the training files."""
        return read_arrays(self.path / "trained_on.npz", REMAKE)

    def checkpoint_steps(self) -> list[int]:
        names = os.listdir(self.checkpoints) if is_there(self.checkpoints) else []
        return sorted(int(name) for name in names if name.isdecimal())

    def metrics(self, until_step: float = np.inf) -> list[Row]:
        path = self.path / "metrics.jsonl"
        # What follows the last newline is a line that a kill cut short.
        lines = path.read_bytes().split(b"\n")[:-1] if is_there(path) else []
        try:
            return [row for row in map(json.loads, lines) if row["step"] <= until_step]
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path} is damaged. Delete the line that is not a row of JSON, or the whole file."
            ) from None

    def write_metrics(self, rows: Iterable[Row]) -> None:
        write_whole(self.path / "metrics.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    def append_metrics(self, row: Row) -> None:
        with (self.path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(row) + "\n")

    def result(self) -> Row:
        return read_json(self.path / "result.json")

    def predictions(self) -> dict[str, np.ndarray]:
        return read_arrays(self.path / "predictions.npz", REMAKE)

    def write_result(self, result: Row, predictions: dict[str, np.ndarray]) -> None:
        """`result.json` goes last: it marks the run as finished."""
        write_arrays(self.path / "predictions.npz", predictions)
        write_json(self.path / "result.json", result)
