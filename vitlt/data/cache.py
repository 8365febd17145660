"""Arrays computed from single images, kept between commands under each image's digest."""

import hashlib
import logging
import os
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vitlt.errors import UserError
from vitlt.system.paths import cache_folder, make_own_folder

log = logging.getLogger(__name__)

_DEFAULT_GIGABYTES = "10"
_CHECKSUM_BYTES = 4


@dataclass(frozen=True)
class ImageCache:
    key: str  # all that the array depends on, other than the image
    shape: tuple[int, ...]
    dtype: type[np.generic]

    def count_missing(self, digests: np.ndarray) -> int:
        return sum(not path.exists() for path in self._paths(np.unique(digests)))

    def get(self, digests: np.ndarray, compute: Callable[[np.ndarray], Iterable[np.ndarray]]) -> np.ndarray:
        """An array for each image. `compute(rows)` yields those not yet kept, and each is kept as it comes."""
        limit, paths = _size_limit(), self._paths(digests)
        found = np.empty((len(digests), *self.shape), self.dtype)
        missing = [row for row, path in enumerate(paths) if not _read(path, found[row])]
        if not missing:
            return found
        with suppress(OSError):
            make_own_folder(_folder())
        failure = None
        for row, array in zip(missing, compute(np.array(missing)), strict=True):
            found[row] = array
            try:
                paths[row].write_bytes(_checksum(content := found[row].tobytes()) + content)
            except OSError as error:
                failure = error
        if failure:
            log.warning("Cannot write to %s (%s), so this work will be done again.", _folder(), failure.strerror)
        _trim(limit)
        return found

    def _paths(self, digests: np.ndarray) -> list[Path]:
        folder, kind = _folder(), hashlib.sha256(self.key.encode()).hexdigest()[:16]
        return [folder / f"{kind}-{digest:016x}" for digest in digests.tolist()]


def _folder() -> Path:
    return cache_folder() / "features"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _read(path: Path, into: np.ndarray) -> bool:
    """An entry that is cut short or damaged counts as missing."""
    try:
        saved = path.read_bytes()
    except OSError:
        return False
    content = saved[_CHECKSUM_BYTES:]
    if len(content) != into.nbytes or saved[:_CHECKSUM_BYTES] != _checksum(content):
        return False
    into[...] = np.frombuffer(content, into.dtype).reshape(into.shape)
    with suppress(OSError):
        path.touch()
    return True


def _size_limit() -> float:
    text = os.environ.get("VITLT_FEATURE_CACHE_GB") or _DEFAULT_GIGABYTES
    if not text.replace(".", "", 1).isdecimal():
        raise UserError(f"VITLT_FEATURE_CACHE_GB is '{text}'. Set it to a number of gigabytes, such as 10.")
    return float(text) * 1e9


def _trim(limit: float) -> None:
    """Deletes what has gone unused for longest."""
    with suppress(OSError):  # another command may be trimming too
        entries = [(path.stat(), path) for path in _folder().glob("*-*")]
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            limit -= status.st_size
            if limit < 0:
                path.unlink()
