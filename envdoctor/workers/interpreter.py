"""Says how an interpreter is set up. Runs on any Python from 2.7.

It imports only built-in modules: they cost nothing, and no PYTHONPATH can shadow them.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable


def _extension_suffixes():
    # type: () -> Any
    if sys.version_info[0] > 2:
        return __import__("_imp").extension_suffixes()
    return [suffix for suffix, _, kind in __import__("imp").get_suffixes() if kind == 3]


def _uname():
    # type: () -> list[str]
    if sys.platform == "win32":
        machine = "ARM64" if "ARM64" in sys.version else "AMD64" if sys.maxsize > 2**32 else "x86"
        return ["Windows", "", "", "", machine]
    return list(__import__("posix").uname())


def main(request, send):
    # type: (Any, Callable[[dict[str, Any]], None]) -> None
    site = sys.modules.get("site")
    user_site = getattr(site, "ENABLE_USER_SITE", None) and getattr(site, "USER_SITE", None)
    system, _, release, build, machine = _uname()
    send(
        {
            "version": list(sys.version_info[:3]),
            "implementation": getattr(getattr(sys, "implementation", None), "name", "cpython"),
            "executable": sys.executable or "",
            "prefix": sys.prefix,
            "base_prefix": getattr(sys, "real_prefix", getattr(sys, "base_prefix", sys.prefix)),
            "path": [entry for entry in sys.path if hasattr(entry, "encode")],
            "user_site": user_site or "",
            "abiflags": getattr(sys, "abiflags", ""),
            "suffixes": _extension_suffixes(),
            "platform": sys.platform,
            "system": system,
            "release": release,
            "build": build,
            "machine": machine,
        }
    )
