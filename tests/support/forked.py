"""Runs the doctor in a fork of a process that has imported it: importing is half of a short run.

A run still has a process, variables, a working folder, pipes and an exit status of its own.
"""

import gc
import json
import os
import pkgutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module


class Forker:
    """The process that forks. It ends with ours, when its socket closes."""

    def __init__(self, checkout, env):
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [sys.executable, "-I", __file__, checkout, str(theirs.fileno())]
        # Python sets up its streams for what they are at the start, and a run's are pipes.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with theirs:
            self._process = subprocess.Popen(
                command, env=env, cwd="/", pass_fds=[theirs.fileno()], **pipes
            )

    def run(self, arguments, env, timeout, cwd=None, input=None):
        """As subprocess.run, with text that is captured."""
        request = json.dumps([arguments, env, timeout, os.path.abspath(cwd or ".")])
        stdin, *answers = (os.pipe() for _ in range(4))
        theirs = [stdin[0], *(writer for _, writer in answers)]
        socket.send_fds(self._socket, [request.encode()], theirs)
        for each in theirs:
            os.close(each)
        with ThreadPoolExecutor(4) as threads:
            sent = threads.submit(_write, stdin[1], input or "")
            out, err, status = threads.map(_read, [reader for reader, _ in answers])
        sent.result()
        assert status, self._process.stderr.read().decode()
        assert int(status) != -signal.SIGALRM, f"{arguments} took over {timeout} s"
        return subprocess.CompletedProcess(arguments, int(status), out, err)


def _write(descriptor, text):
    with suppress(BrokenPipeError), open(descriptor, "w") as pipe:
        pipe.write(text)


def _read(descriptor):
    with open(descriptor) as pipe:
        return pipe.read()


def _load():
    """Code and its own data only. Nothing of the machine is read, so no run sees another's."""
    import envdoctor
    from envdoctor.cli.main import main

    for module in pkgutil.walk_packages(envdoctor.__path__, "envdoctor."):
        if not {"__main__", "windows", "workers"} & {*module.name.split(".")}:
            import_module(module.name)
    envdoctor.explain("ImportError: libcudart.so.11.0: cannot open shared object file")
    gc.freeze()
    return main


def _serve(requests, main):
    while (received := socket.recv_fds(requests, 1 << 20, 4))[0]:
        request, (*streams, status), *_ = received
        if not (child := os.fork()):
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            for each in (*streams, status, requests.detach()):
                os.close(each)
            arguments, env, timeout, cwd = json.loads(request)
            sys.argv[:] = ["-c", *arguments]
            os.environ.clear()
            os.environ.update(env)
            os.chdir(cwd)
            signal.alarm(timeout)
            sys.exit(main())
        for each in streams:
            os.close(each)
        _write(status, str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    _serve(socket.socket(fileno=int(sys.argv[2])), _load())
