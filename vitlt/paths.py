"""Where vitlt keeps things outside a run folder, and how it writes a file that must not be half there."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("VITLT_CACHE_DIR") or platformdirs.user_cache_dir("vitlt"))


def data_folder(given: str | Path | None) -> Path:
    return Path(given or os.environ.get("VITLT_DATA_DIR") or cache_folder() / "data").expanduser().absolute()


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
