"""Logits for any number of images, in batches of one shape: the last is padded, and no image is dropped."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from vitlt.data import stream
from vitlt.data.augment import for_evaluation
from vitlt.data.dataset import Dataset, Split
from vitlt.data.preprocess import InputSpec
from vitlt.models import Classifier, Variables
from vitlt.system import backend, sharding
from vitlt.system.progress import track

_IN_FLIGHT = 2


def batch_size_for(inputs: InputSpec) -> int:
    """A CPU is fastest on what stays in its cache, a GPU on as much as possible."""
    on_cpu = 8 if inputs.size > 64 else 32 if inputs.size > 16 else 128
    return jax.device_count() * (on_cpu if backend.on_cpu() else 128 if inputs.size > 64 else 1024)


def forward(model: Classifier, inputs: InputSpec, mirror: bool, variables: Variables, images: jax.Array) -> Any:
    return model.apply(variables, for_evaluation(images, inputs), mirror, method="outputs")


@cache
def _compiled(model: Classifier, inputs: InputSpec, mirror: bool) -> Any:
    return backend.jit(partial(forward, model, inputs, mirror), out_shardings=sharding.replicated())


def outputs(
    model: Classifier, inputs: InputSpec, variables: Variables, batches: Iterable[np.ndarray], mirror: bool = False
) -> Iterator[Any]:
    """Features and logits for each batch of uint8 images, of which each process gives its own share."""
    size = batch_size_for(inputs) // jax.process_count()
    pending: deque[tuple[jax.Array, int]] = deque()
    for batch in batches:
        padded = np.pad(batch, ((0, size - len(batch)), (0, 0), (0, 0), (0, 0)))
        pending.append((_compiled(model, inputs, mirror)(variables, sharding.shard(padded)), len(batch)))
        if len(pending) > _IN_FLIGHT:
            yield _unpadded(*pending.popleft())
    yield from (_unpadded(*each) for each in pending)


def _unpadded(values: Any, images: int) -> Any:
    return jax.tree.map(lambda array: np.asarray(array)[: images * jax.process_count()], values)


def split_batches(
    dataset: Dataset,
    split: Split,
    inputs: InputSpec,
    title: str | None,
    workers: int | None = None,
    size: int | None = None,
) -> Iterator[np.ndarray]:
    """This process's share of each batch. The last is filled up with the first images."""
    size = size or batch_size_for(inputs)
    rows = np.resize(np.arange(len(split)), len(split) + -len(split) % size).reshape(-1, size)
    rows, pixels = rows[:, sharding.own_share(size)], split.pixels
    batches: Iterable[np.ndarray]
    if pixels is not None and (pixels.shape[1] != inputs.size or inputs.resize_to == inputs.size):
        batches = (pixels[own] for own in rows)
    else:
        batches = stream.prefetched(lambda own: stream.fitted(dataset, split, own, inputs), list(rows), workers)
    return track(batches, title, len(rows)) if title else iter(batches)


def split_outputs(
    model: Classifier,
    inputs: InputSpec,
    variables: Variables,
    dataset: Dataset,
    split: Split,
    *,
    workers: int | None = None,
    features: bool = False,
    mirror: bool = False,
) -> np.ndarray:
    """Logits for a whole split, or its features."""
    batches = split_batches(dataset, split, inputs, "Computing features" if features else "Evaluating", workers)
    found = outputs(model, inputs, variables, batches, mirror)
    return np.concatenate([pair[0 if features else 1] for pair in found])[: len(split)]
