"""From a picture to a model's square input, and the geometry of a random resized crop."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from vitlt.config.models import IMAGENET_MEAN, IMAGENET_STD

CROP_DRAWS = (10, 4)  # ten tries, each with an area, a ratio, a top and a left
_WIDEST = 4 / 3
_LONGEST = 8


@dataclass(frozen=True)
class InputSpec:
    size: int
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    eval_crop: float = 1.0
    whole_frame: bool = False
    pixel_range: tuple[float, float] | None = None  # black and white, in files of more than 8 bits

    @property
    def resize_to(self) -> int:
        return int(self.size / self.eval_crop)


def fit(image: Image.Image, inputs: InputSpec) -> np.ndarray:
    """timm's evaluation view: the short side is resized and the middle cut out. Or the whole frame, squeezed."""
    size = inputs.size
    if inputs.whole_frame:
        return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))
    if max(image.size) > _LONGEST * min(image.size):  # enlarging all of a thin strip could take any amount of memory
        image = _middle(image, *(min(side, _LONGEST * min(image.size)) for side in image.size))
    width, height = (int(inputs.resize_to * side / min(image.size)) for side in image.size)
    return np.asarray(_middle(image.resize((width, height), Image.Resampling.BICUBIC), size, size))


def _middle(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top = round((image.width - width) / 2), round((image.height - height) / 2)
    return image.crop((left, top, left + width, top + height))


def crop_box(draws: Any, height: Any, width: Any, min_area: float) -> Any:
    """Top, left, height and width of a random resized crop, from uniform draws of shape `CROP_DRAWS`.

    It takes numpy or JAX arrays, since streamed images are cropped as they are decoded.
    """
    xp = draws.__array_namespace__()
    area = (min_area + (1 - min_area) * draws[:, 0]) * height * width
    ratio = xp.exp((2 * draws[:, 1] - 1) * math.log(_WIDEST))
    h, w = xp.round(xp.sqrt(area / ratio)), xp.round(xp.sqrt(area * ratio))
    tries = xp.stack([xp.floor(draws[:, 2] * (height - h + 1)), xp.floor(draws[:, 3] * (width - w + 1)), h, w], axis=1)
    fits = (h >= 1) & (h <= height) & (w >= 1) & (w <= width)
    h, w = xp.minimum(height, xp.round(width * _WIDEST)), xp.minimum(width, xp.round(height * _WIDEST))
    middle = xp.stack([(height - h) // 2, (width - w) // 2, h, w])
    return xp.where(fits.any(), tries[fits.argmax()], middle)
