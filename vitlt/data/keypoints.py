"""Whether two images show the very same thing: SIFT keypoints (Lowe, 2004) that match under one affine map."""

from collections.abc import Iterator
from itertools import batched

import cv2
import numpy as np
from jaxtyping import UInt8

from vitlt.data import stream
from vitlt.data.cache import ImageCache
from vitlt.data.dataset import Dataset, Split
from vitlt.data.preprocess import InputSpec
from vitlt.system.progress import track

Keypoints = UInt8[np.ndarray, "points 130"]  # x, y and a descriptor; unused rows are zero
SIDE, POINTS = 176, 256
_BATCH = 16
_RATIO = 0.85  # Lowe's test: a match counts only if the runner-up is clearly worse
_TOLERANCE = 4  # pixels
_MOST_STRETCH = 2.5


def split_keypoints(dataset: Dataset, split: Split) -> UInt8[np.ndarray, "images points 130"]:
    inputs = InputSpec(SIDE, whole_frame=True, pixel_range=dataset.pixel_range)

    def of_batch(rows: tuple[int, ...]) -> list[Keypoints]:
        return [keypoints(pixels) for pixels in stream.fitted(dataset, split, rows, inputs)]

    def compute(rows: np.ndarray) -> Iterator[Keypoints]:
        batches = list(batched(rows, _BATCH, strict=False))
        for found in track(stream.prefetched(of_batch, batches), "Looking for repeated shots", len(batches)):
            yield from found

    assert split.digests is not None
    cache = ImageCache(f"keypoints {SIDE} {dataset.pixel_range}", (POINTS, 130), np.uint8)
    return cache.get(split.digests, compute)


def keypoints(pixels: UInt8[np.ndarray, "side side 3"]) -> Keypoints:
    """Contrast is evened out first, so that a dark exposure and a bright one give the same points."""
    grey = pixels.mean(2, dtype=np.float32)
    detail = grey - cv2.GaussianBlur(grey, (0, 0), 5)
    detail /= np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 6)) + 1.5  # the constant keeps flat areas flat
    even = np.clip(128 + 40 * detail, 0, 255).astype(np.uint8)
    points, descriptors = cv2.SIFT.create(POINTS, contrastThreshold=0.01).detectAndCompute(even, None)
    found = np.zeros((POINTS, 130), np.uint8)
    if points:
        found[: len(points)] = np.hstack([np.round([point.pt for point in points]), descriptors])[:POINTS]
    return found


def matching_points(first: Keypoints, second: Keypoints) -> int:
    (ours, our_looks), (theirs, their_looks) = _unpacked(first), _unpacked(second)
    if min(len(ours), len(theirs)) < 4:
        return 0
    likeness = our_looks @ their_looks.T
    rows, best = np.arange(len(ours)), likeness.argmax(1)
    mutual, distance = likeness.argmax(0)[best] == rows, 1 - likeness[rows, best]
    likeness[rows, best] = 0
    clear = mutual & (distance < _RATIO**2 * (1 - likeness.max(1)))
    if clear.sum() < 4:
        return 0
    affine, agree = cv2.estimateAffine2D(
        ours[clear], theirs[best[clear]], ransacReprojThreshold=_TOLERANCE, maxIters=300, refineIters=0
    )
    if affine is None or not np.isfinite(affine).all():
        return 0
    most, least = np.linalg.svd(affine[:, :2], compute_uv=False)
    if most > _MOST_STRETCH or least < 1 / _MOST_STRETCH:
        return 0
    return len(np.unique(ours[clear][agree[:, 0] > 0] // _TOLERANCE @ [1, SIDE]))  # SIFT lists some spots twice


def _unpacked(points: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Places, and descriptors of unit length as in RootSIFT (Arandjelović and Zisserman, 2012)."""
    used = points[points[:, 2:].any(1)].astype(np.float32)
    return used[:, :2], np.sqrt(used[:, 2:] / used[:, 2:].sum(1, keepdims=True))
