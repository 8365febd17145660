"""CIFAR-10 and CIFAR-100 (Krizhevsky, 2009), in the binary or torchvision layout, extracted or not."""

import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from vitlt.data import tfds
from vitlt.data.dataset import Dataset, Split
from vitlt.data.download import download
from vitlt.errors import UserError

URL = "https://www.cs.toronto.edu/~kriz/"
_PIXELS = 3 * 32 * 32


@dataclass(frozen=True)
class Layout:
    folder: str
    archive: str
    train: tuple[str, ...]
    test: str
    names: str
    label_bytes: int = 0  # in a binary row; 0 for pickles

    @property
    def files(self) -> tuple[str, ...]:
        return (*self.train, self.test, self.names)


_BATCHES = tuple(f"data_batch_{i}" for i in range(1, 6))
_BINARY_BATCHES = tuple(f"{name}.bin" for name in _BATCHES)
LAYOUTS = {
    "cifar10": (
        Layout(
            "cifar-10-batches-bin", "cifar-10-binary.tar.gz", _BINARY_BATCHES, "test_batch.bin", "batches.meta.txt", 1
        ),
        Layout("cifar-10-batches-py", "cifar-10-python.tar.gz", _BATCHES, "test_batch", "batches.meta"),
    ),
    "cifar100": (
        Layout("cifar-100-binary", "cifar-100-binary.tar.gz", ("train.bin",), "test.bin", "fine_label_names.txt", 2),
        Layout("cifar-100-python", "cifar-100-python.tar.gz", ("train",), "test", "meta"),
    ),
}
SHA256 = {
    "cifar10": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    "cifar100": "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
}


def read_cifar(name: str, folder: Path) -> Dataset:
    found = next(_find(name, folder), None)
    if found is None:
        if prepared := tfds.find_prepared(folder / name) or tfds.find_prepared(folder, name):
            return tfds.read_as_pixels(prepared)
        layout = LAYOUTS[name][0]
        found = layout, download(URL + layout.archive, folder / layout.archive, SHA256[name])
    layout, path = found
    try:
        files = {file: (path / file).read_bytes() for file in layout.files} if path.is_dir() else _unpack(path, layout)
        return _parse(layout, files)
    except (OSError, EOFError, KeyError, ValueError, zlib.error, tarfile.TarError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{path} is incomplete or damaged ({error}). Delete it, and vitlt downloads a fresh copy."
        ) from None


def _find(name: str, folder: Path) -> Iterator[tuple[Layout, Path]]:
    for layout in LAYOUTS[name]:
        if (folder / layout.folder).is_dir():
            yield layout, folder / layout.folder
        elif folder.name in (layout.folder, layout.archive) or (folder / layout.test).is_file():
            yield layout, folder
    yield from ((layout, folder / layout.archive) for layout in LAYOUTS[name] if (folder / layout.archive).is_file())


def _unpack(archive: Path, layout: Layout) -> dict[str, bytes]:
    """In memory, so that the data folder may be read-only."""
    files = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in layout.files and member.isfile() and (file := tar.extractfile(member)):
                files[name] = file.read()
    return files


def _parse(layout: Layout, files: Mapping[str, bytes]) -> Dataset:
    if layout.label_bytes:
        classes = files[layout.names].decode().split()
    else:
        meta = _unpickle(files[layout.names])
        classes = meta.get("fine_label_names") or meta["label_names"]

    def split(names: tuple[str, ...]) -> Split:
        rows, labels = map(np.concatenate, zip(*(_batch(name, files[name], layout) for name in names), strict=True))
        counts = np.bincount(labels, minlength=len(classes))
        if len(counts) != len(classes) or counts.min() != counts.max() or not counts.min():
            raise ValueError("its classes differ in size")
        return Split(labels.astype(np.int32), rows.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))

    return Dataset(tuple(classes), {"train": split(layout.train), "test": split((layout.test,))})


def _batch(name: str, content: bytes, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    if not layout.label_bytes:
        batch = _unpickle(content)
        return batch["data"], np.array(batch.get("fine_labels") or batch["labels"])
    if len(content) % (layout.label_bytes + _PIXELS):
        raise ValueError(f"{name} ends in the middle of an image")
    rows = np.frombuffer(content, np.uint8).reshape(-1, layout.label_bytes + _PIXELS)
    return rows[:, layout.label_bytes :], rows[:, layout.label_bytes - 1]


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to call. These may name only what rebuilds an array."""

    _ALLOWED = frozenset(
        {("numpy", "ndarray"), ("numpy", "dtype"), ("numpy._core.multiarray", "_reconstruct"), ("_codecs", "encode")}
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it would call {module}.{name}")
        return super().find_class(module, name)


def _unpickle(content: bytes) -> dict[str, Any]:
    return _ArraysOnly(io.BytesIO(content), encoding="latin1").load()  # the official files are from Python 2
