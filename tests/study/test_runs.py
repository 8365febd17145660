import csv
import re
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from helpers import bit_identical, finish, saved, start, wait_until, write_photos
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

import vitlt
from vitlt.runs.study_folder import StudyDir
from vitlt.study import RunsFailed, Table

MLP = Path(__file__).parent / "mlp.py"


def write_study(folder, rows, preamble=""):
    (path := folder / "mine.py").write_text(
        f"from vitlt.study import Table\n{preamble}\nTABLES = [Table('Mine', rows={rows!r}, config={str(MLP)!r})]\n"
    )
    return path


def table_of(folder):
    with (folder / "report" / "tables.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_shared_work_is_trained_once_across_studies_and_seeds(tmp_path, cli, steps_taken):
    def steps_for(rows, words=""):
        steps_taken.clear()
        printed = cli("study", f"--config={write_study(tmp_path, rows)}:{words}", f"--workdir={tmp_path / 'study'}")
        assert "Going on" not in printed and ("% of the epochs done" in printed) == (len(rows) > 1)
        return sum(steps_taken)

    assert steps_for(["ce"]) == 80
    assert steps_for(["ce", "drw", "fr_sa", "fr_all"]) == 2 * 16
    assert steps_for(["ce", "drw", "fr_sa", "fr_all"], "seeds=2") == 64 + 3 * 16
    assert [row["seeds"] for row in table_of(tmp_path / "study")] == ["2"] * 4


LOSS = """
from vitlt.config import register_loss
from vitlt.methods.losses import cross_entropy

@register_loss("mine")
def mine(logits, labels, targets, counts):
    return {scale} * cross_entropy(logits, labels, targets, counts)
"""


def test_a_failure_blocks_only_its_descendants_and_an_edited_loss_trains_afresh(tmp_path, cli, steps_taken):
    def study(scale, status=0):
        steps_taken.clear()
        file = write_study(tmp_path, ["mine", "mine,drw", "ce"], LOSS.format(scale=scale))
        return cli("study", f"--config={file}", f"--workdir={tmp_path / 'study'}", status=status)

    printed = study("float('nan')", status=1)
    assert "not finite" in printed and "Blocked by" in printed
    assert [(bool(row["failed"]), row["seeds"]) for row in table_of(tmp_path / "study")] == [
        (True, "0"),
        (True, "0"),
        (False, "1"),
    ]
    assert "not finite" in (tmp_path / "study" / "report" / "index.html").read_text("utf-8")
    for scale, steps in ((2, 96), (2, 0), (3, 96)):
        study(scale)
        assert sum(steps_taken) == steps
    assert "Out of date" not in cli("report", tmp_path / "study")
    file = write_study(tmp_path, ["mine"], LOSS.format(scale=2))
    cli("study", f"--config={file}:epochs=5", f"--workdir={tmp_path / 'study'}")
    assert [row["table"] for row in table_of(tmp_path / "study")][-2:] == [
        "Out of date (changed loss): Mine",
        "Mine (epochs=5)",
    ]


def test_a_choice_is_made_on_validation_and_then_trained_on_everything(tmp_path, cli):
    printed = cli(
        "study", f"--config={write_study(tmp_path, ['posthoc_la,tau=0|1|50'])}", f"--workdir={tmp_path / 'study'}"
    )
    folder = StudyDir(tmp_path / "study")
    (cell,) = folder.tables()[0].cells
    results = {words: folder.run(names[0]).result() for words, names in cell.candidates.items()}
    assert cell.chosen == max(results, key=lambda words: results[words]["validation"]["balanced_top1"])
    for words, result in results.items():
        assert len(set(result["validation"]["test_counts"])) == 1
        assert re.search(rf"{words} +{100 * result['validation']['balanced_top1']:.1f} ", printed)
    final = folder.run(cell.runs["0"])
    assert f"tau={final.record().config.correct.tau:g}" == cell.chosen
    assert sum(final.result()["train_counts"]) > sum(results[cell.chosen]["train_counts"])


def assert_same_runs(ours, theirs):
    ours, theirs = StudyDir(ours).all_runs(), StudyDir(theirs).all_runs()
    assert len(ours) == len(theirs) > 1
    assert all(bit_identical(saved(a), saved(b)) for a, b in zip(ours, theirs, strict=True))


def test_a_study_killed_twice_gives_the_same_table(tmp_path, cli):
    config = f"--config={write_study(tmp_path, ['ce', 'drw', 'drw160'])}:seeds=2"
    broken = StudyDir(tmp_path / "broken")
    for progress in (
        lambda: any(run.checkpoint_steps() for run in broken.all_runs()),
        lambda: sum(run.finished for run in broken.all_runs()) > 1,
    ):
        process = start("study", config, f"--workdir={broken.path}")
        wait_until(progress, process)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert "not run" in (unfinished := cli("report", broken.path)) or "of 2 seeds" in unfinished
    for name in ("broken", "unbroken"):
        cli("study", config, f"--workdir={tmp_path / name}")
    assert table_of(broken.path) == table_of(tmp_path / "unbroken")
    assert_same_runs(broken.path, tmp_path / "unbroken")


@pytest.mark.parametrize("flag", ["--jobs=2", "--slurm=cluster=local"])
def test_other_processes_train_the_same_runs(tmp_path, cli, flag):
    from vitlt.system import backend

    if backend.has_nvidia_gpu():
        pytest.skip("this process holds the GPU that the workers would need")
    config = f"--config={write_study(tmp_path, ['ce', 'drw'])}"
    cli("study", config, f"--workdir={tmp_path / 'here'}")
    cli("study", config, f"--workdir={tmp_path / 'there'}", flag)
    assert_same_runs(tmp_path / "here", tmp_path / "there")


def test_each_damaged_file_of_a_moved_study_is_cured_as_its_message_says(tmp_path, cli):
    config, folder = f"--config={write_study(tmp_path, ['drw'])}", tmp_path / "moved"
    cli("study", config, f"--workdir={tmp_path / 'first'}")
    before = table_of((tmp_path / "first").rename(folder))[0]["mean"]
    for damaged, replacement, to_delete in (
        ("predictions.npz", None, "result.json"),
        ("study.json", None, "study.json"),
        ("study.json", b'{"format_version": 1, "tables": [{}]}', "study.json"),
        ("result.json", b"{}", "result.json"),
        ("result.json", b"[]", "result.json"),
    ):
        path = next(folder.rglob(damaged))
        path.write_bytes(replacement or path.read_bytes()[:100])
        assert f"{damaged} is damaged" in cli("report", folder, status=1)
        next(folder.rglob(to_delete)).unlink()
        cli("study", config, f"--workdir={folder}")
        assert table_of(folder)[0]["mean"] == before


def test_run_returns_a_row_for_each_run_and_seed_and_raises_with_the_rest_if_one_fails(tmp_path):
    table = Table("Mine", {"CE": "ce", "DRW": "drw"}, config=str(MLP))
    result = vitlt.study.run(table, tmp_path, words="seed=4,seeds=2", overrides={"epochs": 5})
    frame = pd.DataFrame(result.rows)
    assert list(zip(frame.row, frame.seed, strict=True)) == [("CE", 4), ("CE", 5), ("DRW", 4), ("DRW", 5)]
    results = [StudyDir(tmp_path).run(folder.name).result() for folder in frame.folder]
    assert frame[["accuracy", "nll"]].values.tolist() == [[each["balanced_top1"], each["nll"]] for each in results]
    assert result.report.is_file() and "| CE | " in result._repr_markdown_()

    table = Table("Mine", {"CE": "ce", "bad": "ce,rho=1e9"}, config=str(MLP))
    with pytest.raises(RunsFailed) as failed:
        vitlt.study.run(table, tmp_path, words="seed=4")
    good, bad = failed.value.result.rows
    assert good.accuracy == frame.accuracy[0] and bad.accuracy is None and "leaves a class empty" in bad.failure


def test_a_forks_tensorboard_is_that_of_the_run_trained_alone(tmp_path):
    def drawn(rows, name):
        folder = vitlt.study.run(Table("Mine", rows, config=str(MLP)), tmp_path / name).rows[-1].folder
        events = EventAccumulator(str(folder / "tensorboard"), {"images": 0}).Reload()
        curves = {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
        del curves["train/images_per_second"]
        pictures = {tag: [e.encoded_image_string for e in events.Images(tag)] for tag in events.Tags()["images"]}
        content = events.SummaryMetadata(SESSION_START_INFO_TAG).plugin_data.content
        return curves, pictures, dict(parse_session_start_info_plugin_data(content).hparams)

    curves, pictures, hyperparameters = fork = drawn(["ce,machine.evaluations=5", "drw,machine.evaluations=5"], "fork")
    assert fork == drawn(["drw,machine.evaluations=5"], "alone")
    assert len(curves["test_per_class/9"]) == 5 and "train/augmented" in pictures
    assert hyperparameters["reweight.start"].number_value == 0.8


def test_a_finished_study_shows_nothing_unless_its_data_is_there_and_unchanged(tmp_path, cli):
    photos = write_photos(tmp_path / "photos", {"a": 12, "b": 6})
    shutil.copy(photos / "a" / "000.png", photos / "b" / "twin.png")
    config = f"--config={write_study(tmp_path, ['data.source=custom,rho=None,epochs=1'])}"

    def study(data, status):
        return cli("study", config, f"--workdir={tmp_path / 'study'}", f"--data_dir={data}", status=status)

    printed = study(photos, 0)
    assert "last epoch" in printed and printed.count("twin.png") == 1
    for data, message in ((tmp_path / "nowhere", "cannot be checked"), (tmp_path / "mine.py", "cannot be checked")):
        assert message in (printed := study(data, 1)) and "last epoch" not in printed
    (photos / "a" / "001.png").unlink()
    assert "The data has changed" in (printed := study(photos, 1)) and "last epoch" not in printed
