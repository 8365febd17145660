import errno
import os
import shutil
from pathlib import Path

import numpy as np
import orbax.checkpoint as ocp
import pytest

from vitlt.errors import UserError
from vitlt.runs import checkpoint
from vitlt.runs.folder import RunDir

STALE = OSError(errno.ESTALE, os.strerror(errno.ESTALE))
IN_TENSORSTORE = 'UNKNOWN: Error reading "a/0" in ' + "OCDBT database at " * 20 + "[OS error {}] [os_error_code='1']"


@pytest.fixture(scope="module")
def two_steps(tmp_path_factory):
    run = RunDir(tmp_path_factory.mktemp("run"))
    for step in (1, 2):
        checkpoint.save(run, {"step": np.array(step), "a": np.random.RandomState(0).rand(3000)})
    return run


@pytest.fixture
def run(tmp_path, two_steps):
    return RunDir(shutil.copytree(two_steps.path, tmp_path / "run"))


def failing(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("pattern,content", [("_METADATA", b"{"), ("manifest.ocdbt", b""), ("*/d/*", None)])
def test_a_checkpoint_with_bad_data_is_set_aside(run, pattern, content):
    for path in (run.checkpoints / "2" / "default").glob(pattern):
        path.unlink() if content is None else path.write_bytes(content)
    assert checkpoint.restore_newest(run, set_aside=True)["step"] == 1 and run.checkpoint_steps() == [1]


@pytest.mark.parametrize("error", [STALE, MemoryError(), ValueError(IN_TENSORSTORE.format("116: ESTALE Stale file"))])
def test_a_passing_read_error_stops_and_changes_nothing(run, error, monkeypatch):
    monkeypatch.setattr(ocp.Checkpointer, "restore", failing(error))
    with pytest.raises(UserError, match=r"(Stale file.*|MemoryError)\. Nothing was changed"):
        checkpoint.restore_newest(run, set_aside=True)
    assert sorted(os.listdir(run.checkpoints)) == ["1", "2"]


def test_a_file_that_cannot_be_reached_is_not_taken_for_missing(run, monkeypatch):
    monkeypatch.setattr(ocp.Checkpointer, "restore", failing(FileNotFoundError("No _METADATA")))
    monkeypatch.setattr(Path, "read_bytes", failing(STALE))
    with pytest.raises(UserError, match="Nothing was changed"):
        checkpoint.restore_newest(run, set_aside=True)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", failing(STALE))
        for question in (run.checkpoint_steps, run.metrics, lambda: run.finished, lambda: run.started):
            with pytest.raises(OSError, match="Stale"):
                question()


def test_a_failed_write_shows_its_cause(run, monkeypatch):
    error = ValueError(IN_TENSORSTORE.format("122: EDQUOT Disk quota exceeded"))
    monkeypatch.setattr(ocp.Checkpointer, "save", failing(error))
    with pytest.raises(UserError, match=r": Disk quota exceeded\. Fix that"):
        checkpoint.save(run, {"step": np.array(3)})
    assert sorted(os.listdir(run.checkpoints)) == ["1", "2"]
