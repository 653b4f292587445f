"""Calls to glibc and Linux that Python does not wrap. Without glibc they do nothing."""

import ctypes
import platform
import signal

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_PR_SET_PDEATHSIG, _PR_SET_THP_DISABLE = 1, 41
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    """Make malloc return freed memory to the OS, so that resident memory tracks live tensors."""
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 2**16)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2**17)
        _LIBC.malloc_trim(0)


def keep_freed_memory(only_small: bool = False) -> None:
    """Make malloc retain freed memory. Page faults on new memory can double a step's time."""
    if _LIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 2**20 if only_small else 2**25)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2**24 if only_small else 2**30)


def allow_huge_pages(is_allowed: bool) -> None:
    """Huge pages make new memory several times cheaper, but round its size up to 2 MB."""
    _call_prctl(_PR_SET_THP_DISABLE, not is_allowed)


def set_parent_death_signal() -> None:
    """Make the kernel send SIGKILL to this process when its parent exits."""
    _call_prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _call_prctl(option: int, value: int) -> None:
    if _LIBC:
        _LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
