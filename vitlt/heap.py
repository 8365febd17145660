"""Stops glibc from handing XLA's scratch memory back to the kernel after every CPU step.

XLA allocates that memory anew for each step, and the page faults cost ResNet-32 two fifths of its time.
"""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8
_LARGE_GROWTH = 2**27
_libc: ctypes.CDLL | None = None
_heap_end = 0


def keep_freed_memory() -> None:
    """For the whole process. Threads that already exist keep their old arenas, so it comes before JAX starts."""
    global _libc
    if platform.libc_ver()[0] == "glibc":
        _libc = ctypes.CDLL(None)
        _libc.sbrk.restype = ctypes.c_void_p
        for option, value in ((_TRIM_THRESHOLD, -1), (_MMAP_MAX, 0), (_ARENA_MAX, 1)):
            _libc.mallopt(option, value)


def release_stranded_memory() -> None:
    """A small allocation can split the freed block, so that the next step takes a new one. This returns the old."""
    global _heap_end
    if _libc and (end := _libc.sbrk(ctypes.c_ssize_t(0))) > _heap_end + _LARGE_GROWTH:
        _libc.malloc_trim(0)
        _heap_end = end
