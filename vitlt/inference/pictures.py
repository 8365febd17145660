"""Images in every form that a caller may have them, as the squares that a network takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vitlt.data import stream
from vitlt.data.images import Unreadable, decode
from vitlt.data.preprocess import InputSpec, fit
from vitlt.errors import UserError

Picture = np.ndarray | Image.Image | str | Path | bytes
_CHANNELS = (1, 3, 4)


def as_sequence(images: Any) -> Sequence[Picture]:
    if isinstance(images, bytes | bytearray | memoryview):
        return [bytes(images)]
    if isinstance(images, Image.Image | str | Path):
        return [images]
    if not hasattr(images, "shape"):
        return list(images)
    array = np.asarray(images)
    if array.dtype.kind in "OUS":  # a column of paths
        return array.reshape(-1).tolist()
    if array.ndim == 3 and array.shape[-1] not in _CHANNELS and array.shape[0] in _CHANNELS:
        raise UserError(
            f"An array of shape {array.shape} may be one image with its channels first, or {len(array)} grey one(s). "
            "Put channels last, with `np.moveaxis(image, 0, -1)`, or give `list(images)`."
        )
    return [array] if array.ndim < 3 or (array.ndim == 3 and array.shape[-1] in _CHANNELS) else list(array)


def view_of(inputs: InputSpec) -> InputSpec:
    """Equal for networks that differ only in how they normalise, which then share one decoding."""
    return replace(inputs, mean=(), std=())


def square(picture: Picture, inputs: InputSpec) -> np.ndarray:
    if isinstance(picture, str | Path | bytes):
        return stream.fitted_file(_content(picture), inputs)
    return fit(upright(picture, inputs), inputs)


def upright(picture: Picture, inputs: InputSpec) -> Image.Image:
    """The whole picture, in 8-bit RGB."""
    if isinstance(picture, str | Path | bytes):
        return decode(_content(picture), pixel_range=inputs.pixel_range)
    return decode(picture if isinstance(picture, Image.Image) else _from_array(picture), pixel_range=inputs.pixel_range)


def _content(picture: str | Path | bytes) -> bytes:
    try:
        return picture if isinstance(picture, bytes) else Path(picture).read_bytes()
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise Unreadable(error.strerror) from None


def _from_array(picture: Any) -> Image.Image:
    array = np.asarray(picture)
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise UserError(f"An image has shape (height, width) or (height, width, 3), channels last; not {array.shape}.")
    floating = array.dtype.kind == "f"
    if array.dtype.kind not in "fiu" or not (array.min() >= 0 and array.max() <= (1 if floating else 255)):
        raise UserError(
            "An image holds whole numbers from 0 to 255, or floats from 0 to 1. vitlt normalises it itself."
        )
    return Image.fromarray((np.round(array * 255) if floating else array).astype(np.uint8))
