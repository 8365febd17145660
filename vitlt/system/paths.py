"""Where vitlt keeps things outside a run folder, and how it writes a file that must not be half there."""

import io
import os
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import platformdirs

from vitlt.errors import UserError

OWN_MARK = ".vitlt"


def cache_folder() -> Path:
    return Path(os.environ.get("VITLT_CACHE_DIR") or platformdirs.user_cache_dir("vitlt"))


def data_folder(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("VITLT_DATA_DIR") or cache_folder() / "data").expanduser().absolute()


def make_own_folder(folder: Path) -> None:
    """Makes a folder for vitlt's output, marked so that it is never read as data. One in use is left unmarked."""
    folder.mkdir(parents=True, exist_ok=True)
    if all(entry.name.startswith(".") for entry in folder.iterdir()):
        (folder / OWN_MARK).touch()


def write_whole(path: Path, content: str | bytes) -> None:
    """A kill or a full disk leaves the old file or the new one, never a part."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    write_whole(path, buffer.getvalue())


def read_arrays(path: Path, cure: str = "Delete it, and run the command again.") -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))
    except (FileNotFoundError, EOFError, ValueError, BadZipFile, zlib.error):
        raise UserError(f"{path} is damaged or missing. {cure}") from None
