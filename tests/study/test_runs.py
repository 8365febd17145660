import csv
import signal

import pytest
from helpers import TINY, bit_identical, finish, saved, start, wait_until

from vitlt.report.plots import calibration
from vitlt.runs.study_folder import StudyDir
from vitlt.training.feed import Dispatch


def write_study(folder, rows, preamble=""):
    (path := folder / "mine.py").write_text(
        f"from vitlt.study import Table\n{preamble}\nTABLES = [Table('Mine', rows={rows!r}, config={str(TINY)!r})]\n"
    )
    return path


def table_of(folder):
    with (folder / "report" / "tables.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def steps_taken(monkeypatch):
    taken, original = [], Dispatch.ranges

    def ranges(self, first, stop, epoch_steps):
        taken.append(stop - first)
        return original(self, first, stop, epoch_steps)

    monkeypatch.setattr(Dispatch, "ranges", ranges)
    return taken


@pytest.fixture(autouse=True)
def few_plots(monkeypatch):
    monkeypatch.setattr("vitlt.report.page.PLOTS", {})


def test_shared_work_is_trained_once_across_studies_and_seeds(tmp_path, cli, steps_taken):
    def steps_for(rows, words=""):
        steps_taken.clear()
        cli("study", f"--config={write_study(tmp_path, rows)}:{words}", f"--workdir={tmp_path / 'study'}")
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


def test_a_choice_is_made_on_validation_and_then_trained_on_everything(tmp_path, cli):
    cli("study", f"--config={write_study(tmp_path, ['posthoc_la,tau=0|1|50'])}", f"--workdir={tmp_path / 'study'}")
    folder = StudyDir(tmp_path / "study")
    (cell,) = folder.tables()[0].cells
    results = {words: folder.run(names[0]).result() for words, names in cell.candidates.items()}
    assert cell.chosen == max(results, key=lambda words: results[words]["validation"]["balanced_top1"])
    final = folder.run(cell.runs["0"])
    assert f"tau={final.record().config.correct.tau:g}" == cell.chosen
    assert sum(final.result()["train_counts"]) > sum(results[cell.chosen]["train_counts"])


def assert_same_runs(ours, theirs):
    ours, theirs = StudyDir(ours).all_runs(), StudyDir(theirs).all_runs()
    assert len(ours) == len(theirs) > 1
    assert all(bit_identical(saved(a), saved(b)) for a, b in zip(ours, theirs, strict=True))


def test_a_study_killed_twice_gives_the_same_table(tmp_path, cli):
    config = f"--config={write_study(tmp_path, ['ce', 'drw', 'drw160'])}:seeds=2,epochs=15"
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
    finish(start("study", config, f"--workdir={tmp_path / 'there'}", flag))
    assert_same_runs(tmp_path / "here", tmp_path / "there")


def test_each_damaged_file_of_a_moved_study_is_cured_as_its_message_says(tmp_path, cli, monkeypatch):
    monkeypatch.setattr("vitlt.report.page.PLOTS", {"Calibration": calibration})
    config, folder = f"--config={write_study(tmp_path, ['drw'])}", tmp_path / "moved"
    cli("study", config, f"--workdir={tmp_path / 'first'}")
    before = table_of((tmp_path / "first").rename(folder))[0]["mean"]
    for damaged, replacement, to_delete in (
        ("predictions.npz", None, "result.json"),
        ("study.json", None, "study.json"),
        ("result.json", b"{}", "result.json"),
        ("result.json", b"[]", "result.json"),
    ):
        path = next(folder.rglob(damaged))
        path.write_bytes(replacement or path.read_bytes()[:100])
        assert f"{damaged} is damaged" in cli("report", folder, status=1)
        next(folder.rglob(to_delete)).unlink()
        cli("study", config, f"--workdir={folder}")
        assert table_of(folder)[0]["mean"] == before
