"""Fine-tuning of a whole network, as an ordinary training run."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vitlt.config import build, resolve
from vitlt.config.fields import assign
from vitlt.data.dataset import Dataset
from vitlt.fitting.options import AUGMENTATION
from vitlt.fitting.ridge import Scores
from vitlt.runs.trained import Member, read_trained
from vitlt.training.plan import Plan
from vitlt.training.run import train

FEWEST_STEPS, EPOCHS = 300, 10
_LEARNING_RATE = 5e-5  # heavy fine-tuning hurts the rare classes (Shi et al., 2024)


def epochs_for(images: int) -> int:
    return min(5 * EPOCHS, max(EPOCHS, FEWEST_STEPS * _batch_size(images) // images))


def _batch_size(images: int) -> int:
    return 64 if images >= 2000 else 32


def finetune(
    dataset: Dataset, augment: str, member: Member, rows: np.ndarray, held: np.ndarray, folder: Path, title: str
) -> tuple[Member, Scores]:
    config, images = build("pretrained", source="custom", model=member.spec.name), len(dataset.train)
    fields = {"batch_size": _batch_size(images), "epochs": epochs_for(images), "optim.lr": _LEARNING_RATE}
    frame = {"input.size": member.inputs.size, "input.whole_frame": True}
    assign(config, fields | frame | {"loss.name": "la"} | AUGMENTATION[augment])
    config.model.pretrained = member.spec.pretrained
    scored = held if len(held) else rows[:1]  # a run always ends by scoring something
    part = replace(dataset, splits={"train": dataset.train.take(rows), "test": dataset.train.take(scored)})
    run = train(Plan(resolve(config), part), folder, variables=member.variables, title=title)
    return read_trained(run.path).members[0], run.predictions()["logits"]
