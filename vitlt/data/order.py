"""Which rows make up each step's batch: a pure function of the seed and the step, for resident and streamed data."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

_SHUFFLE, _RESAMPLE, CROPS = range(3)
_DEIT_MULTIPLE = 256


def random_for(seed: int, purpose: int, index: int) -> np.random.RandomState:
    """`RandomState`, because numpy promises never to change its streams."""
    return np.random.RandomState([seed, purpose, index])


@lru_cache(maxsize=2)
def _epoch_rows(seed: int, epoch: int, size: int, passes: int, repeats: int, samples: int) -> np.ndarray:
    random = random_for(seed, _SHUFFLE, epoch)
    rows = np.concatenate([random.permutation(size) for _ in range(passes)])
    # A last, partial batch is filled from the start of the epoch, so that every step has one shape.
    return np.resize(rows.repeat(repeats), samples).astype(np.int32)


@dataclass(frozen=True)
class Order:
    labels: np.ndarray
    batch_size: int
    seed: int
    repeats: int = 1
    drop_last: bool = False
    passes: float = 1.0  # over the images, in an epoch
    least_per_epoch: int = 0

    @property
    def passes_taken(self) -> float:
        return max(self.passes, self.least_per_epoch / len(self.labels))

    @property
    def steps_per_epoch(self) -> int:
        samples = max(math.ceil(self.passes * len(self.labels)), self.least_per_epoch)
        if self.repeats > 1:  # as DeiT's sampler does
            samples = samples // _DEIT_MULTIPLE * _DEIT_MULTIPLE or samples
        return max(1, samples // self.batch_size) if self.drop_last else math.ceil(samples / self.batch_size)

    def rows(self, step: int, sampling_power: float = 1.0) -> np.ndarray:
        if sampling_power != 1:
            return self._resampled(step, sampling_power)
        epoch, within = divmod(step, self.steps_per_epoch)
        samples = self.steps_per_epoch * self.batch_size
        rows = _epoch_rows(self.seed, epoch, len(self.labels), math.ceil(self.passes_taken), self.repeats, samples)
        return rows[within * self.batch_size : (within + 1) * self.batch_size]

    @cached_property
    def _by_class(self) -> tuple[np.ndarray, np.ndarray]:
        return np.argsort(self.labels, kind="stable").astype(np.int32), np.bincount(self.labels)

    def _resampled(self, step: int, power: float) -> np.ndarray:
        """Kang et al., 2020: a class in proportion to its size to `power`, then any image of it."""
        rows, counts = self._by_class
        random, odds = random_for(self.seed, _RESAMPLE, step), counts.astype(float) ** power
        classes = random.choice(len(counts), math.ceil(self.batch_size / self.repeats), p=odds / odds.sum())
        drawn = rows[(counts.cumsum() - counts)[classes] + random.randint(counts[classes])]
        return drawn.repeat(self.repeats)[: self.batch_size]
