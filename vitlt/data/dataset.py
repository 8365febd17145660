"""Labelled images in splits, whatever they came from."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Split:
    """Columns with a row for each image. It has either `pixels`, or `names` that the data set can read."""

    labels: np.ndarray
    pixels: np.ndarray | None = None
    names: np.ndarray | None = None
    groups: np.ndarray | None = None  # rows with the same text, unless it is empty, show one object
    shapes: np.ndarray | None = None  # upright height and width
    digests: np.ndarray | None = None  # of the file's bytes

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Split":
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return Split(**{name: values[rows] for name, values in columns.items() if values is not None})


@dataclass(frozen=True)
class Columns:
    """The headings that a user has named in a label file. Blank ones are worked out."""

    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None


def digest_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


@dataclass(frozen=True)
class Files:
    root: Path

    def read(self, name: str) -> bytes:
        with open(os.path.join(self.root, name), "rb", buffering=0) as file:  # pathlib is slow for tiny files
            return file.read()


@dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    splits: dict[str, Split]  # "train", and any of "val" and "test"
    read: Callable[[str], bytes] = Files(Path()).read
    root: Path | None = None  # that names are relative to, when they are files
    skipped: dict[str, str] = field(default_factory=dict)  # what was left out, and why
    tail_counts: list[int] | None = None  # of the long tail, if this is its balanced control
    pixel_range: tuple[float, float] | None = None  # black and white, in files of more than 8 bits
    reading: tuple[str, ...] = ()  # sentences that say how the data was read

    @property
    def train(self) -> Split:
        return self.splits["train"]

    def counts(self, split: str = "train") -> np.ndarray:
        return np.bincount(self.splits[split].labels, minlength=len(self.classes))

    def with_splits(self, **splits: Split) -> "Dataset":
        return replace(self, splits=self.splits | splits)

    @cached_property
    def fingerprint(self) -> str:
        """Of the content, so it survives a copy and notices an edit."""
        digest = hashlib.sha256(json.dumps(self.classes).encode())
        for array in self._content():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]

    def _content(self) -> Iterator[np.ndarray]:
        for _, split in sorted(self.splits.items()):
            content = split.digests if split.pixels is None else split.pixels
            assert content is not None
            yield from (np.array([len(split)], np.int64), split.labels.astype(np.int32), content)
