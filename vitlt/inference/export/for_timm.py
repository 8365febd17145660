"""Safetensors under timm's names."""

import json
from dataclasses import replace
from typing import Any

import safetensors.numpy

from vitlt.config.models import MODELS, vit_shape
from vitlt.errors import UserError
from vitlt.inference.export.shared import check, description, trial_images
from vitlt.inference.model import Model
from vitlt.models.timm_weights import from_timm, to_timm
from vitlt.runs.trained import Member


def safetensors_file(model: Model) -> bytes:
    trained, (member, *others) = model.trained, model.trained.members
    spec = member.spec
    in_timm = spec.name in MODELS and (MODELS[spec.name].timm or spec.name == "resnet32")
    altered = (spec.stem, spec.pool, spec.head) != ("patch", "token", "linear") or spec.depths or spec.options
    if others or altered or member.mirror or not in_timm:
        raise UserError(
            "timm has no model with these backbones and this stem, pooling, head or code. "
            "Export to a .onnx or a .jaxexport file instead."
        )
    if model.decisions.frequencies is not None:  # they are linear in the logits, so the head can take them
        head, adjusted = member.variables["params"]["head"], model.decisions.adjusted
        member = member.with_head(adjusted(head["kernel"]) - adjusted(0 * head["bias"]), adjusted(head["bias"]))
    details = description(trained)
    if MODELS[spec.name].timm:
        details["timm"] = timm_arguments(member, len(trained.classes))
    metadata = {name: json.dumps(value) for name, value in details.items()} | {"format": "pt"}
    content = safetensors.numpy.save(to_timm(member.variables, spec.name), metadata)

    read_back = from_timm(safetensors.numpy.load(content), member.variables, spec.name, with_head=True)
    member = replace(member, variables=read_back, precision="float32")
    check(model, Model(replace(trained, members=(member,))).logits(trial_images()))
    return content


def timm_arguments(member: Member, classes: int) -> dict[str, Any]:
    """For `timm.create_model`."""
    arguments = {"model_name": MODELS[member.spec.name].timm, "num_classes": classes}
    if shape := vit_shape(member.spec.name):
        arguments |= {"embed_dim": shape.width, "depth": shape.depth, "num_heads": shape.heads}
        arguments |= {"mlp_ratio": shape.mlp_ratio, "img_size": member.inputs.size, "patch_size": member.spec.patch}
    return arguments
