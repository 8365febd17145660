"""Light tuning, after LIFT (Shi et al., 2024): a ViT's last blocks, for a few epochs, with the logit-adjusted loss.

The tokens that enter those blocks are computed once, which is what makes it affordable on a CPU.
"""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from vitlt.config.models import Vit, vit_shape
from vitlt.data.augment import for_evaluation
from vitlt.data.dataset import Dataset
from vitlt.evaluation.outputs import split_batches
from vitlt.fitting.ridge import Scores
from vitlt.models import Classifier
from vitlt.runs.trained import Member, Tree
from vitlt.system import backend
from vitlt.system.progress import track

BLOCKS, EPOCHS = 2, 6
_BATCH, _LEARNING_RATE = 32, 1e-4


def fits_in_memory(shape: Vit, size: int, images: int) -> bool:
    return 2 * images * (size / shape.patch) ** 2 * shape.width < backend.host_memory() / 4


class LastBlocks:
    """A `Trainer`."""

    def __init__(self, dataset: Dataset, frozen: Member) -> None:
        shape = vit_shape(frozen.spec.name)
        assert shape is not None
        self._dataset, self._frozen = dataset, frozen
        self._span = range(max(0, shape.depth - BLOCKS), shape.depth)
        self._model = replace(frozen, spec=replace(frozen.spec, depths=())).model(len(dataset.classes))
        self._adam = optax.scale_by_adam()
        self._step, self._logits = backend.jit(self._update), backend.jit(self._forward)

    def __call__(
        self, member: Member, rows: np.ndarray, held: np.ndarray, folder: Path, title: str
    ) -> tuple[Member, Scores]:
        whole, labels = member.variables["params"], self._dataset.train.labels
        tuned = {name: whole["backbone"][name] for name in ("norm", *(f"blocks_{i}" for i in self._span))}
        params = {"backbone": tuned, "head": whole["head"]}
        state, random = self._adam.init(params), np.random.default_rng(0)
        log_counts = np.log(np.bincount(labels[rows])).astype(np.float32)
        batches = _batched(np.concatenate([random.permutation(rows) for _ in range(EPOCHS)]))
        for step, batch in enumerate(track(batches, title, len(batches))):
            rate = _LEARNING_RATE * min(10 * (step + 1) / len(batches), 1 - step / len(batches))
            params, state = jax.block_until_ready(
                self._step(params, state, self._tokens[batch], labels[batch], log_counts, rate)
            )
        logits = [np.asarray(self._logits(params, self._tokens[batch])) for batch in _batched(held)]
        params = jax.device_get(params)
        params = whole | params | {"backbone": whole["backbone"] | params["backbone"]}
        scores = np.array(logits).reshape(-1, len(log_counts))[: len(held)]
        return replace(member, variables=member.variables | {"params": params}), scores

    @cached_property
    def _tokens(self) -> np.ndarray:
        def entering(model: Classifier, images: jax.Array) -> jax.Array:
            tokens = model.embed(for_evaluation(images, self._frozen.inputs), False)
            return [tokens, *model.backbone.through(tokens, range(self._span.start))][-1]

        run = backend.jit(lambda variables, images: self._model.apply(variables, images, method=entering))
        train, variables = self._dataset.train, jax.device_put(self._frozen.variables)
        batches = split_batches(self._dataset, train, self._frozen.inputs, "Computing tokens")
        return np.concatenate([np.asarray(run(variables, batch), np.float16) for batch in batches])[: len(train)]

    def _forward(self, params: Tree, tokens: jax.Array) -> Any:
        def leaving(model: Classifier) -> jax.Array:
            return model.head(model.backbone(tokens.astype("float32"), False, None, self._span.start).astype("float32"))

        return self._model.apply({"params": params}, method=leaving)

    def _update(
        self, params: Tree, state: Any, tokens: jax.Array, labels: jax.Array, log_counts: jax.Array, rate: float
    ) -> tuple[Tree, Any]:
        def loss(params: Tree) -> jax.Array:
            logits = self._forward(params, tokens) + log_counts
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        updates, state = self._adam.update(jax.grad(loss)(params), state)
        return jax.tree.map(lambda value, update: value - rate * update, params, updates), state


def _batched(rows: np.ndarray) -> np.ndarray:
    """The last batch is filled from the first."""
    return np.resize(rows, (-(-len(rows) // _BATCH), _BATCH))
