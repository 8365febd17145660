"""Heat maps: where in an image the evidence for a class lies.

At every depth, each position is credited with what the class's lead would lose, to first order, if that position
were like the image's average one. The depths, and a model's members, are added up.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from vitlt.data.augment import normalise
from vitlt.data.preprocess import InputSpec, fit
from vitlt.decisions.calibration import softmax
from vitlt.decisions.operating_point import without
from vitlt.errors import UserError
from vitlt.models import Classifier, Variables
from vitlt.runs.trained import Member
from vitlt.system import backend

_SHOWN = 448  # pixels, on the longer side
_CELLS = 16  # on a side; the first maps of a CNN are as fine as the image, and as noisy
_GLOW, _MOST_OPAQUE = (255, 40, 0), 0.7


def heat_map(members: tuple[Member, ...], image: Image.Image, logits: np.ndarray, label: int) -> np.ndarray:
    """From 0 to 1, in the image's proportions. What a centre crop cuts off is 0."""
    lead = np.eye(1, len(logits), label, np.float32)[0] - softmax(without(logits, label))
    width, height = (max(1, round(side * _SHOWN / max(image.size))) for side in image.size)
    heat = Image.new("F", (width, height))
    for member in members:
        inputs = member.inputs
        credits = _compiled(member.model(len(logits), half=False), inputs)(member.variables, fit(image, inputs), lead)
        side = max(1, round(min(width, height) * inputs.size / inputs.resize_to))
        seen = (width, height) if inputs.whole_frame else (side, side)
        layer = Image.new("F", heat.size)
        corner = (width - seen[0]) // 2, (height - seen[1]) // 2
        layer.paste(Image.fromarray(np.asarray(credits)).resize(seen, Image.Resampling.BICUBIC), corner)
        heat = Image.fromarray(np.asarray(heat) + np.asarray(layer))
    positive = np.maximum(np.asarray(heat), 0)
    return positive / (positive.max() or 1)


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The image in grey, so that its own colours are not taken for evidence, and the heat in red."""
    size = heat.shape[1], heat.shape[0]
    grey = image.resize(size, Image.Resampling.BICUBIC).convert("L").convert("RGB")
    return Image.composite(Image.new("RGB", size, _GLOW), grey, Image.fromarray(np.uint8(255 * _MOST_OPAQUE * heat)))


@cache
def _compiled(model: Classifier, inputs: InputSpec) -> Callable[..., jax.Array]:
    backend.tune_process()

    def score(total: jax.Array, variables: Variables, image: jax.Array, lead: jax.Array) -> jax.Array:
        return _tapped(model, variables, normalise(image[None], inputs), total)[0] @ lead

    return backend.jit(lambda *arguments: jax.grad(score)(jnp.zeros((_CELLS, _CELLS)), *arguments))


@jax.custom_vjp
def _credited(x: jax.Array, total: jax.Array) -> jax.Array:
    """`x`, whose positions' credits come out as the gradient of `total`, so that one backward pass sums all depths."""
    return x


def _credits(x: jax.Array, slope: jax.Array) -> tuple[jax.Array, jax.Array]:
    grid = (_grid(slope) * (_grid(x) - _grid(x).mean((0, 1)))).sum(-1)
    return slope, jax.image.resize(grid * grid.size, (_CELLS, _CELLS), "linear")


_credited.defvjp(lambda x, total: (x, x), _credits)


def _tapped(model: Classifier, variables: Variables, images: jax.Array, total: jax.Array) -> Any:
    """Logits, with the outputs of the embedding and of each block credited to `total`."""
    tapped = []

    def tap(call: Callable[..., Any], arguments: Any, keywords: Any, context: Any) -> Any:
        output, path = call(*arguments, **keywords), context.module.path
        wanted = context.method_name == "__call__" and (
            path == ("embed",) or (len(path) == 2 and path[0] == "backbone")
        )
        if not wanted or isinstance(context.module, nn.LayerNorm) or np.ndim(output) < 3 or output[0, ..., 0].size < 4:
            return output
        tapped.append(path)
        return _credited(output, total)

    with nn.intercept_methods(tap):
        logits = model.apply(variables, images)
    if not tapped:
        raise UserError("This model's embed and backbone give no tokens or feature maps to draw a heat map from.")
    return logits


def _grid(x: jax.Array) -> jax.Array:
    """One image's feature maps, or its patch tokens laid out as they lie in it."""
    side = math.isqrt(x.shape[1])
    return x[0] if x.ndim == 4 else x[0, -(side**2) :].reshape(side, side, -1)
