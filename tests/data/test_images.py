import io
import struct
import zlib

import numpy as np
import pytest
from helpers import photograph
from PIL import Image

from vitlt.data import images, stream
from vitlt.data.checks import checked
from vitlt.data.custom import read_custom
from vitlt.data.images import Unreadable, decode, open_image, upright_shape
from vitlt.data.preprocess import CROP_DRAWS, InputSpec
from vitlt.errors import UserError


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation,turn", [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_undone(kind, orientation, turn):
    upright, exif = photograph(40, 60), Image.Exif()
    exif[274] = orientation
    content = encoded(
        upright.rotate(turn, expand=True), kind, exif=exif, **({} if kind == "TIFF" else {"quality": 100})
    )
    assert upright_shape(open_image(content)) == (40, 60)
    assert np.abs(np.asarray(decode(content), float) - np.asarray(upright)).mean() < 4


@pytest.mark.parametrize(
    "image,kind,colour",
    [
        (Image.new("L", (4, 4), 77), "PNG", (77, 77, 77)),
        (Image.new("1", (4, 4), 1), "PNG", (255, 255, 255)),
        (Image.fromarray(np.full((4, 4), 0x8000, np.uint16)), "PNG", (128, 128, 128)),
        (Image.new("RGB", (4, 4), (9, 99, 199)).quantize(), "GIF", (9, 99, 199)),
        (Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (4, 4), (255, 0, 0, 0)), "JPEG", (0, 255, 255)),
    ],
)
def test_every_mode_becomes_the_colour_that_a_viewer_shows(image, kind, colour):
    assert decode(encoded(image, kind)).getpixel((0, 0)) == pytest.approx(colour, abs=1)


def test_real_odd_images_load(real_data):
    images = [
        decode(path.read_bytes()) for path in (real_data / "odd-images").iterdir() if path.suffix in (".jpg", ".png")
    ]
    assert len(images) > 8 and {image.mode for image in images} == {"RGB"}
    assert all(image.width >= image.height for image in images)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 50_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    png = encoded(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(Unreadable, match="80 megapixels"):
        open_image(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def save(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return read_custom(root)


def flat(value, dtype, kind="TIFF"):
    return encoded(Image.fromarray(np.full((4, 4), value, dtype)), kind)


def greys(dataset, pixel_range):
    inputs = InputSpec(4, pixel_range=pixel_range)
    return stream.fitted(dataset, dataset.train, range(len(dataset.train)), inputs)[:, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    "dtype,kind,values,expected",
    [
        (np.uint16, "PNG", (1024, 4095), [64, 255]),
        (np.uint16, "TIFF", (256, 1023), [64, 255]),
        (np.uint16, "PNG", (16384, 49152), [64, 192]),
        (np.uint16, "TIFF", (29000, 30000), [0, 255]),
        (np.int32, "TIFF", (64, 200), [64, 200]),
        (np.int32, "TIFF", (-1000, 3000), [0, 255]),
        (np.float32, "TIFF", (0.25, 0.75), [64, 191]),
        (np.float32, "TIFF", (64, 200), [64, 200]),
    ],
)
def test_one_scale_serves_the_whole_data_set(tmp_path, dtype, kind, values, expected):
    files = {f"{label}/x.{kind}": flat(value, dtype, kind) for label, value in zip("ab", values, strict=True)}
    dataset = checked(save(tmp_path, files), False, [])
    assert greys(dataset, dataset.pixel_range) == expected
    crops = stream.random_crops(dataset, np.arange(2), np.zeros((2, *CROP_DRAWS)), 2, 0.5, "bilinear")
    assert crops[:, 0, 0, 0].tolist() == expected
    assert "more than 8 bits" in dataset.reading[-1]


def test_neither_a_hot_pixel_nor_a_test_image_sets_the_scale(tmp_path):
    values = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    values[9, 9] = 65535
    files = {"test/a/x.tif": flat(60000, np.uint16), "train/a/x.png": encoded(Image.fromarray(values))}
    assert checked(save(tmp_path, files), False, []).pixel_range == (0, 4095)


def test_a_models_scale_outranks_that_of_new_files(tmp_path):
    listed = save(tmp_path, {"a/x.tif": flat(256, np.uint16), "b/x.tif": flat(1023, np.uint16)})
    dataset = checked(listed, False, [])
    assert (greys(dataset, (0, 4095)), greys(dataset, None)) == ([16, 64], [1, 3])
    assert stream.fitted_file(flat(1023, np.uint16), InputSpec(4, pixel_range=(0, 4095))).max() == 64
    assert checked(listed, False, [], InputSpec(4)).pixel_range is None
    with pytest.raises(UserError, match=r"c/x\.tif: its pixels are floating-point"):
        checked(save(tmp_path, {"c/x.tif": flat(0.5, np.float32)}), False, [], InputSpec(4))


def test_twelve_bit_colour_keeps_its_low_bits(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">BHHH", 0, 4095, 1024, 100)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(row)) + chunk(b"IEND", b"")
    pixel_range = checked(save(tmp_path, {"a/x.png": png}), False, []).pixel_range
    assert stream.fitted_file(png, InputSpec(1, pixel_range=pixel_range)).tolist() == [[[255, 64, 6]]]


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_deep_image_is_turned_upright_too(kind):
    upright, exif = np.arange(6, dtype=np.uint16).reshape(2, 3), Image.Exif()
    exif[274] = 6
    content = encoded(Image.fromarray(np.rot90(upright)), kind, exif=exif)
    assert np.asarray(decode(content, pixel_range=(0, 255)))[..., 0].tolist() == upright.tolist()


@pytest.mark.parametrize("kind", ["JPEG2000", "HEIF"])
def test_jpeg_2000_and_heic_are_read(kind):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    content = encoded(Image.new("RGB", (32, 16), (200, 40, 90)), kind)
    assert decode(content).getpixel((5, 5)) == pytest.approx((200, 40, 90), abs=4)


def test_heic_without_the_extra_names_it(monkeypatch):
    monkeypatch.setattr(images, "_reads_heic", lambda: False)
    with pytest.raises(Unreadable, match=r"vitlt\[heic\]"):
        decode(b"\0\0\0\x18ftypheic" + bytes(40))


def test_a_tiff_of_doubles_is_read():
    tags = {256: 2, 257: 1, 258: 64, 259: 1, 262: 1, 273: 8, 277: 1, 279: 16, 339: 3}  # 2 x 1 floats of 64 bits
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    tiff = b"II*\0" + struct.pack("<I2dH", 24, 0.25, 0.75, len(tags)) + entries + bytes(4)
    assert np.asarray(decode(tiff, pixel_range=(0, 1)))[0, :, 0].tolist() == [64, 191]
