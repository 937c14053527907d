"""Time and peak memory of `envdoctor explain` on large logs of several shapes.

python benchmarks/explain.py [MEGABYTES]
"""

import json
import os
import random
import string
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).parents[1]
FAILURE = "\nRuntimeError: CUDA error: an illegal memory access was encountered\n"
WORDS = (
    "error failed cannot memory device driver cuda library version the of to not found is was"
    " open file shared gpu step loss kernel thread process size out no unable warning host"
).split()
PROSE = " ".join(page.read_text("utf-8") for page in sorted(CHECKOUT.glob("docs/*.md"))).split()
VOCABULARY = (
    "the a of to for with from in on is was and not no all model layer batch cache worker shard"
    " device memory kernel stream tensor graph buffer queue file path config module library version"
    " driver host node rank token weight sample index table request server client session thread"
    " process loading saved found using started finished skipped ready open read write checking"
    " available default shared local remote small large first last new old data train test build"
    " attention optimizer scheduler checkpoint dataset runtime backend compiler package object size"
).split()
HEALTHY = (
    "[{n}/900000] /usr/bin/c++ -DUSE_CUDA -I/src/{0}/include -isystem /usr/local/cuda/include -O3"
    " -std=c++17 -fPIC -Wall -Werror=format -o {1}/{id}.cpp.o -c /src/{1}/{id}.cpp",
    "/usr/local/cuda/bin/nvcc -gencode arch=compute_80,code=sm_80 -c {0}/{id}.cu -o {id}.o",
    "[ 42%] Building CXX object {0}/CMakeFiles/{1}.dir/{id}.cpp.o",
    "/src/{0}/{id}.cpp:{n}:9: warning: unused variable '{1}_{2}' [-Wunused-variable]\n"
    "  {n} |     int {1}_{2} = {id}();\n      |         ^~~~~~~",
    "-- Looking for {0}_{id}.h - found",
    "Collecting {0}-{id}>={v}\n  Downloading {0}_{id}-{v}-py3-none-any.whl ({n} kB)",
    "Requirement already satisfied: {id} in /opt/venv/lib/python3.12/site-packages ({v})",
    "2025-03-01 10:00:07.{n}: I tensorflow/core/{0}/{id}.cc:{n}] Created device /device:GPU:0 with"
    " {n} MB memory: name: NVIDIA A100, compute capability: 8.0",
    "{id}:{n}:{n} [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC",
    "/opt/venv/lib/python3.12/site-packages/{0}/{id}.py:{n}: FutureWarning: `{1}_{2}` is deprecated"
    " and will be removed in version {v}",
    '{{"level": "info", "id": "{id}", "msg": "{0} {1} {2}", "error": null, "seconds": {x}}}',
    "[rank3]: epoch 2 step {n} loss {x:.5f} {0}_{1} {x:.2e} cuda memory {v} GB",
    "-rw-r--r-- 1 app app {n} Mar  1 10:00 /data/{0}/{1}_{id}.bin",
    "tests/{0}/test_{1}.py::test_{2}_{id} PASSED",
    "2025-03-01 10:00:07,123 INFO {0}.{1}: {2} {3} {4} {5} {6} {7} {8} {id}",
    "{0} {1} {2} {3} {4} {5}, {6} {7} {8} {9} {10} {11} ({n}).",
)
CAUGHT = """WARNING: request {n} will be retried
Traceback (most recent call last):
  File "/srv/app/fetch_{0}.py", line {n}, in fetch
    return session.get(url, timeout=5)
  File "/opt/venv/lib/python3.12/site-packages/requests/sessions.py", line 602, in get
    return self.request("GET", url, **kwargs)
TimeoutError: no answer for the shard {0}
Retrying in 2 seconds
"""
_random = random.Random(0)


def _token(letters: str = string.ascii_lowercase) -> str:
    return "".join(_random.choices(letters, k=8))


def _training(n: int) -> str:
    return (
        f"2025-03-01 10:{n % 60:02}:07,{n % 1000:03} [rank{n % 64}]: step {n} loss {1 / (n + 1)}\n"
    )


def _prose(_: int) -> str:
    starts = _random.choices(range(len(PROSE)), k=3)
    return " ".join(word for start in starts for word in PROSE[start : start + 4]) + "\n"


def _varied(n: int) -> str:
    """What a healthy CI job prints that installs, builds and trains. No two lines are alike."""
    words = _random.choices(VOCABULARY, k=12)
    line = _random.choice(HEALTHY)
    return line.format(*words, n=n, id=_token(), x=_random.random(), v=f"{n % 9}.{n % 31}") + "\n"


def _with_tracebacks(n: int) -> str:
    return _varied(n) if n % 300 else CAUGHT.format(_token(), n=n)


SHAPES: dict[str, Callable[[int], str]] = {
    "varied text": _varied,
    "varied text with tracebacks": _with_tracebacks,
    "training log": _training,
    "training log about GPUs": lambda n: (
        f"[rank{n % 8}]: torch step {n} loss {1 / (n + 1):.4f} cuda memory {n % 80} GB gpu 97%\n"
    ),
    "server log with unique ids": lambda n: (
        f"2025-03-01 10:00:07,{n % 1000:03} INFO server: request {_random.getrandbits(64):x}"
        f" of {_token()} in {_random.random():.3f} s, {n % 4096} tokens\n"
    ),
    "progress bars in colour": lambda n: f"\r\x1b[32m{n % 100}%\x1b[0m|████  | {n}/9000000 it",
    "the failure on every line": lambda n: f"[rank{n % 64}]: {FAILURE.strip()} at {n:#x}\n",
    "noise with unique hosts": lambda n: (
        f"{_token()}:{n} NCCL INFO libnccl-net.so: cannot open shared object file\n"
    ),
    "Xid on every line": lambda n: (
        f"[{n}.1] NVRM: Xid (PCI:0000:3b:00): 13, pid={n}, name=python, x\n"
    ),
    "unique lines of error words": lambda n: (
        " ".join(_random.choices(WORDS, k=9)) + f" {_token()}\n"
    ),
    "prose about GPUs": _prose,
    "one line of words": lambda n: " ".join(_random.choices(WORDS, k=12)) + " ",
    "one line without spaces": lambda n: "".join(_random.choices(string.ascii_letters, k=99)),
    "short lines": lambda n: f"{n % 1000}\n" * 50,
}


def write_log(path: Path, piece: Callable[[int], str], size: int, encoding: str = "utf-8") -> None:
    """The failure lies in the middle."""
    number = 0
    with path.open("w", encoding=encoding, newline="") as file:
        for end, closing in ((size // 2, FAILURE), (size, "")):
            while file.tell() < end:
                file.write("".join(map(piece, range(number, number + 1000))))
                number += 1000
            file.write(closing)


def yardstick() -> float:
    """CPU seconds to split 100 MB into words. It shows how fast the machine is just now."""
    text = " ".join(VOCABULARY * 1500)
    start = time.process_time()
    for _ in range(10**8 // len(text)):
        text.split()
    return time.process_time() - start


def memory_of(process: psutil.Process) -> int:
    """With its forks. Pages that they share count once."""
    total = 0
    for each in (process, *process.children()):
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total


def measure(path: Path) -> str:
    before = yardstick()
    command = [sys.executable, "-m", "envdoctor", "explain", str(path), "--format", "json"]
    with tempfile.TemporaryFile() as output:
        start, together = time.perf_counter(), 0
        child = psutil.Popen(command, cwd=CHECKOUT, stdout=output)
        while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
            together = max(together, memory_of(child))
            time.sleep(0.2)
        seconds, usage = time.perf_counter() - start, ended[2]
        output.seek(0)
        ids = [each["id"] for each in json.load(output)["findings"]]
    found = "found" if "gpu.kernel-fault" in ids else "MISSED"
    times = seconds / ((before + yardstick()) / 2) * 1e8 / path.stat().st_size
    return (
        f"{seconds:5.1f} s  {usage.ru_utime + usage.ru_stime:5.1f} s of CPU  {times:5.1f} times"
        f"  {usage.ru_maxrss >> 10:3} MiB in one  {together >> 20:3} MiB together  {found}"
    )


def main() -> None:
    size = int(float(sys.argv[1] if sys.argv[1:] else 100) * 1e6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.log")
        for name, piece in SHAPES.items():
            write_log(path, piece, size)
            print(f"{name:<30}{measure(path)}", flush=True)
        write_log(path, _training, size, "utf-16")
        print(f"{'training log in UTF-16':<30}{measure(path)}")


if __name__ == "__main__":
    main()
