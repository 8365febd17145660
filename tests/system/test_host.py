import os
import subprocess
import sys

import pytest

import vitlt
from vitlt.system.host import cpu_count

PROGRAM = """
import os, sys
from vitlt.system.host import restart_with_huge_pages
restart_with_huge_pages()
print(os.environ["GLIBC_TUNABLES"], *sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the setting is glibc's")
@pytest.mark.parametrize(
    "given,expected",
    [
        ("", "glibc.malloc.hugetlb=1"),
        ("glibc.malloc.arena_max=2", "glibc.malloc.arena_max=2:glibc.malloc.hugetlb=1"),
        ("glibc.malloc.hugetlb=0", "glibc.malloc.hugetlb=0"),
    ],
)
def test_the_restart_keeps_the_arguments_and_the_users_own_settings(monkeypatch, given, expected):
    monkeypatch.setenv("GLIBC_TUNABLES", given)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM, "a b"], text=True, timeout=60)
    assert printed == f"{expected} a b\n"


def test_a_program_that_runs_the_command_in_its_own_process_is_not_restarted(monkeypatch):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    program = "import runpy; print('once', flush=True); runpy.run_module('vitlt.main', run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", program, "--version"], text=True, timeout=60)
    assert printed.split() == ["once", vitlt.__version__]


@pytest.mark.skipif(sys.platform != "linux" or cpu_count() < 2, reason="needs cores that a process can keep to")
def test_workers_divide_the_cores_and_still_know_how_many_the_command_has():
    program = "import os; from vitlt.system import host; host.keep_to_share({}, 2)\n"
    program += "print(host.command_cores(), *os.sched_getaffinity(0))"
    printed = [subprocess.check_output([sys.executable, "-c", program.format(share)]).split() for share in (0, 1)]
    assert [int(words[0]) for words in printed] == [cpu_count()] * 2
    assert sorted(int(core) for words in printed for core in words[1:]) == sorted(os.sched_getaffinity(0))
