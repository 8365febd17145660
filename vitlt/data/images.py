"""Images as people have them, turned into upright 8-bit RGB."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from PIL import ExifTags, Image, ImageOps

from vitlt.data.depth import PixelRange, deep_values, to_bytes
from vitlt.errors import UserError

MOST_PIXELS = 80_000_000
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".avif", ".jp2", ".j2k", ".jpx", ".jpf", ".heic", ".heif"),
)
NO_SCALE = "its pixels are floating-point, and the model has no scale for those; save it with 8 bits"
# Not EPS, which Pillow hands to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000")
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftyphevc", b"ftypmif1", b"ftypmsf1")


class Unreadable(Exception):
    """The file is at fault, and the message says how."""


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Damaged files raise many kinds of error. Those of the machine say nothing of the file, and go through."""
    try:
        yield
    except (Unreadable, UserError):
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or any(
            text in str(error).lower() for text in ("out of memory", "memory alloc")
        ):
            raise UserError("Memory ran out while an image was being decoded. Free some, and run again.") from None
        if isinstance(error, OSError) and error.errno:
            raise
        raise Unreadable(f"damaged: {str(error).strip() or type(error).__name__}") from None


@cache
def _reads_heic() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


def open_image(content: bytes) -> Image.Image:
    """Reads the header alone."""
    too_large = Unreadable(f"larger than the limit of {MOST_PIXELS // 10**6} megapixels")
    heic = content[4:12] in _HEIC_BRANDS
    with _blaming_the_file():
        try:
            image = Image.open(io.BytesIO(content), formats=(*_FORMATS, "HEIF") if heic and _reads_heic() else _FORMATS)
        except Image.DecompressionBombError:
            raise too_large from None
        except Image.UnidentifiedImageError:
            if heic:
                cure = "HEIC needs an extra: pip install 'vitlt[heic]'"
                raise Unreadable("damaged: not a whole HEIC image" if _reads_heic() else cure) from None
            if content.startswith((b"II*\0", b"MM\0*")):
                raise Unreadable("a damaged TIFF, or one of colour floats or many bands; save it as PNG") from None
            raise Unreadable("not a JPEG, PNG, WebP, AVIF, HEIC, JPEG 2000, BMP, GIF, TIFF or PPM image") from None
    if image.width * image.height > MOST_PIXELS:
        raise too_large
    return image


def upright_shape(image: Image.Image) -> tuple[int, int]:
    """Height and width."""
    with _blaming_the_file():
        sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if sideways else image.size[::-1]  # Pillow has already turned a TIFF's size


def stored_values(image: Image.Image) -> np.ndarray | None:
    """The numbers in a newly opened image, if they have more than 8 bits."""
    with _blaming_the_file():
        return deep_values(image)


def decode(content: bytes | Image.Image, shrink: float = 1.0, pixel_range: PixelRange | None = None) -> Image.Image:
    """A JPEG may come out smaller by up to `shrink` times, which is much faster to decode.

    `pixel_range` is for images of more than 8 bits. Without it, 16 bits are taken to be in full use.
    """
    image = open_image(content) if isinstance(content, bytes) else content
    with _blaming_the_file():
        if shrink >= 2:
            image.draft(None, (math.ceil(image.width / shrink), math.ceil(image.height / shrink)))
        return to_rgb(image, pixel_range)


def to_rgb(image: Image.Image, pixel_range: PixelRange | None = None) -> Image.Image:
    if image.mode == "F" and pixel_range is None:
        raise Unreadable(NO_SCALE)
    values = deep_values(image) if pixel_range or image.mode[0] == "I" else None
    image.load()
    if values is not None:  # `convert` would clip the values, not scale them
        deep, image = image, Image.fromarray(to_bytes(values, pixel_range))
        image.getexif()[ExifTags.Base.Orientation] = deep.getexif().get(ExifTags.Base.Orientation, 1)
        if deep.mode == "RGBA":
            image.putalpha(deep.getchannel("A"))
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:  # shown on white, as a viewer would
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
