"""Images of more than 8 bits. Their scale is chosen once for a data set, so that brightness keeps its meaning."""

import io
import math
import re
import sys
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin

PixelRange = tuple[float, float]  # the values of black and white
Extremes = tuple[float, float, bool]  # an image's darkest and brightest values, and whether they are floats

_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_STRAY_SHARE = 1e-4  # of an image's pixels, at each end: a dead or hot pixel must not set the scale

# Pillow can unpack numpy's default floats, but its table of TIFF formats lacks them.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.II, 1, (3,), 1, (64,), ()), ("F", "F;64F"))


def deep_values(image: Image.Image) -> np.ndarray | None:
    """The stored numbers, of an image that has not been loaded yet. None if it has 8 bits."""
    if image.mode[0] in "IF":
        tags = getattr(image, "tag_v2", None)
        unsigned = image.mode == "I" and tags is not None and tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 1
        return np.asarray(image).view(np.uint32) if unsigned else np.asarray(image)
    tiles = getattr(image, "tile", None)
    if not (tiles and image.format in ("PNG", "TIFF") and re.fullmatch(r"R(GBA?)?;16[BLN]", _raw_mode(tiles[0]))):
        return None
    # Of 16-bit colour Pillow keeps the high bytes. Told that the byte order is the other one, it keeps the low ones.
    file = image.fp  # type: ignore[attr-defined]
    file.seek(0)
    low = Image.open(io.BytesIO(file.read()), formats=[image.format])
    low.tile = [_in_other_order(tile) for tile in tiles]
    return (np.asarray(image).astype(np.uint16) << 8 | np.asarray(low))[..., :3]


def _raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _in_other_order(tile: Any) -> Any:
    mode = _raw_mode(tile)[:-1] + _OTHER_BYTE_ORDER[_raw_mode(tile)[-1]]
    return tile._replace(args=mode if isinstance(tile.args, str) else (mode, *tile.args[1:]))


def extremes_of(values: np.ndarray) -> Extremes:
    floats = values.dtype.kind == "f"
    values = values[np.isfinite(values)] if floats else values.ravel()
    if not values.size:
        return 0.0, 0.0, floats
    strays = math.ceil(_STRAY_SHARE * values.size) if values.size >= 256 else 0
    ends = [strays, values.size - 1 - strays]
    darkest, brightest = np.partition(values, ends)[ends]
    return float(darkest), float(brightest), floats


def choose_range(extremes: np.ndarray) -> PixelRange | None:
    """The sensor's likely range, from a row of `Extremes` for each image. None for integers that use all 16 bits."""
    if not len(extremes):
        return None
    darkest, brightest, floats = float(extremes[:, 0].min()), float(extremes[:, 1].max()), extremes[:, 2].any()
    bits = max(8, 2 * math.ceil(math.log2(max(brightest, 0) + 1) / 2))  # sensors have an even number
    white = 1.0 if floats and brightest <= 1 else 2.0**bits - 1
    # Signed values, or a narrow band such as a thermal camera's, follow no such range.
    if darkest < brightest and (darkest < 0 or brightest - darkest < white / 16):
        return darkest, brightest
    return None if white == 65535 and not floats else (0.0, white)


def to_bytes(values: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    if pixel_range is None:
        return (values.clip(0, 65535) >> 8).astype(np.uint8)
    black, white = pixel_range
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
