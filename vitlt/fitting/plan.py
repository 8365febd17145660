"""What `fit` will try, given the options, the images and, with `--minutes`, the speed of the machine."""

import time
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from vitlt.config.models import vit_shape
from vitlt.data.dataset import Dataset
from vitlt.fitting import finetuning, last_blocks
from vitlt.fitting.features import Backbone
from vitlt.fitting.options import SIZE_STEP, Options
from vitlt.fitting.tuning import PARTS

# One learnt without labels and one with them: they go wrong on different images. Both are under Apache-2.0.
_DEFAULT_MODELS, _LARGER_MODEL = ("dinov2_s", "vit_s_in21k"), "dinov2_b"
_FULL_SIZE, _SMALLEST_SIZE, _MOST_ENLARGEMENT = 224, 64, 4
_EFFICIENCY = 0.6  # of a whole network, beside one large product


@dataclass(frozen=True)
class FitPlan:
    backbones: tuple[Backbone, ...]
    extras: tuple[Backbone, ...]  # each is tried with those kept so far
    tuning: str | None  # of the first backbone: "whole" or "last blocks"
    other_gigaflops: float  # of all but the features of `backbones`


def make_plan(dataset: Dataset, options: Options, pace: float) -> FitPlan:
    """`pace` is in GFLOP a second. What is cached is not counted, so that a second run plans as the first did."""
    assert dataset.train.shapes is not None
    usual_side = float(np.median(dataset.train.shapes.max(1)))
    size = options.size or np.clip(_MOST_ENLARGEMENT * usual_side // SIZE_STEP * SIZE_STEP, _SMALLEST_SIZE, _FULL_SIZE)
    weights = str(options.weights) if options.weights else None
    backbones = tuple(
        Backbone(name, int(size), weights) for name in ([options.model] if options.model else _DEFAULT_MODELS)
    )
    first, images, training = backbones[0], sum(map(len, dataset.splits.values())), len(dataset.train)

    # A trained image costs about three evaluated ones, and is in all parts but one and in the final training.
    tuning = "whole" if options.finetunes else None
    spent = 3 * PARTS * finetuning.epochs_for(training) * training * first.gigaflops if tuning else 0.0
    budget = 60 * (options.minutes or 0) * pace - images * sum(backbone.gigaflops for backbone in backbones)
    wanted = [] if options.size else [replace(first, size=first.size * 3 // 2)]
    wanted += [] if options.model else [replace(first, model=_LARGER_MODEL)]
    extras = []
    for extra in [*wanted, *(replace(backbone, mirror=True) for backbone in backbones)]:
        if spent + images * extra.gigaflops <= budget:
            spent += images * extra.gigaflops
            extras.append(extra)
    if not tuning and options.finetune is None and (shape := vit_shape(first.model)):
        passes = 3 * PARTS * last_blocks.EPOCHS * min(1, (last_blocks.BLOCKS - 0.8) / shape.depth)
        cost = (passes * training + training + images) * first.gigaflops
        if spent + cost <= budget and last_blocks.fits_in_memory(shape, first.size, training):
            tuning, spent = "last blocks", spent + cost
    return FitPlan(backbones, tuple(extras), tuning, spent)


def measure_pace() -> float:
    """Roughly the GFLOP a second at which this machine runs a network."""
    side, times = 1024, []
    matrix, square = jnp.asarray(np.ones((side, side), np.float32)), jax.jit(lambda x: x @ x)
    for _ in range(4):
        start = time.perf_counter()
        square(matrix).block_until_ready()
        times.append(time.perf_counter() - start)
    return _EFFICIENCY * 2e-9 * side**3 / min(times)
