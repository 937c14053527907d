"""Does work in a copy of this process, and so on another core. The copy may give up at any time."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from envdoctor.host.machine import Host
from envdoctor.host.threads import resources_are_tight, start_thread

# Work that takes less than _SOME_WORK of the processor in _IDLE_SECONDS is stuck on a mount.
_IDLE_SECONDS, _SOME_WORK = 0.5, 0.0002


def fork_would_help() -> bool:
    return (
        sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1 and not resources_are_tight()
    )


def from_a_fork(host: Host, items: Iterator[Any]) -> Iterator[Any]:
    """Start to work out `items` in a copy. They end early if it fails, or cannot be started."""
    if sys.platform != "linux" or threading.active_count() > 1:  # another thread may hold a lock
        return iter(())
    parent = os.getpid()
    try:
        reading, writing = os.pipe()
    except OSError:
        return iter(())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a thread that has ended, but is not yet gone
            child = os.fork()
        if not child:
            _serve(items, writing, parent)
    except OSError:
        os.close(reading)
        return iter(())
    finally:
        if os.getpid() != parent:
            os._exit(0)
        os.close(writing)
    host.at_exit(lambda: _end(child))
    return _received(reading)


def _serve(items: Iterator[Any], writing: int, parent: int) -> None:
    """Send the items from a thread, for as long as it gets on and the parent lives."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(writing):  # or whoever reads our output would wait for a stuck copy
        os.dup2(nowhere, descriptor)

    def send() -> None:
        with open(writing, "wb", closefd=False) as pipe:
            for item in items:
                pickle.dump(item, pipe)
                pipe.flush()

    thread = start_thread(send)
    while thread and thread.is_alive() and os.getppid() == parent:
        used = time.process_time() - time.thread_time()
        thread.join(_IDLE_SECONDS)
        if time.process_time() - time.thread_time() - used < _SOME_WORK:
            break
    os.close(writing)  # a thread that is stuck in the kernel can outlive the exit


def _received(reading: int) -> Iterator[Any]:
    with open(reading, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _end(child: int) -> None:
    with suppress(OSError):
        os.kill(child, signal.SIGKILL)
        due = time.monotonic() + _IDLE_SECONDS
        while not os.waitpid(child, os.WNOHANG)[0] and time.monotonic() < due:
            time.sleep(0.001)
