"""Pooling over several depths: what a linear head reads from a frozen backbone."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from vitlt.config.models import MODELS, ModelSpec, ResNet, Vit
from vitlt.models import kernels

STATISTICS = ("token", "mean", "max", "min", "std")


def summarise(
    token: Float[Array, "batch width"] | None, patches: Float[Array, "batch positions width"]
) -> Float[Array, "batch columns"]:
    patches = kernels.stored(patches)
    spread = jnp.sqrt(patches.var(1) + 1e-12)  # a channel that never fires would have no gradient
    statistics = [patches.mean(1), patches.max(1), patches.min(1), spread]
    return jnp.concatenate(statistics if token is None else [token, *statistics], 1)


def feature_layout(spec: ModelSpec) -> dict[tuple[int, str], slice]:
    """The columns of each depth's statistics, in order. Without `depths` there is one entry, the model's own."""
    match MODELS[spec.name].shape:
        case Vit(width, depth):
            widths, statistics = [width] * depth, list(STATISTICS)
        case ResNet(block, stages):
            first = 16 if block == "basic" else 256
            widths, statistics = [first * 2**stage for stage in range(len(stages))], list(STATISTICS[1:])
        case _:
            raise ValueError(f"{spec.name} gives no statistics of its blocks.")
    layout, start = {}, 0
    for depth in spec.depths or [len(widths) - 1]:
        for statistic in statistics if spec.depths else statistics[:1]:
            layout[depth, statistic] = slice(start, start := start + widths[depth])
    return layout
