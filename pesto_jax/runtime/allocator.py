"""Keeps freed memory in the process: each step takes hundreds of megabytes, and fresh pages are slow."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4
# With this much padding a thread's heap is never unmapped. One heap for all threads would make them wait for its lock.
_THREAD_HEAP_BYTES = 2**26
# Anything larger than a thread's heap is mapped afresh each time, so XLA must take its workspace in smaller pieces.
# It cannot cache a program that needs several, but only training on thousands of posts at once does.
XLA_FLAG = f"--xla_multiheap_size_constraint_per_heap={_THREAD_HEAP_BYTES - 2**20}"


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_M_MMAP_MAX, 0), (_M_TOP_PAD, _THREAD_HEAP_BYTES), (_M_TRIM_THRESHOLD, 2**31 - 1):
            ctypes.CDLL(None).mallopt(option, value)


def release_freed_memory() -> None:
    """After work on threads that then end, whose heaps nothing else may use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def collect_garbage_seldom() -> None:
    """Searching JAX's and pandas's objects for garbage as they load slows a short job."""
    gc.set_threshold(50_000)
