"""Decoding on the host. Workers only decode and crop; the rest of the augmentation runs on the device."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from vitlt.data.dataset import Dataset, Split, digest_of
from vitlt.data.depth import PixelRange
from vitlt.data.images import Unreadable, decode, open_image
from vitlt.data.preprocess import InputSpec, crop_box, fit
from vitlt.errors import UserError
from vitlt.system.host import cpu_count


def prefetched[Item](load: Callable[[Any], Item], keys: Sequence[Any], workers: int | None = None) -> Iterator[Item]:
    """`load(key)` in order, computed ahead on threads: Pillow decodes and resizes without the interpreter's lock."""
    import grain  # slow to import, and resident data does without it

    threads = workers or min(32, cpu_count())
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads + 1)
    batches = iter(grain.MapDataset.range(len(keys)).map(lambda i: load(keys[i])).to_iter_dataset(options))
    try:
        yield from batches
    finally:
        batches.close()


def _picture(dataset: Dataset, split: Split, row: int, shrink: float, pixel_range: PixelRange | None) -> Image.Image:
    if split.names is None:
        assert split.pixels is not None
        return Image.fromarray(split.pixels[row])
    try:
        content = dataset.read(split.names[row])
        if split.digests is not None and digest_of(content) != int(split.digests[row]):
            raise UserError(f"{split.names[row]} has changed since this command began. Restore it and run again.")
        return decode(content, shrink, pixel_range)
    except (Unreadable, FileNotFoundError) as error:
        raise UserError(f"{split.names[row]} can no longer be read ({error}). Restore it and run again.") from None


def shapes_of(split: Split) -> np.ndarray:
    if split.pixels is not None:
        return np.broadcast_to(np.array(split.pixels.shape[1:3], np.int32), (len(split), 2))
    assert split.shapes is not None
    return split.shapes


def _evaluation_shrink(shape: Sequence[int], inputs: InputSpec) -> float:
    # Twice the pixels that are needed are kept, so that the bicubic filter, not the decoder, shapes the result.
    return min(shape) / (2 * inputs.resize_to)


def fitted_file(content: bytes, inputs: InputSpec) -> np.ndarray:
    image = open_image(content)
    return fit(decode(image, _evaluation_shrink(image.size, inputs), inputs.pixel_range), inputs)


def fitted(dataset: Dataset, split: Split, rows: Sequence[int] | np.ndarray, inputs: InputSpec) -> np.ndarray:
    shapes = shapes_of(split)
    pictures = (_picture(dataset, split, r, _evaluation_shrink(shapes[r], inputs), inputs.pixel_range) for r in rows)
    return np.stack([fit(picture, inputs) for picture in pictures])


def random_crops(
    dataset: Dataset, rows: np.ndarray, draws: np.ndarray, size: int, min_area: float, interpolation: str
) -> np.ndarray:
    """Neighbouring repeats of a row are decoded once, at the smallest scale that still fills each crop."""
    crops, shapes = np.empty((len(rows), size, size, 3), np.uint8), shapes_of(dataset.train)
    for slots in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(rows)) + 1):
        row = int(rows[slots[0]])
        height, width = shapes[row]
        boxes = np.array([crop_box(draws[slot], height, width, min_area) for slot in slots])
        image = _picture(dataset, dataset.train, row, boxes[:, 2:].min() / size, dataset.pixel_range)
        for slot, (top, left, h, w) in zip(slots, boxes * image.height / height, strict=True):
            crop = image.crop((left, top, min(left + w, image.width), top + h))
            crops[slot] = np.asarray(crop.resize((size, size), Image.Resampling[interpolation.upper()]))
    return crops
