"""A finished model, for predictions on new images."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import tee
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vitlt.data import stream
from vitlt.data.dataset import Dataset, Split
from vitlt.data.images import Unreadable
from vitlt.errors import UserError
from vitlt.evaluation.metrics import softmax
from vitlt.inference.engine import Engine
from vitlt.inference.pictures import Picture, as_sequence, square
from vitlt.methods.heads import correct_head
from vitlt.runs.folder import RunDir
from vitlt.runs.trained import Trained, read_trained


class Outputs(NamedTuple):
    """A row for each image. The members' features lie side by side."""

    features: np.ndarray
    logits: np.ndarray


class Model:
    """Takes one image or many: PIL images, paths, the bytes of files, or arrays as (height, width[, 3]).

    Arrays are uint8, or floats from 0 to 1.
    """

    def __init__(self, trained: Trained, run: RunDir | None = None) -> None:
        self.trained, self.run = trained, run
        self.classes: list[str] = trained.classes

    @classmethod
    def load(cls, run: str | Path) -> "Model":
        model = cls(read_trained(run), RunDir(run))
        model._engines  # noqa: B018  a model that is not registered should fail here, not at the first prediction
        return model

    @cached_property
    def _engines(self) -> list[Engine]:
        return [Engine(member, len(self.classes)) for member in self.trained.members]

    def predict(self, images: Any) -> np.ndarray:
        """Probabilities: a row for each image, and a column for each of `classes`."""
        return softmax(self.logits(images))

    def classify(self, images: Any) -> list[str]:
        """The class of each image."""
        return [self.classes[i] for i in self.logits(images).argmax(1)]

    def logits(self, images: Any) -> np.ndarray:
        rows = [outputs.logits for outputs in self._all_readable(images)]
        return np.array(rows, np.float32).reshape(-1, len(self.classes))

    def features(self, images: Any) -> np.ndarray:
        """Embeddings: a row for each image, of all that the head reads."""
        return np.array([outputs.features for outputs in self._all_readable(images)], np.float32, ndmin=2)

    def _all_readable(self, images: Any) -> Iterator[Outputs]:
        for picture, outcome in self.each(as_sequence(images)):
            if isinstance(outcome, Unreadable):
                raise UserError(f"Cannot read {picture if isinstance(picture, str | Path) else 'an image'}: {outcome}.")
            yield outcome

    def each(self, pictures: Sequence[Picture]) -> Iterator[tuple[Picture, Outputs | Unreadable]]:
        """Each picture with its outputs, or with why it has none. Memory does not grow with their number."""
        # Members that differ only in how they normalise share one decoding.
        views = [replace(member.inputs, mean=(), std=()) for member in self.trained.members]
        size, faults = min(engine.batch_size for engine in self._engines), {}

        def load(start: int) -> list[np.ndarray]:
            some = pictures[start : start + size]
            batches = {view: np.zeros((len(some), view.size, view.size, 3), np.uint8) for view in views}
            for i, picture in enumerate(some):
                try:
                    for view, batch in batches.items():
                        batch[i] = square(picture, view)
                except Unreadable as fault:
                    faults[start + i] = fault
            return [batches[view] for view in views]

        starts = range(0, len(pictures), size)
        loaded = stream.prefetched(load, starts) if len(starts) > 1 else map(load, starts)
        streams = [map(itemgetter(i), copy) for i, copy in enumerate(tee(loaded, len(views)))]
        rows = (Outputs(*row) for outputs in self._outputs(streams) for row in zip(*outputs, strict=True))
        for i, row in enumerate(rows):
            yield pictures[i], faults.pop(i, row)

    def _outputs(self, streams: Sequence[Iterable[np.ndarray]]) -> Iterator[Outputs]:
        """From a stream of batches for each member."""
        each = (engine.run(batches) for engine, batches in zip(self._engines, streams, strict=True))
        for parts in zip(*each, strict=True):
            features, logits = zip(*parts, strict=True)
            yield Outputs(np.concatenate(features, 1), np.sum(logits, 0))

    def split_outputs(self, dataset: Dataset, split: Split) -> Outputs:
        from vitlt.evaluation.outputs import split_batches

        size = min(engine.batch_size for engine in self._engines)
        streams = [
            split_batches(dataset, split, member.inputs, None if i else "Evaluating", size=size)
            for i, member in enumerate(self.trained.members)
        ]
        return Outputs(*(np.concatenate(part)[: len(split)] for part in zip(*self._outputs(streams), strict=True)))

    def corrected(self, kind: str, tau: float = 1.0) -> "Model":
        """This model with post-hoc logit adjustment (`"la"`) or tau-normalisation (`"tau_norm"`)."""
        trained = self.trained
        if kind not in ("la", "tau_norm") or not 0 <= tau < np.inf:
            raise UserError("A correction is 'la' or 'tau_norm', with a tau of 0 or more.")
        if already := trained.corrections:
            raise UserError(f"This model already has {already[0]}; a correction would count the imbalance twice.")
        if len(trained.members) > 1:
            raise UserError("A correction is for a model of one network. Use --frequencies instead.")
        (member,) = trained.members
        head = correct_head(member.variables["params"]["head"], kind, tau, np.array(trained.train_counts))
        changes = {"members": (member.with_head(**head),), "corrections": ["a post-hoc correction"]}
        return Model(replace(trained, **changes), self.run)
