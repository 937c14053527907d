"""The names of NVIDIA's libraries, and where its wheels put them."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

from envdoctor.data import read_toml
from envdoctor.host import Host
from envdoctor.loader.search import listing
from envdoctor.model.version import Version

_NAMED_LIKE = {"cublasLt": "cublas", "nvJitLink": "cudart"}


@cache
def soname(library: str, cuda: Version | None, cudnn: Version | None) -> str | None:
    """What a build for these releases asks for; None if that is not known."""
    if library.startswith("lib"):
        return library
    if library == "cudnn":
        return f"libcudnn.so.{cudnn.major}" if cudnn else None
    rows = read_toml(__package__, "nvidia_wheels.toml")["suffixes"]
    # A bare 11, as in cupy-cuda11x, stands for the later releases of that major.
    reached = [
        row
        for first, row in rows.items()
        if cuda and Version.parse(first).cut(len(cuda.parts)) <= cuda
    ]
    suffix = reached[-1].get(_NAMED_LIKE.get(library, library)) if reached else None
    return f"lib{library}.so.{suffix}" if suffix else None


def wheel_copies(
    host: Host, sys_path: Sequence[str], library: str, cuda_major: int | None
) -> Iterator[str]:
    """In the order that torch tries. A library's own folder may hold any major."""
    own = read_toml(__package__, "nvidia_wheels.toml")["folders"][library]
    shared = f"cu{cuda_major or '[0-9]*'}"
    for entry in sys_path:
        names = listing(host, entry)
        for folder in (f"nvidia/{own}", f"nvidia/{shared}", own):
            if names is None or folder.partition("/")[0] in names:
                for lib in host.glob(entry, f"{folder}/lib"):
                    copies = (e for e in host.names(lib) if e.startswith(f"lib{library}.so."))
                    yield from (os.path.join(lib, name) for name in copies if name[-1].isdigit())
