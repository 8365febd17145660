"""A `jax.export` artefact, which maps any number of uint8 images of the model's size to logits."""

import json

import jax
import numpy as np

from vitlt.errors import UserError
from vitlt.inference.export.shared import check, description, forward, trial_images
from vitlt.inference.model import Model
from vitlt.inference.pictures import square, view_of
from vitlt.models import kernels
from vitlt.system import backend


def jax_files(model: Model) -> list[bytes]:
    """The artefact, and its description."""
    trained, members = model.trained, model.trained.members
    view, *others = {view_of(member.inputs) for member in members}
    if others:
        raise UserError("This model's networks take images of different sizes. Export to a .onnx file instead.")

    def logits(images: jax.Array) -> jax.Array:
        variables = [member.variables for member in members]
        return model.decisions.adjusted(forward(trained, variables, [images] * len(members))[1])

    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"batch, {view.size}, {view.size}, 3"), np.uint8)
    with kernels.plain():
        content = jax.export.export(backend.jit(logits), platforms=("cpu", "cuda", "tpu"))(images).serialize()
    check(model, jax.export.deserialize(content).call(np.stack([square(image, view) for image in trial_images()])))
    return [bytes(content), json.dumps(description(trained), indent=1).encode()]
