"""Measures a finished model, never on an image that trained or chose it."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from vitlt.config.fields import spec_from
from vitlt.data.dataset import Columns, Dataset, Split
from vitlt.errors import UserError, itemise
from vitlt.evaluation import gallery, metrics
from vitlt.evaluation.account import account
from vitlt.inference.frequencies import Frequencies
from vitlt.inference.model import Model, Outputs, Scores
from vitlt.runs.used import Used

log = logging.getLogger(__name__)
_NO_TEST_SET = "This model has no test set of its own. Give a folder or a CSV of labelled images."


@dataclass(frozen=True)
class Evaluation:
    """`scores` has the keys of `result.json`; each is also an attribute, as in `evaluation.balanced_top1`."""

    classes: list[str]
    scores: dict[str, Any] = field(repr=False)
    predictions: metrics.Predictions = field(repr=False)
    names: list[str] | None = field(repr=False)  # of the images, if they are files
    left_out: int  # images that had trained or chosen the model
    confusions: Callable[[], list[dict[str, Any]]] = field(repr=False)  # draws the pictures for a page

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("scores", ()):
            raise AttributeError(f"An evaluation has no {name!r}.")
        return self.scores[name]


def evaluate(
    run: str | Path | Model,
    data: str | Path | None = None,
    *,
    data_dir: str | Path | None = None,
    skip_unreadable: bool = False,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    frequencies: Frequencies | None = None,
) -> Evaluation:
    """Scores on `data`, or its test split if it has one. Without it, on the run's own test set, in `data_dir`."""
    model = run if isinstance(run, Model) else Model.load(run)
    trained, columns = model.trained, Columns(path_column, label_column, group_column)
    if data and data_dir:
        raise UserError("Give other images, or --data_dir for the run's own test set, but not both.")
    if data or not trained.data:
        if not (path := data or data_dir or trained.data_path):
            raise UserError(_NO_TEST_SET)
        dataset, split, seen = labelled_images(model, Path(path).expanduser(), columns, skip_unreadable)
        if seen.all():
            raise UserError(f"{path} has no readable image that is new to this model. Give it new ones.")
        if left_out := int(seen.sum()):
            log.warning(
                "Leaving out %d image(s) that trained or chose this model, or share a group with one.", left_out
            )
        split = split.take(~seen)
    elif skip_unreadable or columns != Columns():
        raise UserError("--skip_unreadable and the columns are for other images; the run's own test set is fixed.")
    else:
        dataset, split, left_out = *own_test_set(model, data_dir), 0
    if frequencies and frequencies != "estimate":
        model = model.with_frequencies(frequencies)
    scored, groups = _scored(model, dataset, split, find_repeats=bool(data) or trained.source == "custom")
    if frequencies == "estimate":
        model = model.with_estimated_frequencies(scored)
    verdicts = model.verdicts(scored)
    confidence = verdicts.probabilities[np.arange(len(split)), verdicts.labels]
    predictions = metrics.Predictions(
        split.labels, verdicts.labels, confidence, model.decisions.adjusted(scored.logits)
    )
    tail_counts = dataset.tail_counts or trained.tail_counts
    scores = metrics.score(predictions, np.array(trained.train_counts), trained.source, tail_counts)
    scores |= account(verdicts.probabilities, verdicts.labels, split.labels, model.classes, groups)
    scores["unfamiliar"] = float(verdicts.unfamiliar.mean()) if model.decisions.unfamiliar else None
    if point := model.decisions.operating_point:
        stopped, normal = verdicts.labels != point.normal, split.labels == point.normal
        for name, rows in (("caught", ~normal), ("false_alarms", normal)):
            scores[name] = float(stopped[rows].mean()) if rows.any() else None
    names = None if split.names is None else list(split.names)
    pictures = partial(gallery.confusions, dataset, split, *verdicts[:2], model.classes, model.explain)
    return Evaluation(model.classes, scores, predictions, names, left_out, pictures)


def _scored(model: Model, dataset: Dataset, split: Split, find_repeats: bool) -> tuple[Scores, np.ndarray | None]:
    """The images' scores, and their groups of repeated shots."""
    if not find_repeats:
        return model.scored(model.split_outputs(dataset, split)), None
    from vitlt.evaluation.repeats import split_groups  # slow to import

    columns, embeddings = known.columns if (known := model.decisions.unfamiliar) else slice(None), []

    def rows() -> Iterator[Outputs]:
        for row in model.split_outputs(dataset, split):
            embeddings.append(row.features[columns].copy())
            yield row

    return model.scored(rows()), split_groups(dataset, split, np.array(embeddings, np.float32))


def own_test_set(model: Model, data_dir: str | Path | None) -> tuple[Dataset, Split]:
    from vitlt.data.load import DataSpec, load_as_recorded  # slow to import, and `predict` does without it

    if not model.trained.data:
        raise UserError(_NO_TEST_SET)
    spec = spec_from(DataSpec, model.trained.data)  # type: ignore[arg-type]
    dataset = load_as_recorded(spec, data_dir or model.trained.data_path, model.trained.fingerprint or "")
    if dataset.fingerprint != model.trained.fingerprint:
        raise UserError("This is not the data that the run was split from, or it has changed. Check --data_dir.")
    return dataset, dataset.splits["test"]


def labelled_images(
    model: Model, path: Path, columns: Columns | None = None, skip_unreadable: bool = False
) -> tuple[Dataset, Split, np.ndarray]:
    """Their most held-out split, under the model's labels, and which of its rows the model has used."""
    from vitlt.data.checks import checked
    from vitlt.data.custom import read_custom

    dataset = read_custom(path, columns)
    name = next(name for name in ("test", "val", "train") if name in dataset.splits)
    dataset = replace(dataset, splits={name: dataset.splits[name]})
    index = {label: i for i, label in enumerate(model.classes)}
    present = [dataset.classes[i] for i in np.flatnonzero(dataset.counts(name))]
    unknown = [label for label in present if label not in index]
    cure = "rename or remove them, or give the run's own data with --data_dir"
    problems = [itemise(f"The model does not know these classes; {cure}", unknown)] if unknown else []
    dataset = checked(dataset, skip_unreadable, problems, model.trained.members[0].inputs)
    for sentence in dataset.reading:
        log.info(sentence)
    split = dataset.splits[name]
    ours = np.array([index.get(label, -1) for label in dataset.classes], np.int32)
    return dataset, replace(split, labels=ours[split.labels]), _seen(model, split)


def _seen(model: Model, split: Split) -> np.ndarray:
    from vitlt.config.recipes import NATIVE_SIZES
    from vitlt.data.subsets import units_of

    trained, run = model.trained, model.run
    if trained.source in NATIVE_SIZES or not len(split):  # those are not files
        return np.zeros(len(split), bool)
    saved = vars(trained.used) if trained.used else run.trained_on() if run else {}
    none = np.array([], np.uint64)
    seen = Used(saved.get("digests", none), saved.get("groups", none)).covers(split)
    if run and "groups" not in saved and (not run.finished or "validation" in run.result()):
        # Format 1 did not record validation images. Among the run's own, only its test images are known to be new.
        if seen.any():
            log.warning("This run does not record its validation images, so only its own test images are scored.")
            return ~np.isin(split.names, run.predictions()["names"] if run.finished else [])  # type: ignore[arg-type]
        log.warning("This run does not record its validation images. Make sure that none is among these.")
    units = units_of(split)  # a group that has a used file was used, whatever it is called now
    return np.isin(units, units[seen])
