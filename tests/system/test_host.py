import subprocess
import sys

import pytest

import vitlt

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
