"""Against stand-ins: sbatch numbers and keeps the scripts that it is given, and squeue lists a file."""

import os
import re

import pytest

from vitlt import study
from vitlt.errors import UserError
from vitlt.study import Table


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Submits a study, and returns every script that sbatch has had."""
    for folder in ("bin", "jobs"):
        (tmp_path / folder).mkdir()
    sbatch = f'n=$(($(ls "{tmp_path}/jobs" | wc -l) + 1)); cp "$1" "{tmp_path}/jobs/$n"; echo Submitted batch job $n'
    for name, program in {"sbatch": sbatch, "srun": "", "squeue": f"cat '{tmp_path}/queue'"}.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")

    def submit(settings, rows=("ce",)):
        result = study.run(Table("Mine", rows, words="digits"), tmp_path / "study", slurm=settings)
        assert result.report is None and [row.accuracy for row in result.rows] == [None] * len(rows)
        return [path.read_text() for path in sorted((tmp_path / "jobs").iterdir())]

    return submit


def flags(script):
    return dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)", script, re.MULTILINE))


def test_jobs_depend_on_their_trunk_and_are_not_submitted_twice(tmp_path, submit):
    rows = ["ce", "drw", "rw"]
    scripts = submit("partition=gpu", rows)
    assert [flags(script).get("dependency") for script in scripts] == [None, "afterok:1", "afterok:1", None]
    assert all(flags(script)["partition"] == "gpu" for script in scripts)

    with pytest.raises(UserError, match="Cannot tell which jobs are still queued"):
        submit("", rows)
    (tmp_path / "queue").write_text("3\n77\n")
    assert len(submit("", rows)) == 5  # RW's job alone had left the queue


@pytest.mark.parametrize(
    "settings,expected",
    [
        ("", {"gpus-per-node": "1", "cpus-per-task": "8", "time": "1440", "nodes": "1"}),
        ("gpus_per_node=a100:1,mem_gb=7.5", {"gpus-per-node": "a100:1", "mem": "7680MB"}),
        ("gres=gpu:v100:1,tmp:9G,mem=16G", {"gres": "gpu:v100:1,tmp:9G", "gpus-per-node": None, "mem": "16G"}),
        ("gres=tmp:9G,time=90,name=7", {"gpus-per-node": "1", "time": "90", "job-name": "7"}),
        ("gpus_per_node=0,exclusive=False,nodes=1", {"gpus-per-node": None, "exclusive": None}),
        ("gpus_per_task=1,cpus_per_gpu=4", {"ntasks-per-node": "1", "gpus-per-node": None, "cpus-per-task": None}),
        ("partition=a,b,exclusive=True,stderr_to_stdout=True", {"partition": "a,b", "exclusive": "", "error": None}),
    ],
)
def test_settings_become_the_flags_that_slurm_documents(submit, settings, expected):
    (script,) = submit(settings)
    assert {name: flags(script).get(name) for name in expected} == expected


def test_commands_and_srun_flags_reach_the_script_whole(submit):
    (script,) = submit("setup=module load cuda,setup=ulimit -n 4096,teardown=echo done,srun_args=--cpu-bind=none -v")
    assert re.search(
        r"\nmodule load cuda\nulimit -n 4096\n.*\nsrun [^\n]* --cpu-bind=none -v .*\necho done", script, re.S
    )


@pytest.mark.parametrize(
    "settings,message",
    [
        ("nodes=2", "only 1"),
        ("ntasks_per_node=4", "only 1"),
        ("time=4:00:00", "minutes"),
        ("mem_gb=lots", "a number"),
        ("gres=gpu:1,gpus_per_node=1", "same thing"),
        ("mem=4G,mem_gb=4", "same thing"),
        ("partiton=gpu", "Did you mean 'partition'"),
        ("partition=gpu,exclusive", "settings such as"),
        ("qos=a,qos=b", "twice"),
        ("comment=a\nrm x", "a line of text"),
        ("srun_args='-v", "quotes closed"),
        ("cluster=local,partition=gpu", "no effect"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, submit, settings, message):
    with pytest.raises(UserError, match=message):
        submit(settings)
    assert not (tmp_path / "study").exists()


def test_the_submitting_process_warns_once_of_a_beta_that_does_nothing(tmp_path, submit, cli):
    printed = cli("study", "--config=table2:digits,rho=10,beta=0.0124", f"--workdir={tmp_path / 's'}", "--slurm")
    assert printed.count("beta=0.0124 is too small") == 1
