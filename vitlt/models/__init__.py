"""The models, by name."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp

from vitlt.config import registry
from vitlt.config.models import MODELS, ModelSpec, QuickNet, ResNet, Vit
from vitlt.errors import UserError
from vitlt.models import kernels, layers, resnet, vit
from vitlt.models.additions import added_to
from vitlt.models.classifier import Classifier
from vitlt.models.quicknet import quicknet

Variables = dict[str, Any]  # "params" and "batch_stats", each by component


def build_model(spec: ModelSpec, classes: int, *, half: bool = False, remat: bool = False) -> Classifier:
    match MODELS[spec.name].shape if spec.name in MODELS else None:
        case Vit() as shape:
            model = Classifier(
                vit.PatchEmbed(shape.width, spec.patch, spec.stem, half),
                vit.Encoder(
                    shape.depth, shape.heads, shape.mlp_ratio, spec.drop_path, spec.pool, half, shape.layer_scale
                ),
                layers.Dense(classes),
            )
        case ResNet("basic", depths):
            model = Classifier(
                resnet.CifarStem(half),
                resnet.Stages(resnet.BasicBlock, depths, remat, half),
                layers.Dense(classes, kernel_init=layers.kaiming_fan_in),
            )
        case ResNet("bottleneck", depths):
            model = Classifier(
                resnet.ImageNetStem(half),
                resnet.Stages(resnet.Bottleneck, depths, remat, half),
                layers.Dense(classes, kernel_init=layers.torch_uniform),
            )
        case QuickNet(widths):
            model = quicknet(widths, classes, half)
        case _ if spec.name in registry.MODELS:
            code = registry.MODELS[spec.name]
            model = code.function(classes, **code.own(spec.options))
        case _:
            raise UserError(
                f"The model '{spec.name}' is defined by a config file, and loading a run never runs code. "
                "Name that file with --code, or import it first."
            )
    model = model.clone(depths=spec.depths) if spec.depths else model
    model = model.clone(head=layers.CosineHead(classes)) if spec.head == "cosine" else model
    return added_to(model, classes, dict(spec.options))


def _init(model: Classifier, size: int, key: jax.Array) -> Variables:
    with kernels.plain():  # only the shapes matter, and this spelling traces fastest
        return {"batch_stats": {}, **model.init(key, jnp.zeros((1, size, size, 3)))}


@cache
def variable_shapes(model: Classifier, size: int) -> Variables:
    return jax.eval_shape(lambda: _init(model, size, jax.random.key(0)))


def init_variables(model: Classifier, size: int, key: jax.Array) -> Variables:
    quickly = {"xla_backend_optimization_level": 1}  # it runs once, and this halves its compilation
    return jax.jit(_init, static_argnums=(0, 1), compiler_options=quickly)(model, size, key)


__all__ = ["Classifier", "ModelSpec", "Variables", "build_model", "init_variables", "variable_shapes"]
