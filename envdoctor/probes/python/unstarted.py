"""What a venv's Python would say of itself, from its files.

Starting it would run the .pth files of a folder that may have come with an untrusted project.
"""

import os
import re
import sys
from typing import Any

from envdoctor.plugin import Host, Unknown


def described_by_files(host: Host, python: str) -> dict[str, Any] | Unknown:
    """The reply of the interpreter's worker."""
    prefix = os.path.dirname(os.path.dirname(python))
    text = host.text(os.path.join(prefix, "pyvenv.cfg"))
    settings = dict(re.findall(r"(?m)^([\w-]+) *= *(.*?)\s*$", text))
    stated = settings.get("version_info") or settings.get("version", "")
    home = settings.get("home", "")
    base = home if sys.platform == "win32" else os.path.dirname(home)
    if not (short := re.match(r"\d{1,3}\.\d{1,3}", stated)):
        return Unknown(
            f"{prefix} is not started, and has no pyvenv.cfg with a version. Use --python"
        )
    # uv leaves the last number out where it may upgrade the Python, whose folder then has it.
    whole = re.search(rf"{re.escape(short[0])}\.\d{{1,3}}", f"{stated} {host.realpath(base)}")
    libraries = [
        prefix,
        *([base] if settings.get("include-system-site-packages") == "true" else []),
    ]
    patterns = (
        "Lib/site-packages", f"lib*/py*{short[0]}*/*-packages",
        f"local/lib/python{short[0]}/dist-packages", "lib/python3/dist-packages",
    )  # fmt: skip
    sites = [
        site for each in libraries for pattern in patterns for site in host.glob(each, pattern)
    ]
    # `setup.py develop` leaves a project's metadata in the folder that it lists here.
    listed = (host.text(os.path.join(site, "easy-install.pth")).splitlines() for site in sites)
    if sys.platform == "win32":
        system, machine = "Windows", os.environ.get("PROCESSOR_ARCHITECTURE", "AMD64")
        release = build = ""
    else:
        system, _, release, build, machine = os.uname()
    return {
        "version": list(map(int, (whole or short)[0].split("."))),
        "implementation": settings.get("implementation", "cpython").lower(),
        "executable": python, "prefix": prefix, "base_prefix": base, "user_site": "",
        "path": [*sites, *(line for lines in listed for line in lines if os.path.isabs(line))],
        "abiflags": "", "suffixes": [], "platform": sys.platform, "system": system,
        "release": release, "build": build, "machine": machine,
    }  # fmt: skip
