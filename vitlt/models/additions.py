"""What a method may add to any model: experts, a distillation token or adapters. The result is still a `Classifier`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jaxtyping import Float

from vitlt.models import vit
from vitlt.models.classifier import Classifier
from vitlt.models.layers import Dense, layer_norm, torch_uniform


class Heads(nn.Module):
    """Several heads, whose logits are averaged. Each reads its own slice of the features, unless they are `shared`."""

    heads: tuple[nn.Module, ...]
    shared: bool = False

    def each(self, features: Array) -> Float[Array, "heads batch classes"]:
        parts = [features] * len(self.heads) if self.shared else jnp.split(features, len(self.heads), axis=-1)
        return jnp.stack([head(part) for head, part in zip(self.heads, parts, strict=True)])

    def __call__(self, features: Array) -> Float[Array, "batch classes"]:
        return self.each(features).mean(0)


class Experts(nn.Module):
    """The first half of a backbone's stages, then several copies of the rest, whose features are joined.

    A backbone that cannot be run in parts has no trunk, and is copied whole.
    """

    trunk: nn.Module | None
    experts: tuple[nn.Module, ...]

    def __call__(self, x: Array, training: bool, keys: Array | None) -> Array:
        if self.trunk is None:
            return jnp.concatenate([expert(x, training, keys) for expert in self.experts], -1)
        stages = range(self.trunk.depth)
        shared, own = stages[: len(stages) // 2], stages[len(stages) // 2 :]
        x = [x, *self.trunk.through(x, shared, training, keys)][-1]
        return jnp.concatenate([each.pooled(each.through(x, own, training, keys)[-1]) for each in self.experts], -1)


class Adapter(nn.Module):
    """AdaptFormer's bottleneck beside a block's MLP, as LIFT has it (Shi et al., 2024). It starts by adding nothing."""

    width: int
    half: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden = nn.relu(Dense(self.width, self.half, torch_uniform, name="down")(layer_norm(x, "norm")))
        added = Dense(x.shape[-1], self.half, nn.initializers.zeros, name="up")(hidden)
        return added * self.param("scale", nn.initializers.ones, (1,))


@dataclass(frozen=True)
class _Adapters:
    """Unlike a partial, equal ones compare equal, so that runs share what has been compiled."""

    width: int
    half: bool

    def __call__(self, name: str) -> Adapter:
        return Adapter(self.width, self.half, name=name)


def added_to(model: Classifier, classes: int, options: Mapping[str, Any]) -> Classifier:
    if not options:
        return model
    embed, backbone, head = model.embed, model.backbone, model.head
    if "adapter_width" in options:
        # LIFT's rule keeps the adapters smaller than the head: a power of two, at most classes / (2 blocks).
        width = options["adapter_width"] or 2 ** max(0, (classes // (2 * backbone.depth)).bit_length() - 1)
        backbone = backbone.clone(adapter=_Adapters(width, backbone.half))
    if count := options.get("experts"):
        trunk = backbone if hasattr(backbone, "through") and hasattr(backbone, "pooled") else None
        backbone, head = Experts(trunk, _copies(backbone, count)), Heads(_copies(head, count))
    if options.get("dist_token"):
        has_tokens = isinstance(embed, vit.PatchEmbed) and isinstance(backbone, vit.Encoder)
        if has_tokens:
            embed, backbone = embed.clone(dist_token=True), backbone.clone(dist_token=True)
        head = Heads(_copies(head, 2), shared=not has_tokens)
    return model.clone(embed=embed, backbone=backbone, head=head)


def _copies(module: nn.Module, count: int) -> tuple[nn.Module, ...]:
    return tuple(module.clone(_deep_clone=True) for _ in range(count))


def started_from(plain: Mapping[str, Any], fresh: Mapping[str, Any]) -> dict[str, Any]:
    """`fresh` variables, with those of the model without additions wherever it has them. Each expert gets a copy."""
    known = flatten_dict(plain)
    return unflatten_dict(
        {
            path: known.get(tuple(part for part in path if not re.fullmatch(r"trunk|experts_\d+", part)), value)
            for path, value in flatten_dict(fresh, keep_empty_nodes=True).items()
        }
    )
