"""Locks that a forked child can still take."""

import os
import threading


def fork_safe_lock() -> "threading.RLock":
    """Make a lock that a fork waits for. It lasts as long as the process."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock
