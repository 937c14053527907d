"""Threads, where the ulimits leave room for them."""

import sys
import threading
from collections.abc import Callable

from envdoctor.model.sizes import GIB, MIB


def threads_fit() -> bool:
    """Whether `ulimit -v` has room for threads. Python hangs on one that cannot start."""
    return not limit_under("RLIMIT_AS", 512 * MIB)


def resources_are_tight() -> bool:
    """Each thread reserves some 70 MiB of address space, and each child takes six descriptors."""
    floors = {"RLIMIT_AS": 2 * GIB, "RLIMIT_NOFILE": 128, "RLIMIT_NPROC": 64}
    return any(limit_under(name, floor) for name, floor in floors.items())


def limit_under(name: str, floor: int) -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return 0 <= resource.getrlimit(getattr(resource, name))[0] < floor


def start_thread(work: Callable[[], None]) -> threading.Thread | None:
    """Run `work` in a daemon thread. Return None if no thread can be started."""
    if not threads_fit():
        return None
    thread = threading.Thread(target=work, daemon=True)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread
