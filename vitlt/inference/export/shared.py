"""What the formats have in common: the model as one function, its description, and the check of a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from PIL import Image

from vitlt.data.augment import normalise
from vitlt.errors import UserError
from vitlt.inference.model import Model
from vitlt.runs.trained import Trained, Tree

_SHAPES = ((150, 150), (97, 260), (333, 201))
_TOLERANCE = 0.02  # of the logits' range


def forward(trained: Trained, variables: Sequence[Tree], squares: Sequence[Any]) -> tuple[Any, Any]:
    """Features and logits, from each member's variables and uint8 images."""
    parts = [
        member.model(len(trained.classes), half=False).apply(
            own, normalise(images, member.inputs), member.mirror, method="outputs"
        )
        for member, own, images in zip(trained.members, variables, squares, strict=True)
    ]
    return jnp.concatenate([part[0] for part in parts], 1), sum(part[1] for part in parts)


def description(trained: Trained) -> dict[str, Any]:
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
    return {"classes": trained.classes, "preprocessing": preprocessing, "pixel_range": inputs.pixel_range}


def trial_images() -> list[np.ndarray]:
    """Coloured clouds in several shapes, since a model's folder holds no images."""
    random = np.random.RandomState(0)
    coarse = (Image.fromarray(random.randint(0, 256, (9, 9, 3), np.uint8)).resize(shape) for shape in _SHAPES)
    return [
        np.uint8(0.9 * np.asarray(image) + random.randint(0, 25, (image.height, image.width, 3))) for image in coarse
    ]  # type: ignore[misc]


def check(model: Model, logits: np.ndarray) -> None:
    """`logits` are the file's for `trial_images`, with the model's frequencies."""
    members = tuple(replace(member, precision="float32") for member in model.trained.members)
    expected = model.decisions.adjusted(Model(replace(model.trained, members=members)).logits(trial_images()))
    error = np.abs(logits - expected).max()
    if not error <= 1e-4 + _TOLERANCE * np.ptp(expected - model.decisions.adjusted(0 * expected)):
        raise UserError(
            f"The export's logits differ from the model's by {error:.3g}, so nothing was written. Try another format."
        )
