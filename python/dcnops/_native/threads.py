"""Where a call's tasks run. No Python code runs between the fork and the join."""

import ctypes
import functools
from typing import Any

from .library import Threads, checked, library

MAX_THREADS = 4096


@functools.cache
def on_pool(count: int) -> Any:
    """A pool of the library's own, which lasts as long as the process."""
    pool = ctypes.c_void_p()
    checked(library().dcnops_create_pool, count, pool)
    fork_join = ctypes.cast(library().dcnops_pool_fork_join, ctypes.c_void_p)
    return Threads(library().dcnops_pool_size(pool), fork_join, pool)


def on_parallel_for(count: int, parallel_for: Any) -> Any:
    """The host's threads. `parallel_for` is a ctypes function, which the caller keeps alive."""
    fork_join = ctypes.cast(library().dcnops_range_fork_join, ctypes.c_void_p)
    return Threads(count, fork_join, ctypes.addressof(parallel_for))
