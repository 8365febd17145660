"""Learning rates. Like the originals, a recipe changes its rate once in each epoch of its full length."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class LearningRate:
    peak: float
    length: int
    kind: str = "cosine"
    warmup: int = 0
    warmup_lr: float = 0.0
    final_lr: float = 0.0
    drops: tuple[int, ...] = ()
    drop_factor: float = 0.1

    def at(self, step: int, steps: int) -> float:
        """The rate at `step` when the whole schedule is stretched or shrunk to `steps`."""
        epoch = step * self.length // steps
        if epoch < self.warmup:
            return self.warmup_lr + (self.peak - self.warmup_lr) * epoch / self.warmup
        if self.kind == "steps":
            return self.peak * self.drop_factor ** sum(epoch >= drop for drop in self.drops)
        if self.kind == "linear":
            left = (self.length - epoch) / (self.length - self.warmup)
        else:  # DeiT's cosine spans the warm-up too
            left = (1 + math.cos(math.pi * epoch / self.length)) / 2
        return self.final_lr + (self.peak - self.final_lr) * left


@dataclass(frozen=True)
class OptimizerSpec:
    name: str = "sgd"
    momentum: float = 0.9
    nesterov: bool = False
    eps: float = 1e-8
    weight_decay: float = 0.0
    clip: float | None = None
    head_turning: float = 1.0  # the share of the head's update that is kept, of the part that rescales no class
    only_adapters: bool = False  # of the backbone

    def forgetting_in(self, steps: float, lr: float) -> "OptimizerSpec":
        """With the weight decay that alone would shrink a weight to 1 / e in `steps` at the rate `lr`."""
        gain = 1 / (1 - self.momentum) if self.name == "sgd" else 1  # SGD's decay passes through its momentum
        return replace(self, weight_decay=1 / (steps * lr * gain))
