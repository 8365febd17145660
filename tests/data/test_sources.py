import errno
import os
import shutil

import numpy as np
import pytest
from helpers import write_photos
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vitlt.config import load_config
from vitlt.data import subsets
from vitlt.data.dataset import Files, Split
from vitlt.data.load import DataSpec, load_as_given, load_as_recorded, load_dataset
from vitlt.errors import UserError


def load(path, **options):
    return load_dataset(DataSpec("custom", **options), path)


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


def test_a_patient_in_the_given_test_split_is_never_trained_on(tmp_path):
    write_photos(tmp_path, {"x": 6})
    rows = (f"x/{i:03}.png,{i % 2},p{i % 5},{'test' if i == 5 else 'train'}" for i in range(6))
    (tmp_path / "a.csv").write_text("\n".join(["path,label,patient,split", *rows]))
    assert list(load(tmp_path).skipped) == ["x/000.png"]


def test_a_file_that_does_not_answer_is_not_called_missing(tmp_path, monkeypatch):
    def stale(path, stat=os.stat, **options):
        if str(path).endswith("001.png"):
            raise OSError(errno.ESTALE, "Stale file handle")
        return stat(path, **options)

    write_photos(tmp_path, {"a": 3, "b": 3})
    monkeypatch.setattr(os, "stat", stale)
    with pytest.raises(UserError, match="Stale file handle"):
        load(tmp_path)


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


@pytest.mark.parametrize(
    "source,lists,path",
    [
        ("places_lt", {"Places_LT_train": 3, "Places_LT_val": 1, "Places_LT_test": 2}, "{}/place_{}"),
        ("inat2018", {"iNaturalist18_train": 3, "iNaturalist18_val": 2}, "train_val2018/{}/{}"),
    ],
)
def test_a_benchmark_keeps_the_class_numbers_of_its_lists(tmp_path, source, lists, path):
    assert load_config(source).data.source == source
    with pytest.raises(UserError, match=f"{next(iter(lists))}.txt is not in"):
        load_dataset(DataSpec(source), tmp_path)
    for name, count in lists.items():
        folders = [path.format(name, label) for label in range(11)]
        write_photos(tmp_path, dict.fromkeys(folders, count), seed=count, suffix="jpg")
        lines = (f"{folder}/{i:03}.jpg {label}\n" for label, folder in enumerate(folders) for i in range(count))
        (tmp_path / f"{name}.txt").write_text("".join(lines))
    dataset = load_dataset(DataSpec(source), tmp_path)
    assert dataset.classes == tuple(map(str, range(11)))
    assert {name: set(dataset.counts(name)) for name in dataset.splits} == {"train": {3}, "test": {2}}
    assert load_dataset(DataSpec(source, validation=0.1), tmp_path).counts("val").tolist() == [1] * 11


@pytest.mark.parametrize("classes,expected", [(10, [5000] * 5 + [50] * 5), (3, [5000, 50, 50])])
def test_step_imbalance_keeps_half_of_the_classes_whole(classes, expected):
    assert subsets.long_tailed_counts(np.full(classes, 5000), 100, "step").tolist() == expected


def test_the_step_profile_reaches_a_source():
    assert load_dataset(DataSpec("digits", rho=10, profile="step"), None).counts().tolist() == [120] * 5 + [12] * 5


def test_balanced_validation_comes_from_what_the_long_tail_left_out():
    tailed = load_dataset(DataSpec("digits", rho=10), None)
    dataset = load_dataset(DataSpec("digits", rho=10, validation=0.1, balanced_validation=True), None)
    train, val, before = (
        {image.tobytes() for image in split.pixels} for split in (dataset.train, dataset.splits["val"], tailed.train)
    )
    assert dataset.counts("val").tolist() == [12] * 10
    assert (tailed.counts() - dataset.counts()).tolist() == [12] + [0] * 9  # only the head has nothing left over
    assert train < before and not train & val


def test_balanced_validation_takes_no_image_from_a_group_that_is_trained_on():
    whole = Split(np.repeat([0, 1], 20), groups=np.array([str(i // 2) for i in range(40)], object))
    train, val = subsets.hold_out_spare(whole, np.array([*range(20), 20, 22, 24, 26, 28]), 2, 0.5)
    assert np.bincount(val.labels).tolist() == [10, 10] and not set(train.groups) & set(val.groups)


def test_data_as_given_has_nothing_held_out(tmp_path):
    write_photos(tmp_path / "train", {"a": 5, "b": 5})
    write_photos(tmp_path / "val", {"a": 1, "b": 1}, seed=1)
    assert {name: len(split) for name, split in load_as_given(tmp_path).splits.items()} == {"train": 10, "val": 2}
    assert list(load_as_given(tmp_path / "train").splits) == ["train"]


def test_a_run_reads_the_named_columns_and_keeps_each_patient_on_one_side(tmp_path):
    write_photos(tmp_path, {"x": 20})
    rows = (f"x/{i:03}.png,{i % 2},{'ab'[i // 10]},p{i // 2}" for i in range(20))
    (tmp_path / "scans.csv").write_text("\n".join(["file,label,finding,Patient ID", *rows]))
    dataset = load(tmp_path, label_column="finding")
    assert dataset.classes == ("a", "b") and not set(dataset.train.groups) & set(dataset.splits["test"].groups)
    ungrouped = load(tmp_path, group_column="none")
    assert ungrouped.train.groups is None and ungrouped.fingerprint != load(tmp_path).fingerprint
    assert load_as_recorded(DataSpec("custom"), tmp_path, ungrouped.fingerprint).fingerprint == ungrouped.fingerprint


def test_every_run_hears_of_identical_files_under_two_labels(tmp_path, caplog):
    write_photos(tmp_path, {"a": 5, "b": 5})
    shutil.copy(tmp_path / "a/000.png", tmp_path / "b/copy.png")
    load(tmp_path)
    assert "a/000.png = b/copy.png" in caplog.text


@pytest.mark.parametrize(
    "owner,name,error,message",
    [
        (Files, "read", OSError(errno.ESTALE, "Stale file handle"), "Stale file handle"),
        (Files, "read", MemoryError(), "out of memory"),
        (Image, "open", MemoryError(), "Memory ran out"),
        (Image.Image, "draft", MemoryError(), "Memory ran out"),
        (Image.Image, "draft", OSError("out of memory when reading image file"), "Memory ran out"),
    ],
)
def test_a_failure_of_the_machine_is_not_blamed_on_an_image(tmp_path, monkeypatch, owner, name, error, message):
    def fail(*arguments, **options):
        raise error

    write_photos(tmp_path, {"a": 3, "b": 3})
    with monkeypatch.context() as patch, pytest.raises(UserError, match=message):
        patch.setattr(owner, name, fail)
        load(tmp_path, skip_unreadable=True)
    assert not load(tmp_path).skipped


def test_a_fault_has_a_cause_and_is_not_remembered(tmp_path, monkeypatch):
    draft = Image.Image.draft

    def fail_on_one(image, *arguments):
        if image.size == (7, 7):
            raise IndexError
        return draft(image, *arguments)

    Image.new("L", (7, 7)).save(write_photos(tmp_path, {"a": 3, "b": 3}) / "a/odd.png")
    with monkeypatch.context() as patch:
        patch.setattr(Image.Image, "draft", fail_on_one)
        assert load(tmp_path, skip_unreadable=True).skipped == {"a/odd.png": "damaged: IndexError"}
    assert not load(tmp_path).skipped
