"""The models, by name."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp

from vitlt.config import registry
from vitlt.errors import UserError
from vitlt.models import kernels, layers, resnet, vit
from vitlt.models.classifier import Classifier

Variables = dict[str, Any]  # "params" and "batch_stats", each by component

VIT_SHAPES = {  # width, depth, heads, MLP ratio
    "deit_t": (192, 12, 3, 4),
    "deit_s": (384, 12, 6, 4),
    "vit_xs": (128, 6, 4, 2),
}


@dataclass(frozen=True)
class ModelSpec:
    name: str
    patch: int = 16
    drop_path: float = 0.0
    stem: str = "patch"
    pool: str = "token"
    head: str = "linear"
    pretrained: str | None = None


def build_model(spec: ModelSpec, classes: int, *, half: bool = False, remat: bool = False) -> Classifier:
    if spec.name in VIT_SHAPES:
        width, depth, heads, mlp_ratio = VIT_SHAPES[spec.name]
        model = Classifier(
            vit.PatchEmbed(width, spec.patch, spec.stem, half),
            vit.Encoder(depth, heads, mlp_ratio, spec.drop_path, spec.pool, half),
            layers.Dense(classes),
        )
    elif spec.name == "resnet32":
        model = Classifier(
            resnet.CifarStem(half),
            resnet.Stages(resnet.BasicBlock, (5, 5, 5), remat, half),
            layers.Dense(classes, kernel_init=layers.kaiming_fan_in),
        )
    elif spec.name == "resnet50":
        model = Classifier(
            resnet.ImageNetStem(half),
            resnet.Stages(resnet.Bottleneck, (3, 4, 6, 3), remat, half),
            layers.Dense(classes, kernel_init=layers.torch_uniform),
        )
    elif spec.name in registry.MODELS:
        model = registry.MODELS[spec.name].function(classes)
    else:
        raise UserError(
            f"The model '{spec.name}' is defined by a config file, and loading a run never runs code. "
            "Name that file with --code, or import it first."
        )
    return model.clone(head=layers.CosineHead(classes)) if spec.head == "cosine" else model


def _init(model: Classifier, size: int, key: jax.Array) -> Variables:
    with kernels.plain():  # only the shapes matter, and this spelling traces fastest
        return {"batch_stats": {}, **model.init(key, jnp.zeros((1, size, size, 3)))}


@cache
def variable_shapes(model: Classifier, size: int) -> Variables:
    return jax.eval_shape(lambda: _init(model, size, jax.random.key(0)))


def init_variables(model: Classifier, size: int, key: jax.Array) -> Variables:
    return jax.jit(_init, static_argnums=(0, 1))(model, size, key)


__all__ = ["Classifier", "ModelSpec", "Variables", "build_model", "init_variables", "variable_shapes"]
