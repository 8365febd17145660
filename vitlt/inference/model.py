"""A finished model, for predictions on new images."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import islice, tee
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vitlt.config.models import MODELS
from vitlt.data import stream
from vitlt.data.dataset import Dataset, Split
from vitlt.data.images import Unreadable
from vitlt.decisions import Decisions, Verdicts, estimate_frequencies
from vitlt.errors import UserError, itemise, suggestion
from vitlt.inference.engine import FEW, Engine, check_int8, engine_for
from vitlt.inference.frequencies import Frequencies, read_frequencies
from vitlt.inference.pictures import Picture, as_sequence, square, upright, view_of
from vitlt.methods.heads import correct_head
from vitlt.runs.folder import RunDir
from vitlt.runs.trained import Trained, read_trained

log = logging.getLogger(__name__)

CANNOT_TELL = (
    "This model had no validation images, or is of format 1, so it cannot tell which images are unfamiliar. "
    "One from `vitlt fit` can, and so can a run with --config.data.validation=0.1."
)


class Outputs(NamedTuple):
    """For one image. The members' features lie side by side."""

    features: np.ndarray
    logits: np.ndarray


class Scores(NamedTuple):
    logits: np.ndarray
    unfamiliar: np.ndarray


class Model:
    """Takes one image or many: PIL images, paths, the bytes of files, or arrays as (height, width[, 3]).

    Arrays are uint8, or floats from 0 to 1.
    """

    def __init__(self, trained: Trained, run: RunDir | None = None, int8: bool = False) -> None:
        self.trained, self.run = trained, run
        self.classes: list[str] = trained.classes
        self.decisions: Decisions = trained.decisions
        self.int8 = int8
        self._started: dict[bool, list[Engine]] = {}
        if int8:
            check_int8(trained.members)
        for member in trained.members:  # a model that is not registered should fail here, not at the first prediction
            if member.spec.name not in MODELS:
                member.model(len(self.classes))

    @classmethod
    def load(cls, run: str | Path) -> "Model":
        return cls(read_trained(run), RunDir(run))

    def _engines(self, images: int) -> list[Engine]:
        if (few := images <= FEW) not in self._started:
            members, classes = self.trained.members, len(self.classes)
            self._started[few] = [engine_for(member, classes, few=few, int8=self.int8) for member in members]
        return self._started[few]

    def predict(self, images: Any) -> np.ndarray:
        """Probabilities: a row for each image, and a column for each of `classes`."""
        return self.decide(images).probabilities

    def classify(self, images: Any) -> list[str]:
        """The class of each image: its likeliest, unless the model has an operating point."""
        return [self.classes[i] for i in self.decide(images).labels]

    def unfamiliar(self, images: Any) -> np.ndarray:
        """For each image, whether it is unlike all that the model was trained on."""
        if not self.decisions.unfamiliar:
            raise UserError(CANNOT_TELL)
        return self.decide(images).unfamiliar

    def decide(self, images: Any) -> Verdicts:
        """What `predict`, `classify` and `unfamiliar` give, in one pass. Labels are indices into `classes`."""
        return self.verdicts(self.scored(self._all_readable(images)))

    def scored(self, rows: Iterable[Outputs]) -> Scores:
        """Keeps all that a decision needs, which is far less than the features."""
        logits, unfamiliar = [], []
        for row in rows:
            logits.append(row.logits)
            unfamiliar.append(bool(self.decisions.is_unfamiliar(row.features[None])))
        return Scores(np.array(logits, np.float32).reshape(-1, len(self.classes)), np.array(unfamiliar, bool))

    def verdicts(self, scores: Scores) -> Verdicts:
        return self.decisions.decide(scores.logits)._replace(unfamiliar=scores.unfamiliar)

    def estimate_frequencies(self, images: Any) -> dict[str, float]:
        """The share of each class among unlabelled images, leaving out unfamiliar ones."""
        scores = images if isinstance(images, Scores) else self.scored(self._all_readable(images))
        shares = estimate_frequencies(self.decisions.balanced(scores.logits[~scores.unfamiliar]))
        return dict(zip(self.classes, shares.tolist(), strict=True))

    def with_estimated_frequencies(self, images: Any) -> "Model":
        shares = self.estimate_frequencies(images)
        log.info(itemise("Estimated frequencies", [f"{name}: {share:.1%}" for name, share in shares.items()], None))
        return self.with_frequencies(shares)

    def with_frequencies(self, frequencies: Frequencies) -> "Model":
        """This model where classes are "balanced", "natural" (as in training), or as a file or a mapping says."""
        counts = read_frequencies(frequencies, self.classes, self.trained.train_counts)
        return self._deciding(self.decisions.with_frequencies(counts))

    def with_operating_point(self, normal: str | None = None, catch: float | None = None) -> "Model":
        """This model, passing an image as `normal` only so often that `catch` of all others are caught.

        What is not given stays as it is in the model. A new operating point catches 0.95.
        """
        point = self.decisions.operating_point
        if normal is None and not point:
            raise UserError("--catch needs --normal, to say which class passes.")
        if normal is not None and normal not in self.classes:
            raise UserError(f"The model has no class '{normal}'.{suggestion(normal, self.classes)}")
        index = point.normal if point and normal is None else self.classes.index(normal or "")
        catch = catch if catch is not None else point.catch if point else 0.95
        return self._deciding(self.decisions.with_operating_point(index, catch))

    def _deciding(self, decisions: Decisions) -> "Model":
        model = copy(self)  # which shares the engines
        model.trained, model.decisions = replace(self.trained, decisions=decisions), decisions
        return model

    def logits(self, images: Any) -> np.ndarray:
        """The networks' own scores, before any decision."""
        return self.scored(self._all_readable(images)).logits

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
        views = [view_of(member.inputs) for member in self.trained.members]
        engines, faults = self._engines(len(pictures)), {}
        size = min(engine.batch_size for engine in engines)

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
        streams = [map(itemgetter(i), own) for i, own in enumerate(tee(loaded, len(views)))]
        for i, row in enumerate(_outputs(engines, streams)):
            yield pictures[i], faults.pop(i, row)

    def split_outputs(self, dataset: Dataset, split: Split) -> Iterator[Outputs]:
        """For each image of a data set's split."""
        from vitlt.evaluation.outputs import split_batches

        engines, members = self._engines(len(split)), self.trained.members
        size = min(engine.batch_size for engine in engines)
        titles = ["Evaluating", *[None] * (len(members) - 1)]
        streams = [
            split_batches(dataset, split, m.inputs, title, size=size) for m, title in zip(members, titles, strict=True)
        ]
        return islice(_outputs(engines, streams), len(split))

    def heat_maps(self, images: Any, labels: Sequence[int] | None = None) -> list[np.ndarray]:
        """Where the evidence lies for each image's own class, or for its index in `labels`. From 0 to 1."""
        from vitlt.inference.explain import heat_map

        pictures, members = as_sequence(images), self.trained.members
        scores = self.scored(self._all_readable(pictures))
        rows = zip(pictures, scores.logits, self.verdicts(scores).labels if labels is None else labels, strict=True)
        return [heat_map(members, upright(picture, members[0].inputs), logits, i) for picture, logits, i in rows]

    def explain(self, images: Any, labels: Sequence[int] | None = None) -> list[Image.Image]:
        """The images with their heat maps laid over them."""
        from vitlt.inference.explain import overlay

        pictures, inputs = as_sequence(images), self.trained.members[0].inputs
        maps = self.heat_maps(pictures, labels)
        return [overlay(upright(picture, inputs), heat) for picture, heat in zip(pictures, maps, strict=True)]

    def in_int8(self) -> "Model":
        """This model with 8-bit products, on the CPU: faster, but some answers change."""
        return Model(self.trained, self.run, int8=True)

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
        trained = replace(trained, members=(member.with_head(**head),), corrections=["a post-hoc correction"])
        return Model(replace(trained, decisions=Decisions(unfamiliar=self.decisions.unfamiliar)), self.run, self.int8)


def _outputs(engines: Sequence[Engine], streams: Sequence[Iterable[np.ndarray]]) -> Iterator[Outputs]:
    """For each image, from a stream of batches for each member."""
    for parts in zip(*(engine.run(batches) for engine, batches in zip(engines, streams, strict=True)), strict=True):
        features, logits = zip(*parts, strict=True)
        yield from map(Outputs, np.concatenate(features, 1), np.sum(logits, 0))
