"""Images as people have them, turned into upright 8-bit RGB."""

import io
import math

import numpy as np
from PIL import ExifTags, Image, ImageOps

MOST_PIXELS = 80_000_000
# HEIC is listed so that a phone's photographs are reported as unreadable rather than passed over.
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".avif",
    ".heic",
)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")  # not EPS, which Pillow hands to Ghostscript


PixelRange = tuple[float, float]  # the values of black and white, in files of more than 8 bits


class Unreadable(Exception):
    """The message says why."""


def open_image(content: bytes) -> Image.Image:
    """Reads the header alone."""
    too_large = Unreadable(f"larger than the limit of {MOST_PIXELS // 10**6} megapixels")
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except Exception:  # damaged files raise many kinds
        raise Unreadable("not a JPEG, PNG, WebP, AVIF, BMP, GIF, TIFF or PPM image") from None
    if image.width * image.height > MOST_PIXELS:
        raise too_large
    return image


def upright_shape(image: Image.Image) -> tuple[int, int]:
    """Height and width."""
    try:
        sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    except Exception as error:
        raise Unreadable(f"damaged: {error}") from None
    return image.size if sideways else image.size[::-1]  # Pillow has already turned a TIFF's size


def decode(content: bytes | Image.Image, shrink: float = 1.0, pixel_range: PixelRange | None = None) -> Image.Image:
    """A JPEG may come out smaller by up to `shrink` times, which is much faster to decode."""
    image = open_image(content) if isinstance(content, bytes) else content
    try:
        if shrink >= 2:
            image.draft(None, (math.ceil(image.width / shrink), math.ceil(image.height / shrink)))
        image.load()
        return to_rgb(image, pixel_range)
    except Unreadable:
        raise
    except Exception as error:
        raise Unreadable(f"damaged: {error}") from None


def to_rgb(image: Image.Image, pixel_range: PixelRange | None = None) -> Image.Image:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if pixel_range and image.mode[0] in "IF":
        black, white = pixel_range
        scaled = (np.nan_to_num(np.asarray(image, np.float32)) - black) * (255 / (white - black))
        image = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
    if image.mode == "F":
        raise Unreadable("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # `convert` would clip 16-bit values, not scale them
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # shown on white, as a viewer would
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
