"""The images that `fit` learns from and the test images that it must not, with all that can be refused early."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from vitlt.data.dataset import Columns, Dataset, Split
from vitlt.data.load import load_as_given
from vitlt.decisions import images_needed
from vitlt.errors import UserError, suggestion
from vitlt.evaluation.repeats import connect, given_pairs
from vitlt.fitting.folds import FEWEST_IMAGES, assign_folds
from vitlt.fitting.options import Options


def workdir_for(data: str | Path, workdir: str | Path | None) -> Path:
    return Path(workdir or Path("runs") / Path(data).expanduser().resolve().stem).expanduser()


def read(data: str | Path, options: Options) -> Dataset:
    """It has "train", and "test" if the user gave one."""
    columns = Columns(options.path_column, options.label_column, options.group_column)
    dataset = _without_validation(load_as_given(data, columns, options.skip_unreadable))
    train = dataset.train
    assert train.digests is not None
    folds = assign_folds(train.labels, connect(len(train), given_pairs(train)), train.digests)
    if folds.measurable.sum() < 2:
        raise UserError(
            f"Too few images. The minimum is two classes with {FEWEST_IMAGES} images each, which are not all one file "
            f"or one group; {folds.measurable.sum()} of these classes meet that. Add more."
        )
    if options.normal is not None:
        if options.normal not in dataset.classes:
            raise UserError(
                f"--normal names no class: '{options.normal}'.{suggestion(str(options.normal), dataset.classes)}"
            )
        if not folds.measurable[normal := dataset.classes.index(options.normal)]:
            raise UserError(f"Too few images of '{options.normal}': --normal takes {FEWEST_IMAGES} or more. Add some.")
        others = len(np.unique(folds.groups[folds.counted & (train.labels != normal)]))
        if options.catch and others < images_needed(options.catch):
            raise UserError(
                f"Too few images to promise a catch of {options.catch:g}: that takes {images_needed(options.catch):,} "
                f"distinct ones outside '{options.normal}', and there are {others:,}. Add more, or lower --catch."
            )
    return dataset


def joined(first: Split, second: Split) -> Split:
    def column(split: Split, name: str) -> np.ndarray:
        values = getattr(split, name)
        return np.full(len(split), "") if values is None else values  # only the groups can be given for one alone

    names = [c.name for c in fields(Split) if any(getattr(split, c.name) is not None for split in (first, second))]
    return Split(**{name: np.concatenate([column(first, name), column(second, name)]) for name in names})


def _without_validation(dataset: Dataset) -> Dataset:
    splits = dataset.splits
    if "val" not in splits:
        return dataset
    if "test" in splits:
        splits = {"train": joined(dataset.train, splits["val"]), "test": splits["test"]}
        note = "The validation images are learnt from too, since cross-validation takes their place."
    else:
        splits = {"train": dataset.train, "test": splits["val"]}
        note = "The validation images serve as the test set, since there is no other."
    return replace(dataset, splits=splits, reading=(*dataset.reading, note))
