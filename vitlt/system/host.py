"""What a process takes from its machine, known without JAX: cores and huge pages."""

import os
import sys
from functools import cache


def cpu_count() -> int:
    return os.process_cpu_count() or 1


@cache
def command_cores() -> int:
    """Those of the whole command, also in a worker that keeps to a share, so that it computes as a lone run does."""
    return cpu_count()


def keep_to_share(share: int, shares: int) -> None:
    """Of the cores. XLA then starts a thread for each of these alone, and a core's cache holds one run's work."""
    command_cores()
    if sys.platform == "linux" and len(cores := sorted(os.sched_getaffinity(0))) >= shares:
        os.sched_setaffinity(0, cores[share::shares])


def with_huge_pages() -> dict[str, str]:
    """This environment, with glibc asked for huge pages unless the user has said either way.

    XLA maps a step's scratch memory anew each time, and in small pages that is a quarter of ResNet-50's CPU step.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if sys.platform != "linux" or "glibc.malloc.hugetlb" in tunables:
        return dict(os.environ)
    return os.environ | {"GLIBC_TUNABLES": f"{tunables}:glibc.malloc.hugetlb=1".removeprefix(":")}


def restart_with_huge_pages() -> None:
    """glibc reads its settings only when a process starts."""
    if (environment := with_huge_pages()) != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
