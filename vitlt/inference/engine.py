"""Runs one network on batches of images."""

from collections.abc import Iterable, Iterator

import numpy as np

from vitlt.evaluation import outputs
from vitlt.runs.trained import Member
from vitlt.system import sharding


class Engine:
    def __init__(self, member: Member, classes: int = 1) -> None:
        self.member, self.model = member, member.model(classes)
        self.batch_size = outputs.batch_size_for(member.inputs)
        self.variables = sharding.replicate(member.variables)

    def run(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Features and logits for each batch of uint8 images."""
        method = "mirrored_outputs" if self.member.mirror else "outputs"
        return outputs.outputs(self.model, self.member.inputs, self.variables, batches, method)
