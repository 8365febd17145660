"""What a process takes from its machine, known without JAX: cores and huge pages."""

import os
import sys


def cpu_count() -> int:
    return os.process_cpu_count() or 1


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
