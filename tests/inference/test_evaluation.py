import json
import shutil

import numpy as np
import pytest
from helpers import ON_PHOTOS, train_tiny, write_photos

from vitlt.data.dataset import digest_of
from vitlt.inference import evaluate


def test_the_equal_size_control_is_scored_by_the_groups_of_its_long_tail(tmp_path, plain_run):
    run, sizes = train_tiny("ce,equal_size", tmp_path / "run"), np.array(plain_run.result()["train_counts"])
    for scores in (run.result(), evaluate(run.path).scores):
        recall = np.array(scores["per_class"])
        assert [scores["many"], scores["few"]] == pytest.approx([recall[sizes > 100].mean(), recall[sizes < 20].mean()])
        assert scores["group_sizes"] == plain_run.result()["group_sizes"]
    assert run.record().data.tail_counts == sizes.tolist()


def test_evaluate_leaves_out_what_the_run_trained_on_or_was_chosen_by(tmp_path, photo_run, photos, cli):
    for arguments in ([photos], [f"--data_dir={photos}"]):
        scores = json.loads(cli("evaluate", photo_run.path, *arguments, "--json").splitlines()[0])
        assert (scores["test_counts"], scores["per_class"]) == (
            photo_run.result()["test_counts"],
            photo_run.result()["per_class"],
        )
    scores = evaluate(photo_run.path, write_photos(tmp_path / "one", {"a_b&c": 4}, seed=5)).scores
    assert scores["test_counts"] == [0, 0, 4]
    assert "does not know" in cli("evaluate", photo_run.path, write_photos(tmp_path / "other", {"cow": 1}), status=1)


def test_evaluate_refuses_a_run_that_has_lost_the_list_of_its_training_files(tmp_path, photo_run, photos, cli):
    copy = shutil.copytree(photo_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("trained_on.npz", "model.*"))
    assert "trained_on.npz is damaged or missing" in cli("evaluate", copy, photos, status=1)


def test_evaluate_leaves_out_new_files_of_a_group_that_was_used(tmp_path):
    def table(name, rows):
        (tmp_path / name).write_text(
            "path,label,group\n" + "".join(f"{path},{path.parent.name},{group}\n" for path, group in rows)
        )
        return tmp_path / name

    old = [
        path.relative_to(tmp_path) for path in sorted(write_photos(tmp_path, {"a": 12, "b": 12, "c": 12}).glob("*/*"))
    ]
    new = [path.relative_to(tmp_path) for path in sorted(write_photos(tmp_path / "new", {"a": 4}, 9).glob("*/*"))]
    run = train_tiny(
        f"{ON_PHOTOS},drw", tmp_path / "run", table("old.csv", zip(old, map(str, old), strict=True)), stop_after_steps=1
    )
    used = next(
        path for path in old if digest_of((tmp_path / path).read_bytes()) in run.trained_on()["digests"].tolist()
    )
    rows = [(new[0], used), (new[1], "renamed"), (used, "renamed"), (new[2], "another"), (new[3], "")]
    found = evaluate(run.path, table("new.csv", rows))
    assert (found.names, found.left_out) == ([str(new[2]), str(new[3])], 3)
