"""Reads every image once before training: is it there, does it decode, how large is it, and what is its digest."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from vitlt.data.dataset import Dataset, Split, digest_of
from vitlt.data.images import Unreadable, decode, open_image, upright_shape
from vitlt.system.host import cpu_count
from vitlt.system.paths import cache_folder, read_arrays, write_arrays
from vitlt.system.progress import progress_bar

_CHUNK = 64
_CACHE_VERSION = b"1"


@dataclass(frozen=True)
class Survey:
    dataset: Dataset  # with shapes and digests, and without the images below
    missing: list[str]
    unreadable: dict[str, str]


def survey(dataset: Dataset) -> Survey:
    splits, missing = {}, []
    unreadable: dict[str, str] = {}
    for name, split in dataset.splits.items():
        assert split.names is not None
        stamps = np.array([_stamp(f"{dataset.root}", file) for file in split.names]) if dataset.root else None
        if stamps is not None:
            present = stamps[:, 0] >= 0
            missing += split.names[~present].tolist()
            split, stamps = split.take(present), stamps[present]
        split, faults = _examine_once(dataset, split, stamps, f"Checking {name} images")
        assert split.names is not None and split.shapes is not None
        good = split.shapes[:, 0] > 0
        unreadable |= dict(zip(split.names[~good], faults.tolist(), strict=True))
        splits[name] = split.take(good)
    return Survey(replace(dataset, splits=splits), missing, unreadable)


def _stamp(root: str, name: str) -> tuple[int, int, int]:
    try:
        status = os.stat(os.path.join(root, name))
    except (OSError, ValueError):
        return -1, -1, -1
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _examine_once(dataset: Dataset, split: Split, stamps: np.ndarray | None, title: str) -> tuple[Split, np.ndarray]:
    """The findings for files are cached until a name, size or time changes."""
    assert split.names is not None
    if stamps is None:
        found = _examine(dataset, split.names, title)
    else:
        key = hashlib.sha256(_CACHE_VERSION + os.fsencode("\0".join(split.names)) + stamps.tobytes()).hexdigest()
        cache = cache_folder() / "surveys" / f"{key[:32]}.npz"
        if cache.exists():
            found = read_arrays(cache)
        else:
            found = _examine(dataset, split.names, title)
            with suppress(OSError):  # a read-only home only costs time
                cache.parent.mkdir(parents=True, exist_ok=True)
                write_arrays(cache, found)
    return replace(split, shapes=found["shapes"], digests=found["digests"]), found["faults"]


def _examine(dataset: Dataset, names: np.ndarray, title: str) -> dict[str, np.ndarray]:
    shapes, digests, faults = np.zeros((len(names), 2), np.int32), np.zeros(len(names), np.uint64), {}

    def examine_from(first: int) -> int:
        for row, name in enumerate(names[first : first + _CHUNK], first):
            try:
                content = dataset.read(name)
                image = open_image(content)
                shape = upright_shape(image)
                decode(image, shrink=8)
            except (Unreadable, OSError) as error:
                faults[row] = getattr(error, "strerror", None) or str(error)
            else:
                shapes[row], digests[row] = shape, digest_of(content)
        return row + 1

    with ThreadPoolExecutor(cpu_count()) as pool, progress_bar(title, len(names)) as update:
        for done in pool.map(examine_from, range(0, len(names), _CHUNK)):
            update(done)
    return {"shapes": shapes, "digests": digests, "faults": np.array([faults[row] for row in sorted(faults)], str)}
