"""A run's decisions, from its validation images. Test images set nothing."""

from dataclasses import replace

import numpy as np

from vitlt.data.dataset import Split
from vitlt.data.subsets import units_of
from vitlt.decisions import Decisions, HeldOut, calibrate, set_unfamiliar
from vitlt.decisions.unfamiliar import even_sample
from vitlt.models import Variables
from vitlt.training.plan import Plan

_MOST_IMAGES = 2048  # of each split, whose features are computed
_MOST_SCORES = 4_000_000  # that a model keeps


def with_validation(usual: Decisions, plan: Plan, variables: Variables, logits: np.ndarray) -> Decisions:
    """`usual` is what the training counts alone suggest, and `logits` are those of the validation split."""
    dataset, validation = plan.dataset, plan.dataset.splits["val"]

    def sample_of(split: Split) -> tuple[np.ndarray, np.ndarray]:
        split = split.take(even_sample(split.labels, _MOST_IMAGES))
        return plan.outputs(variables, split, features=True), split.labels

    rows = np.sort(np.random.RandomState(0).permutation(len(logits))[: _MOST_SCORES // len(dataset.classes)])
    held = HeldOut(logits[rows], validation.labels[rows], units_of(validation)[rows])
    calibration = calibrate(held.logits, held.labels, usual.calibration.bias if usual.calibration else None)
    unfamiliar = set_unfamiliar(*sample_of(dataset.train), validation=sample_of(validation))
    return replace(usual, held_out=held, calibration=calibration, unfamiliar=unfamiliar)
