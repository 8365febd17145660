import json
import shutil

import pytest
from helpers import write_photos

from vitlt.data.inspection import inspect


def test_inspect_names_what_is_wrong(tmp_path, cli):
    write_photos(tmp_path / "train", {"a": 8, "b": 1})
    write_photos(tmp_path / "test", {"a": 1, "b": 1}, seed=1)
    shutil.copy(tmp_path / "train/a/001.png", tmp_path / "test/a/leak.png")
    shutil.copy(tmp_path / "train/a/002.png", tmp_path / "train/b/twice.png")
    (tmp_path / "train/a/bad.jpg").write_text("no")
    printed = cli("inspect", tmp_path, status=1)
    assert printed.startswith("Read 2 class folders in train/")
    assert "smallest): 4\n" in printed and "train/a/bad.jpg" in printed
    assert "more than one split (1):\n  train/a/001.png = test/a/leak.png" in printed
    assert "more than one label (1):\n  train/a/002.png = train/b/twice.png" in printed


def test_json_has_the_counts_before_any_holding_out(tmp_path, cli):
    write_photos(tmp_path / "train", {"a": 8, "b": 2})
    write_photos(tmp_path / "valid", {"b": 1}, seed=1)
    found = json.loads(cli("inspect", tmp_path, "--json"))
    assert found["counts"] == inspect(tmp_path).counts == {"train": {"a": 8, "b": 2}, "val": {"b": 1}}
    assert (found["imbalance_ratio"], found["trainable"]) == (4, True)


@pytest.mark.parametrize(
    "counts,problem",
    [
        ({"a": 3}, "one class"),
        ({"a": 1, "b": 1}, "too few distinct"),
        ({"01": 2, "1": 2}, "'01' and '1'"),
        ({"1.0": 2, "1": 2}, "'1' and '1.0'"),
    ],
)
def test_inspect_fails_where_training_would(tmp_path, cli, counts, problem):
    assert problem in cli("inspect", write_photos(tmp_path, counts), status=1)


def test_unreadable_images_stop_nothing_once_they_are_skipped(tmp_path, cli):
    (write_photos(tmp_path, {"a": 2, "b": 2}) / "a/bad.jpg").touch()
    assert not inspect(tmp_path).trainable
    assert "a/bad.jpg" in cli("inspect", tmp_path, "--skip_unreadable")


def test_a_zip_archive_is_read_in_place(tmp_path, cli):
    write_photos(tmp_path / "set/trees", {"ash": 3, "érable": 2})
    archive = shutil.make_archive(tmp_path / "trees", "zip", tmp_path / "set")
    assert inspect(archive).counts == {"train": {"ash": 3, "érable": 2}}
    (tmp_path / "cut.zip").write_bytes((tmp_path / "trees.zip").read_bytes()[:500])
    assert "not a whole zip" in cli("inspect", tmp_path / "cut.zip", status=1)
