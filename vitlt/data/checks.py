"""What can be wrong with labelled images: slips in the labels, files that fail, duplicates and leaks."""

import logging
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from vitlt.data.dataset import Dataset
from vitlt.data.images import NO_SCALE
from vitlt.data.preprocess import InputSpec
from vitlt.data.survey import Survey, survey
from vitlt.errors import UserError, itemise

log = logging.getLogger(__name__)

ACROSS_SPLITS, TWO_LABELS, REPEATED = (
    "in more than one split",
    "under more than one label",
    "within one class and split",
)


def class_problems(dataset: Dataset) -> list[str]:
    """Signs of a slip in the labels."""
    alike = defaultdict(list)
    for name in dataset.classes:
        number = re.fullmatch(r"0*(\d+)(\.0*)?", name)
        alike[number[1] if number else " ".join(name.split()).casefold().removesuffix(".0")].append(repr(name))
    problems = []
    if twins := [" and ".join(names) for names in alike.values() if len(names) > 1]:
        problems.append(itemise("These classes differ only in spelling; use one", twins))
    if "train" not in dataset.splits:
        return [*problems, "The data has no training images. Mark some rows, or name a folder, 'train'."]
    trained = dataset.counts() > 0
    for split in sorted(dataset.splits.keys() - {"train"}):
        present = dataset.counts(split) > 0
        if unknown := [dataset.classes[i] for i in np.flatnonzero(present & ~trained)]:
            problems.append(itemise(f"These classes are in {split} but not in train; rename or remove them", unknown))
            if absent := [dataset.classes[i] for i in np.flatnonzero(trained & ~present)]:
                problems.append(itemise(f"These classes are in train but not in {split}", absent))
    return problems


def checked(dataset: Dataset, skip_unreadable: bool, problems: list[str], inputs: InputSpec | None = None) -> Dataset:
    """The surveyed data set. Everything that is wrong with it, `problems` included, is reported at once.

    `inputs` is that of a finished model, whose scale then holds for these files too.
    """
    found = survey(dataset)
    found = _at_scale_of(inputs, found) if inputs else found
    if problems := problems + file_problems(found, skip_unreadable):
        raise UserError("\n".join(problems))
    if found.unreadable:
        log.warning(itemise("Leaving out these unreadable images", _faults(found)))
    return usable(found)


def file_problems(found: Survey, skip_unreadable: bool) -> list[str]:
    problems = []
    if found.missing:
        problems.append(itemise(f"These files are listed but not in {found.dataset.root}", found.missing))
    if found.unreadable and not skip_unreadable:
        cure = "These images are unreadable; repair them, or leave them out with --skip_unreadable"
        problems.append(itemise(cure, _faults(found), most=None))
    return problems


def _faults(found: Survey) -> list[str]:
    return [f"{name}: {why}" for name, why in found.unreadable.items()]


def usable(found: Survey) -> Dataset:
    reading = found.dataset.reading
    if deep := sum(int((~np.isnan(rows[:, 0])).sum()) for rows in found.deep.values()):
        black, white = found.dataset.pixel_range or (0, 65535)
        reading += (f"{deep:,} image(s) have more than 8 bits. {black:g} is read as black and {white:g} as white.",)
    return replace(found.dataset, skipped=found.unreadable, reading=reading)


def _at_scale_of(inputs: InputSpec, found: Survey) -> Survey:
    dataset, unreadable = found.dataset, dict(found.unreadable)
    if inputs.pixel_range is None and dataset.pixel_range:
        log.warning("These images do not fill 16 bits, but the model reads them as if they did. They may be too dark.")
        for name, split in found.dataset.splits.items():
            assert split.names is not None
            floats = found.deep[name][:, 2] == 1
            unreadable |= dict.fromkeys(split.names[floats], NO_SCALE)
            dataset = dataset.with_splits(**{name: split.take(~floats)})
    return replace(found, dataset=replace(dataset, pixel_range=inputs.pixel_range), unreadable=unreadable)


def duplicates(dataset: Dataset) -> dict[str, list[list[str]]]:
    """Sets of identical files, by what is wrong with them."""
    splits = list(dataset.splits.values())
    digests, labels, names = (
        np.concatenate([getattr(s, name) for s in splits]) for name in ("digests", "labels", "names")
    )
    sides = np.repeat(np.arange(len(splits)), [len(split) for split in splits])
    order = np.argsort(digests, kind="stable")
    _, firsts, sizes = np.unique(digests[order], return_index=True, return_counts=True)
    found: dict[str, list[list[str]]] = {ACROSS_SPLITS: [], TWO_LABELS: [], REPEATED: []}
    for first, size in zip(firsts[sizes > 1], sizes[sizes > 1], strict=True):
        rows = order[first : first + size]
        kinds = [kind for kind, values in ((ACROSS_SPLITS, sides), (TWO_LABELS, labels)) if np.ptp(values[rows])]
        for kind in kinds or [REPEATED]:
            found[kind].append(names[rows].tolist())
    return {kind: sorted(sets) for kind, sets in found.items() if sets}


def warn_of_two_labels(dataset: Dataset) -> None:
    if sets := duplicates(dataset).get(TWO_LABELS):
        heading = f"Identical files are {TWO_LABELS}; keep each under the right one"
        log.warning(itemise(heading, [" = ".join(names) for names in sets], 5))


def without_leaks(dataset: Dataset) -> Dataset:
    """Given splits may share files or groups. The copy in the later split stays, so nothing measured was trained on."""
    skipped = dict(dataset.skipped)
    for earlier, later in (("train", "val"), ("train", "test"), ("val", "test")):
        if earlier in dataset.splits and later in dataset.splits:
            ours, theirs = dataset.splits[earlier], dataset.splits[later]
            assert ours.names is not None and ours.digests is not None and theirs.digests is not None
            leaks = np.isin(ours.digests, theirs.digests)
            if ours.groups is not None and theirs.groups is not None:
                held = set(theirs.groups) - {""}
                leaks |= np.array([group in held for group in ours.groups], bool)
            if leaks.any():
                reason = f"the same file or group is in {later}"
                log.warning(itemise(f"Leaving these out of {earlier}, since {reason}", ours.names[leaks].tolist(), 5))
                skipped |= dict.fromkeys(ours.names[leaks], reason)
                dataset = dataset.with_splits(**{earlier: ours.take(~leaks)})
    splits = {name: split for name, split in dataset.splits.items() if len(split) or name == "train"}
    return replace(dataset, splits=splits, skipped=skipped)


def check_trainable(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        raise UserError(
            f"The data has one class, {dataset.classes[0]!r}. Give the folder that holds the class folders."
        )
    if empty := [dataset.classes[i] for i in np.flatnonzero(dataset.counts() == 0)]:
        raise UserError(itemise("These classes have no usable training image; add some, or remove the class", empty))
