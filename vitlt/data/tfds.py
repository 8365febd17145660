"""A data set that tensorflow-datasets has already prepared as ArrayRecord files. It is read without TensorFlow."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vitlt.data.dataset import Dataset, Split
from vitlt.data.images import decode
from vitlt.data.layouts.words import SPLIT_NAMES
from vitlt.errors import UserError


def find_prepared(folder: Path, name: str | None = None) -> Path | None:
    """`folder` or its newest version folder, if that is a prepared set, and of that name if one is given."""
    infos = [*sorted(folder.glob("[0-9]*.[0-9]*.[0-9]*/dataset_info.json")), *folder.glob("dataset_info.json")]
    # Hugging Face's data sets have a file of that name too, but no features.json.
    infos = [info for info in infos if info.with_name("features.json").exists()]
    if infos and name in (None, json.loads(infos[-1].read_bytes()).get("name")):
        return infos[-1].parent
    return None


def read_prepared(folder: Path) -> Dataset:
    os.environ.setdefault("NO_GCE_CHECK", "true")  # or it may probe a cloud metadata server
    import tensorflow_datasets as tfds  # slow to import
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # or it asks Google's servers about the data set
    try:
        builder = tfds.builder_from_directory(folder)
        classes = tuple(builder.info.features["label"].names)
        given = {SPLIT_NAMES[name]: name for name in builder.info.splits if name in SPLIT_NAMES}
        undecoded = {"image": tfds.decode.SkipDecoding()}
        sources = {split: builder.as_data_source(name, decoders=undecoded) for split, name in given.items()}
        splits = {split: _list(split, source) for split, source in sources.items()}
    except (KeyError, ValueError, NotImplementedError, OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot read {folder} ({str(error).splitlines()[0]}). It needs 'image' and 'label' features, "
            "and to be prepared with `tfds build --file_format=array_record`."
        ) from None

    def read(name: str) -> bytes:
        split, _, record = name.partition("/")
        return sources[split][int(record)]["image"]

    # A split whose labels are withheld has -1 throughout.
    return Dataset(classes, {name: split for name, split in splits.items() if split.labels.min() >= 0}, read)


def _list(split: str, source: Any) -> Split:
    records = [(record.get("id"), record["label"]) for record in source]
    listed = Split(
        np.array([label for _, label in records], np.int32),
        names=np.array([f"{split}/{i}" for i in range(len(records))], object),
    )
    # Records are stored in hash order. CIFAR's ids give back the archive's, which the long-tailed subset depends on.
    return listed if records[0][0] is None else listed.take(np.argsort([id_ for id_, _ in records], kind="stable"))


def read_as_pixels(folder: Path) -> Dataset:
    """For a set of small images of one size."""
    dataset = read_prepared(folder)

    def decoded(split: Split) -> Split:
        assert split.names is not None
        return Split(split.labels, np.stack([np.asarray(decode(dataset.read(name))) for name in split.names]))

    return replace(dataset, splits={name: decoded(split) for name, split in dataset.splits.items()})
