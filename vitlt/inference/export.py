"""A trained model as a file for use without vitlt: safetensors under timm's names, or a `jax.export` artefact."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy

from vitlt.config.checks import has_other_stem_or_pooling
from vitlt.config.models import MODELS, vit_shape
from vitlt.errors import UserError
from vitlt.evaluation.outputs import forward
from vitlt.models import kernels
from vitlt.models.timm_weights import to_timm
from vitlt.runs.trained import Trained
from vitlt.system.paths import write_whole

SUFFIXES = (".safetensors", ".jaxexport")


def export(trained: Trained, path: Path, overwrite: bool = False) -> list[Path]:
    """Returns the files written."""
    if path.suffix not in SUFFIXES:
        raise UserError(f"The file's name gives its format, and must end in {' or '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Make it first.")
    description = _description(trained)
    paths = [path] if path.suffix == ".safetensors" else [path, path.with_name(f"{path.name}.json")]
    if not overwrite and (taken := next(filter(Path.exists, paths), None)):
        raise UserError(f"{taken} exists. Choose another name, or add --overwrite.")
    if path.suffix == ".safetensors":
        write_whole(path, _safetensors(trained, description))
    else:
        write_whole(path, _jax_artefact(trained))
        write_whole(paths[1], json.dumps(description, indent=1))
    return paths


def _description(trained: Trained) -> dict[str, Any]:
    """The classes, and the preprocessing as arguments of `timm.data.create_transform`."""
    inputs = trained.members[0].inputs
    preprocessing = {
        "input_size": [3, inputs.size, inputs.size],
        "mean": inputs.mean,
        "std": inputs.std,
        "interpolation": "bicubic",
        "crop_pct": inputs.eval_crop,
        "crop_mode": "squash" if inputs.whole_frame else "center",
    }
    return {"classes": trained.classes, "preprocessing": preprocessing}


def _safetensors(trained: Trained, description: dict[str, Any]) -> bytes:
    member, *others = trained.members
    model = member.spec
    architecture = MODELS[model.name].timm if model.name in MODELS else None
    if (
        not (architecture or model.name == "resnet32")
        or model.head == "cosine"
        or has_other_stem_or_pooling(model)
        or others
        or model.depths
        or model.options
        or member.mirror
    ):
        raise UserError("timm has no model with this stem, pooling, head or code. Export to a .jaxexport file instead.")
    if architecture:
        arguments = {"model_name": architecture, "num_classes": len(description["classes"])}
        if shape := vit_shape(model.name):
            arguments |= {"embed_dim": shape.width, "depth": shape.depth, "num_heads": shape.heads}
            arguments |= {"mlp_ratio": shape.mlp_ratio, "img_size": member.inputs.size, "patch_size": model.patch}
        description = description | {"timm": arguments}
    metadata = {name: json.dumps(value) for name, value in description.items()} | {"format": "pt"}
    return safetensors.numpy.save(to_timm(member.variables, model.name), metadata)


def _jax_artefact(trained: Trained) -> bytes:
    """Maps any number of uint8 images of the model's size to logits."""
    member = trained.members[0]
    size = member.inputs.size
    logits = partial(
        forward, member.model(len(trained.classes), half=False), member.inputs, "__call__", member.variables
    )
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"batch, {size}, {size}, 3"), np.uint8)
    with kernels.plain():
        return bytes(jax.export.export(jax.jit(logits), platforms=("cpu", "cuda", "tpu"))(images).serialize())
