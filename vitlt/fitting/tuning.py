"""Out-of-fold scores for a network that is trained, not frozen. Each finished part is kept, so work is not lost."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vitlt.errors import UserError
from vitlt.fitting.features import Features, last_features
from vitlt.fitting.folds import Folds
from vitlt.fitting.ridge import Ridge, Scores
from vitlt.runs.trained import Member, Trained, read_trained, write_trained
from vitlt.system.paths import read_arrays, write_arrays

PARTS = 3  # training ten times would cost too much, so the folds are merged
_PENALTY, _GAIN = 0.5, 8.0  # of the head that training starts from

# From a member with a head, rows to train on, rows to score, a scratch folder and a title: the member and its logits.
Trainer = Callable[[Member, np.ndarray, np.ndarray, Path, str], tuple[Member, Scores]]


@dataclass(frozen=True)
class Tuning:
    name: str
    trainer: Trainer
    frozen: Member
    features: Features
    folds: Folds
    folder: Path

    def scores(self) -> Scores:
        """They add up to 0 for each image."""
        labels, groups = self.folds.labels, self.folds.groups
        scores = np.zeros((len(labels), len(self.folds.counts)), np.float32)
        for part in range(PARTS):
            held = self.folds.numbers % PARTS == part
            held &= ~np.isin(groups, groups[~np.isin(labels, labels[~held])])  # training needs every class
            if held.any():
                scores[held] = self._part(part, held)
        return scores - scores.mean(1, keepdims=True)

    def member(self, scale: np.ndarray) -> Member:
        """Trained on every image. Its logits are centred as the scores are, and multiplied by `scale`."""
        try:
            member = read_trained(self.folder).members[0]
        except UserError:  # not yet trained, or damaged
            member = self._train(np.zeros(len(self.folds.labels), bool), "on all images")[0]
            write_trained(self.folder, Trained((member,), [], []))
            shutil.rmtree(self.folder / "on all images", ignore_errors=True)
        head = member.variables["params"]["head"]
        return member.with_head(
            *((head[name] - head[name].mean(-1, keepdims=True)) * scale for name in ("kernel", "bias"))
        )

    def _part(self, part: int, held: np.ndarray) -> Scores:
        name = f"part {part + 1} of {PARTS}"
        if not (path := self.folder / f"{name}.npz").exists():
            write_arrays(path, {"logits": self._train(held, name)[1]})
            shutil.rmtree(self.folder / name, ignore_errors=True)
        return read_arrays(path)["logits"]

    def _train(self, held: np.ndarray, name: str) -> tuple[Member, Scores]:
        """From a fitted head, so that early gradients do not wreck the features (Kumar et al., 2022)."""
        features = last_features(self.frozen, self.features)[~held]
        (kernel,), bias = Ridge([features], self.folds.labels[~held], len(self.folds.counts)).head(_PENALTY)
        plain = replace(self.frozen, spec=replace(self.frozen.spec, depths=())).with_head(_GAIN * kernel, _GAIN * bias)
        return self.trainer(plain, np.flatnonzero(~held), np.flatnonzero(held), self.folder / name, f"Tuning, {name}")


def tuning_folder(scratch: Path, *identity: str) -> Path:
    """Where this tuning is kept. Any other is of no more use."""
    folder = scratch / f"tuning-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    for stale in set(scratch.glob("tuning-*")) - {folder}:
        shutil.rmtree(stale)
    folder.mkdir(exist_ok=True)
    return folder
