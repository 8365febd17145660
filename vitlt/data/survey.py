"""Reads every image once before training: is it there, does it decode, how large and deep is it, and its digest."""

import errno
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlt.data.dataset import Dataset, digest_of
from vitlt.data.depth import choose_range, extremes_of
from vitlt.data.images import Unreadable, decode, open_image, stored_values, upright_shape
from vitlt.errors import UserError
from vitlt.system.host import cpu_count
from vitlt.system.paths import cache_folder, read_arrays, write_arrays
from vitlt.system.progress import progress_bar

_CHUNK = 64
_CACHE_VERSION = b"2"
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL)

Findings = dict[str, np.ndarray]  # a row for each image; one that has not been read has a shape of zeros


@dataclass(frozen=True)
class Survey:
    dataset: Dataset  # with shapes, digests and its pixel range, and without the images below
    missing: list[str]
    unreadable: dict[str, str]
    deep: dict[str, np.ndarray]  # by split, `depth.Extremes` for each image; NaN for those of 8 bits


def survey(dataset: Dataset) -> Survey:
    splits, missing, deep = {}, [], {}
    unreadable: dict[str, str] = {}
    for name, split in dataset.splits.items():
        assert split.names is not None
        names, cache = split.names, None
        if dataset.root:
            stamps = np.array([_stamp(f"{dataset.root}", file) for file in split.names])
            present = stamps[:, 0] >= 0
            missing += split.names[~present].tolist()
            split, names = split.take(present), names[present]
            cache = _cache_file(names, stamps[present])
        found, faults = _examine(dataset, names, cache, f"Checking {name} images")
        unreadable |= faults
        good = found["shapes"][:, 0] > 0
        splits[name] = replace(split, shapes=found["shapes"], digests=found["digests"]).take(good)
        deep[name] = found["extremes"][good]
    # The training images choose the scale, if any of them needs one.
    needing = [rows[~np.isnan(rows[:, 0])] for _, rows in sorted(deep.items(), key=lambda item: item[0] != "train")]
    pixel_range = choose_range(next((rows for rows in needing if len(rows)), np.empty(0)))
    return Survey(replace(dataset, splits=splits, pixel_range=pixel_range), missing, unreadable, deep)


def _stamp(root: str, name: str) -> tuple[int, int, int]:
    try:
        status = os.stat(os.path.join(root, name))
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno not in _ABSENT:
            raise _failed_for_now(name, error) from None
        return -1, -1, -1
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _failed_for_now(name: str, error: Exception) -> UserError:
    cause = "out of memory" if isinstance(error, MemoryError) else getattr(error, "strerror", None) or repr(error)
    return UserError(f"Reading {name} failed ({cause}), though the file may be sound. Fix that, and run again.")


def _cache_file(names: np.ndarray, stamps: np.ndarray) -> Path:
    """Findings hold until a name, size or time changes."""
    key = hashlib.sha256(_CACHE_VERSION + os.fsencode("\0".join(names)) + stamps.tobytes()).hexdigest()
    return cache_folder() / "surveys" / f"{key[:32]}.npz"


def _examine(dataset: Dataset, names: np.ndarray, cache: Path | None, title: str) -> tuple[Findings, dict[str, str]]:
    """Only what was read well is remembered, so no failure outlives its cause."""
    found: Findings = {
        "shapes": np.zeros((len(names), 2), np.int32),
        "digests": np.zeros(len(names), np.uint64),
        "extremes": np.full((len(names), 3), np.nan),
    }
    if cache:
        with suppress(UserError, OSError):  # a cache that is absent or damaged only costs time
            found = read_arrays(cache)
    waiting, faults = np.flatnonzero(found["shapes"][:, 0] == 0), {}

    def examine_from(first: int) -> int:
        for row in waiting[first : first + _CHUNK].tolist():
            try:
                _examine_one(dataset.read(names[row]), found, row)
            except Unreadable as error:
                faults[names[row]] = str(error)
            except (PermissionError, IsADirectoryError) as error:
                faults[names[row]] = error.strerror or repr(error)
            except FileNotFoundError:  # in an archive, whose files have no stamps
                faults[names[row]] = "listed, but not there"
            except (OSError, MemoryError) as error:
                raise _failed_for_now(names[row], error) from None
        return min(first + _CHUNK, len(waiting))

    with ThreadPoolExecutor(cpu_count()) as pool, progress_bar(title, len(waiting)) as update:
        for done in pool.map(examine_from, range(0, len(waiting), _CHUNK)):
            update(done)
    if cache and len(faults) < len(waiting):
        with suppress(OSError):  # nor does a read-only home cost more than time
            cache.parent.mkdir(parents=True, exist_ok=True)
            write_arrays(cache, found)
    return found, dict(sorted(faults.items()))


def _examine_one(content: bytes, found: Findings, row: int) -> None:
    image = open_image(content)
    values = stored_values(image)
    shape = upright_shape(image)
    if values is None:
        decode(image, shrink=8)
    else:
        found["extremes"][row] = extremes_of(values)
    found["shapes"][row], found["digests"][row] = shape, digest_of(content)
