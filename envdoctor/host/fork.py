"""Does work in a copy of this process, and so on another core. The copy may give up at any time."""

import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from envdoctor.host.machine import Host
from envdoctor.host.threads import resources_are_tight, start_thread

# Work that takes less than _SOME_WORK of the processor in _IDLE_SECONDS is stuck on a mount.
_IDLE_SECONDS, _SOME_WORK = 0.5, 0.0002
_BATCH = 8  # items; a fork is too costly for each one

T = TypeVar("T")
R = TypeVar("R")


def fork_would_help() -> bool:
    return (
        sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1 and not resources_are_tight()
    )


def from_a_fork(host: Host, items: Iterator[Any]) -> Iterator[Any]:
    """Start to work out `items` in a copy. They end early if it fails, or cannot be started."""
    parent = os.getpid()
    received, end = _fork(lambda writing: _serve(items, writing, parent))
    host.at_exit(end)
    return received


def on_one_core(work: Callable[[T], R], use: Callable[[R], None], items: Iterable[T]) -> None:
    for item in items:
        use(work(item))


def on_two_cores(work: Callable[[T], R], use: Callable[[R], None], items: Iterable[T]) -> None:
    """The same, but a copy works on half of each batch. What it fails at is done here.

    The copy has no open files, and `use` has not seen the other half there.
    """

    def send(items: list[T], writing: int) -> None:
        done = []
        with suppress(Exception):
            for result in map(work, items):
                done.append(pickle.dumps(result))
                use(result)
        with open(writing, "wb", closefd=False) as pipe:  # last, as nobody reads it until then
            pipe.writelines(done)

    rest = iter(items)
    on_one_core(work, use, islice(rest, 1))  # it fills caches that every copy then has
    while ours := list(islice(rest, _BATCH)):
        middle = (len(ours) + 1) // 2
        ours, theirs = ours[:middle], ours[middle:]
        received, end = _fork(partial(send, theirs))
        try:
            on_one_core(work, use, _emptied(ours))
            for result in received:
                use(result)
                del theirs[0]
        finally:
            end()
        on_one_core(work, use, _emptied(theirs))


def _emptied(items: list[T]) -> Iterator[T]:
    while items:
        yield items.pop(0)


def _fork(send: Callable[[int], None]) -> tuple[Iterator[Any], Callable[[], None]]:
    """What the copy sends to the descriptor that it is given, and a function that ends it."""
    if sys.platform != "linux" or threading.active_count() > 1:  # another thread may hold a lock
        return iter(()), lambda: None
    parent = os.getpid()
    try:
        reading, writing = os.pipe()
    except OSError:
        return iter(()), lambda: None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a thread that has ended, but is not yet gone
            child = os.fork()
        if not child:
            nowhere = os.open(os.devnull, os.O_RDWR)
            for descriptor in range(writing):  # or whoever reads our output would wait for the copy
                os.dup2(nowhere, descriptor)
            send(writing)
    except OSError:
        os.close(reading)
        return iter(()), lambda: None
    finally:
        if os.getpid() != parent:
            os._exit(0)
        os.close(writing)
    return _received(reading), partial(_end, child)


def _serve(items: Iterator[Any], writing: int, parent: int) -> None:
    """Send the items from a thread, for as long as it gets on and the parent lives."""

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
