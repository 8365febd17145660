"""A trained model, for predictions on new images and for measuring it on labelled ones."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vitlt.config.checks import corrections
from vitlt.config.fields import from_json, spec_from
from vitlt.config.recipes import NATIVE_SIZES
from vitlt.data import stream
from vitlt.data.custom import read_custom
from vitlt.data.dataset import Dataset, Split
from vitlt.data.images import Unreadable, decode
from vitlt.data.load import DataSpec, checked, load_dataset
from vitlt.data.preprocess import fit
from vitlt.errors import UserError, itemise
from vitlt.evaluation import metrics, outputs
from vitlt.methods.heads import correct_head
from vitlt.models import Variables
from vitlt.runs.folder import RunDir
from vitlt.runs.trained import Trained, read_trained
from vitlt.system import sharding

log = logging.getLogger(__name__)

Picture = np.ndarray | Image.Image | str | Path


class Model:
    """Takes PIL images, file paths, or arrays: uint8, or floats from 0 to 1, as (height, width[, 3]). One or many."""

    def __init__(self, run: RunDir, trained: Trained) -> None:
        self.run, self.trained = run, trained
        self.classes: list[str] = trained.record.data.classes
        self._counts = np.array(trained.record.data.train_counts)

    @classmethod
    def load(cls, run: str | Path) -> "Model":
        trained = read_trained(run)
        trained.model()  # a model that is not registered should fail here, not at the first prediction
        return cls(RunDir(run), trained)

    def predict(self, images: Any) -> np.ndarray:
        """Probabilities: a row for each image, and a column for each of `classes`."""
        return metrics.softmax(self.logits(images))

    def classify(self, images: Any) -> list[str]:
        """The likeliest class of each image."""
        return [self.classes[i] for i in self.logits(images).argmax(1)]

    def logits(self, images: Any) -> np.ndarray:
        found = []
        for picture, outcome in self.each(_as_sequence(images)):
            if isinstance(outcome, Unreadable):
                raise UserError(f"Cannot read {picture if isinstance(picture, str | Path) else 'an image'}: {outcome}.")
            found.append(outcome)
        return np.array(found, np.float32).reshape(-1, len(self.classes))

    def each(self, pictures: Sequence[Picture]) -> Iterator[tuple[Picture, np.ndarray | Unreadable]]:
        """Each picture with its logits, or with why it has none. Memory does not grow with their number."""
        inputs, size = self.trained.inputs, outputs.batch_size_for(self.trained.inputs)
        faults: dict[int, Unreadable] = {}

        def load(start: int) -> np.ndarray:
            batch = np.zeros((len(pictures[start : start + size]), inputs.size, inputs.size, 3), np.uint8)
            for i in range(len(batch)):
                try:
                    batch[i] = self._pixels(pictures[start + i])
                except Unreadable as fault:
                    faults[start + i] = fault
            return batch

        starts = range(0, len(pictures), size)
        batches = stream.prefetched(load, starts) if len(starts) > 1 else map(load, starts)
        logits = (
            row for batch in outputs.outputs(self.trained.model(), inputs, self._variables, batches) for row in batch
        )
        for i, row in enumerate(logits):
            yield pictures[i], faults.pop(i, row)

    @cached_property
    def _variables(self) -> Variables:
        return sharding.replicate(self.trained.variables)

    def _pixels(self, picture: Picture) -> np.ndarray:
        if isinstance(picture, str | Path):
            try:
                return stream.fitted_file(Path(picture).read_bytes(), self.trained.inputs)
            except OSError as error:
                raise Unreadable(error.strerror) from None
        return fit(decode(picture if isinstance(picture, Image.Image) else _from_array(picture)), self.trained.inputs)

    def corrected(self, kind: str, tau: float = 1.0) -> "Model":
        """This model with post-hoc logit adjustment (`"la"`) or tau-normalisation (`"tau_norm"`)."""
        record, variables = self.trained.record, self.trained.variables
        if kind not in ("la", "tau_norm") or not 0 <= tau < np.inf:
            raise UserError("A correction is 'la' or 'tau_norm', with a tau of 0 or more.")
        if already := corrections(record.config):
            raise UserError(f"This model already has {already[0]}; a correction would count the imbalance twice.")
        params = variables["params"] | {"head": correct_head(variables["params"]["head"], kind, tau, self._counts)}
        config = from_json(record.config.to_dict() | {"correct": {"kind": kind, "tau": tau}})
        return Model(self.run, Trained(replace(record, config=config), variables | {"params": params}))

    def evaluate(self, data: str | Path, skip_unreadable: bool = False) -> dict[str, Any]:
        """Scores on labelled images: their test split if they have one, and never a file that the run trained on."""
        dataset = read_custom(Path(data).expanduser())
        name = next(name for name in ("test", "val", "train") if name in dataset.splits)
        dataset = replace(dataset, splits={name: dataset.splits[name]})
        index = {label: i for i, label in enumerate(self.classes)}
        unknown = [
            label
            for label, count in zip(dataset.classes, dataset.counts(name), strict=True)
            if count and label not in index
        ]
        cure = "rename or remove them, or give the run's own data with --data_dir"
        problems = [itemise(f"The model does not know these classes; {cure}", unknown)] if unknown else []
        split = checked(dataset, skip_unreadable, problems).splits[name]
        assert split.digests is not None
        from_files = self.trained.record.config.data.source not in NATIVE_SIZES
        seen = np.isin(split.digests, self.run.train_digests() if from_files else [])
        if seen.all():
            raise UserError(f"{data} has no readable image that this run did not train on. Give it new ones.")
        if seen.any():
            log.warning("Leaving out %d image(s) that this run trained on.", seen.sum())
        ours = np.array([index.get(label, -1) for label in dataset.classes], np.int32)
        return self._score(dataset, replace(split, labels=ours[split.labels]).take(~seen))

    def evaluate_on_own_test_set(self, data_dir: str | Path | None = None) -> dict[str, Any]:
        record = self.trained.record
        dataset = load_dataset(spec_from(DataSpec, record.config.data), data_dir)
        if dataset.fingerprint != record.data.fingerprint:
            raise UserError("This is not the data that the run was split from, or it has changed. Check --data_dir.")
        return self._score(dataset, dataset.splits["test"])

    def _score(self, dataset: Dataset, split: Split) -> dict[str, Any]:
        logits = outputs.split_outputs(self.trained.model(), self.trained.inputs, self._variables, dataset, split)
        predictions = metrics.Predictions.from_logits(logits, split.labels)
        record = self.trained.record
        tail_counts = dataset.tail_counts or record.data.tail_counts
        return metrics.score(predictions, self._counts, record.config.data.source, tail_counts)


def _as_sequence(images: Any) -> Sequence[Picture]:
    if isinstance(images, Image.Image | str | Path):
        return [images]
    if not hasattr(images, "shape"):
        return list(images)
    array = np.asarray(images)
    return [array] if array.ndim < 3 or (array.ndim == 3 and array.shape[-1] in (1, 3, 4)) else list(array)


def _from_array(picture: Any) -> Image.Image:
    array = np.asarray(picture)
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise UserError(f"An image has shape (height, width) or (height, width, 3), channels last; not {array.shape}.")
    floating = array.dtype.kind == "f"
    if array.dtype.kind not in "fiu" or not (array.min() >= 0 and array.max() <= (1 if floating else 255)):
        raise UserError(
            "An image holds whole numbers from 0 to 255, or floats from 0 to 1. vitlt normalises it itself."
        )
    return Image.fromarray((np.round(array * 255) if floating else array).astype(np.uint8))
