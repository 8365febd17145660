"""Small pictures for a report, as JSON: the commonest confusions, or any chosen images."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vitlt.data.dataset import Dataset, Split
from vitlt.data.images import decode
from vitlt.errors import UserError

Explain = Callable[[list[Image.Image], list[int]], Sequence[Image.Image]]
_SIDE = 192
_CONFUSIONS, _EACH = 4, 5


def thumbnail(dataset: Dataset, split: Split, row: int) -> dict[str, Any]:
    name = f"image {row}" if split.names is None else str(split.names[row])
    return {"name": name, "jpeg": _jpeg(_picture(dataset, split, row, _SIDE))}


def confusions(
    dataset: Dataset,
    split: Split,
    probabilities: np.ndarray,
    predicted: np.ndarray,
    classes: Sequence[str],
    explain: Explain,
) -> list[dict[str, Any]]:
    """Each with its most confident examples. Heat maps are slow, so only the first has one, for the wrong answer."""
    wrong = np.flatnonzero(predicted != split.labels)
    wrong = wrong[np.argsort(-probabilities[wrong, predicted[wrong]], kind="stable")]
    pairs = list(zip(split.labels[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    found, firsts = list[dict[str, Any]](), []
    for (label, guess), count in Counter(pairs).most_common(_CONFUSIONS):
        rows = [row for row, pair in zip(wrong.tolist(), pairs, strict=True) if pair == (label, guess)][:_EACH]
        pictures = [thumbnail(dataset, split, row) | {"confidence": float(probabilities[row, guess])} for row in rows]
        found.append({"label": classes[label], "predicted": classes[guess], "count": count, "pictures": pictures})
        firsts.append(rows[0])
    with suppress(UserError):  # a user's own model may have no maps to draw from
        heat = explain([_picture(dataset, split, row, 2 * _SIDE) for row in firsts], predicted[firsts].tolist())
        for confusion, overlay in zip(found, heat, strict=True):
            confusion["heat"] = _jpeg(overlay)
    return found


def _picture(dataset: Dataset, split: Split, row: int, side: int) -> Image.Image:
    if split.pixels is not None:
        return Image.fromarray(split.pixels[row])
    assert split.names is not None and split.shapes is not None
    return decode(dataset.read(split.names[row]), split.shapes[row].min() / side, dataset.pixel_range)


def _jpeg(image: Image.Image) -> str:
    ImageOps.pad(image, (_SIDE, _SIDE), color="white").save(content := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(content.getvalue()).decode()
