import io
import shutil
import struct
import zlib

import numpy as np
import pytest
from helpers import photograph, write_photos
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vitlt.data import subsets
from vitlt.data.dataset import Split
from vitlt.data.images import Unreadable, decode, open_image, upright_shape
from vitlt.data.load import DataSpec, load_dataset
from vitlt.data.tables import read_table
from vitlt.errors import UserError


def load(path, **options):
    return load_dataset(DataSpec("custom", **options), path)


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_folders_a_csv_and_a_list_give_the_same_data_set(tmp_path):
    write_photos(tmp_path, {"écrou m6": 10, "vis": 5})
    (tmp_path / "vis" / "004.png").rename(tmp_path / "vis" / "à b.PNG")
    rows = [(path.relative_to(tmp_path).as_posix(), path.parent.name) for path in tmp_path.glob("*/*")]
    for stray in (
        ".DS_Store",
        "vis/._000.png",
        "vis/Thumbs.db",
        "vis/.ipynb_checkpoints/0.png",
        ".ipynb_checkpoints/a/0.png",
    ):
        (tmp_path / stray).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / stray).write_bytes(b"not an image")
    from_folders = load(tmp_path)
    assert (from_folders.counts().tolist(), from_folders.counts("test").tolist()) == ([4, 8], [1, 2])
    (tmp_path / "a.csv").write_text("path,label\n" + "\n".join(map(",".join, rows)), "utf-8")
    (tmp_path / "b.txt").write_text("\n".join(map(" ".join, reversed(rows))), "utf-8")
    assert {load(tmp_path / name).fingerprint for name in ("a.csv", "b.txt", "")} == {from_folders.fingerprint}


CLEAN = "path,label\nimg/a 1.jpg,café\nimg/b.jpg,thé\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n").replace("/", "\\").encode(),
        CLEAN.replace("\n", "\r").encode(),
        f"Parts, March\n,\n{CLEAN}\n,\n".encode(),
        'No., Label ,"File Name"\n1, café ,"img/a 1.jpg"\n2,thé,./img/b.jpg'.encode(),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, content):
    (path := tmp_path / "labels.csv").write_bytes(content)
    rows = read_table(path)["train"]
    assert (rows.names, rows.labels) == (["img/a 1.jpg", "img/b.jpg"], ["café", "thé"])


@pytest.mark.parametrize(
    "name,content,message",
    [
        ("a.csv", "a.jpg,cat\n", "no header row"),
        ("a.csv", "path,label\na.jpg,\n", "line 2"),
        ("a.csv", "path,label\na.jpg,cat,tabby\n", "more cells"),
        ("a.csv", "path,label,split\na.jpg,cat,holdout\n", "train, val or test"),
        ("a.txt", "a.jpg cat\nb.jpg\n", "line 2"),
        ("a.txt", "a.jpg cat\nb cat\n", "line 2"),
    ],
)
def test_an_ambiguous_label_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / name)


def test_all_problems_are_reported_together(tmp_path):
    write_photos(tmp_path, {"x": 4})
    (tmp_path / "x" / "003.png").write_bytes((tmp_path / "x" / "003.png").read_bytes()[:200])
    rows = [
        "x/000.png,cat,train",
        "x/001.png,dog,train",
        "x/003.png,dog,train",
        "gone.png,cat,train",
        "x/002.png,cow,test",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,split", *rows]))
    with pytest.raises(UserError) as error:
        load(tmp_path)
    assert all(
        text in str(error.value) for text in ("gone.png", "x/003.png: damaged", "in test but not in train", "cow")
    )


def test_unreadable_images_are_left_out_only_on_request(tmp_path):
    write_photos(tmp_path, {"a": 5, "b": 5})
    (tmp_path / "a" / "empty.jpg").touch()
    with pytest.raises(UserError, match="--skip_unreadable"):
        load(tmp_path)
    assert list(load(tmp_path, skip_unreadable=True).skipped) == ["a/empty.jpg"]


def test_a_test_image_is_never_trained_on(tmp_path):
    write_photos(tmp_path / "Train", {"a": 5, "b": 5})
    write_photos(tmp_path / "valid", {"a": 2, "b": 2}, seed=1)
    shutil.copy(tmp_path / "valid/a/000.png", tmp_path / "Train/a/copy.png")
    dataset = load(tmp_path)
    assert (len(dataset.train), len(dataset.splits["test"]), list(dataset.skipped)) == (10, 4, ["Train/a/copy.png"])


def test_the_fingerprint_survives_a_move_and_notices_an_edit(tmp_path):
    before = load(write_photos(tmp_path / "old", {"a": 5, "b": 5})).fingerprint
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert load(moved).fingerprint == before
    write_photos(moved, {"a": 1}, seed=9)
    assert load(moved).fingerprint != before


def test_tiny_classes_keep_a_training_image(tmp_path):
    dataset = load(write_photos(tmp_path, {"a": 1, "b": 2, "c": 3, "d": 50}), validation=0.1)
    assert [dataset.counts(name).tolist() for name in ("train", "val", "test")] == [
        [1, 1, 2, 36],
        [0, 0, 0, 4],
        [0, 1, 1, 10],
    ]


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 60), st.sampled_from(["", "", "", "p", "q", "r"])), min_size=8)
)
def test_a_split_never_parts_duplicates_or_groups_or_takes_the_last_two(rows):
    labels, digests, groups = zip(*rows, strict=True)
    whole = Split(np.array(labels), digests=np.array(digests), groups=np.array(groups, object))
    try:
        rest, held = subsets.hold_out(whole, 4, 0.2, keep=2)
    except UserError:
        return
    assert len(rest) + len(held) == len(whole)
    assert not set(rest.digests) & set(held.digests) and set(rest.groups) & set(held.groups) <= {""}
    assert (np.bincount(rest.labels, minlength=4) >= np.minimum(2, np.bincount(labels, minlength=4))).all()


def test_the_equal_size_control_is_balanced_and_as_large():
    tailed, equal = (load_dataset(DataSpec("digits", rho=10, equal_size=flag), None).counts() for flag in (False, True))
    assert equal.sum() == tailed.sum() and np.ptp(equal) <= 1


def test_the_equal_size_control_knows_what_the_long_tail_keeps_after_validation():
    tailed, equal = (load_dataset(DataSpec("digits", 10, flag, validation=0.1), None) for flag in (False, True))
    assert equal.tail_counts == tailed.counts().tolist()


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


@pytest.mark.parametrize("flat", [False, True])
def test_imagenet_reads_a_flat_or_a_sorted_val_folder(tmp_path, flat):
    wnids = ["n01", "n02"]
    for split, top, count in (("train", "train", 3), ("test", "val", 2)):
        write_photos(tmp_path / top, dict.fromkeys(wnids, count), seed=count, suffix="JPEG")
        paths = [
            path.rename(path.with_name(f"{path.parent.name}_{path.name}"))
            for path in sorted(tmp_path.glob(f"{top}/*/*"))
        ]
        lines = [f"{path.relative_to(tmp_path).as_posix()} {wnids.index(path.parent.name)}" for path in paths]
        (tmp_path / f"ImageNet_LT_{split}.txt").write_text("\n".join(lines[split == "train" :]))
    for path in paths if flat else ():
        path.rename(tmp_path / "val" / path.name)
    full, tailed = (load_dataset(DataSpec(source), tmp_path) for source in ("imagenet", "imagenet_lt"))
    assert (full.counts().tolist(), tailed.counts().tolist()) == ([3, 3], [2, 3])
    assert full.splits["test"].labels.tolist() == tailed.splits["test"].labels.tolist() == [0, 0, 1, 1]


def test_inspect_names_what_is_wrong(tmp_path, cli):
    write_photos(tmp_path / "train", {"a": 8, "b": 1})
    write_photos(tmp_path / "test", {"a": 1, "b": 1}, seed=1)
    shutil.copy(tmp_path / "train/a/001.png", tmp_path / "test/a/leak.png")
    shutil.copy(tmp_path / "train/a/002.png", tmp_path / "train/b/twice.png")
    (tmp_path / "train/a/bad.jpg").write_text("no")
    printed = cli("inspect", tmp_path)
    assert "smallest): 4\n" in printed and "train/a/bad.jpg" in printed
    assert "more than one split (1):\n  test/a/leak.png = train/a/001.png" in printed
    assert "more than one label (1):\n  train/a/002.png = train/b/twice.png" in printed
