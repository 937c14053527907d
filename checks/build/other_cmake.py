"""Commands that get another CMake where there is no environment to install it into."""

import os
import re

from ..advice.installer import Installer, Steps
from .run_machine import BuildMachine
from .run_order import prepend


def cmake_apart(installer: Installer, versions: str) -> Steps:
    """Into a folder of its own, so that neither the system nor any Python changes. May be empty."""
    home = installer.target.env.get("HOME", "")
    if not home.startswith("/") or installer.target.windows:
        return ()
    name = "-".join(("cmake", *re.findall(r"\d+(?:\.\d+)*", versions)[:1]))
    folder = f"{home.rstrip('/')}/.local/share/{name}"
    if not (install := installer.install_apart(f"cmake{versions}", folder)):
        return ()
    return (
        "Install another CMake into a folder of its own, and put it first on PATH in this shell:",
        *install,
        # The wheel's own bin holds scripts, which would need PYTHONPATH.
        prepend("PATH", f"{folder}/cmake/data/bin"),
    )


def for_tried_build(machine: BuildMachine, versions: str) -> Steps:
    """Empty unless the build takes its CMake from PATH."""
    words, run = machine.target.command, machine.run
    used = next(
        (each.path for each in run.needs if (each.name, each.kind) == ("cmake", "tool")), ""
    )
    on_path = used and os.path.dirname(used) in machine.target.env.get("PATH", "").split(":")
    chosen = any(each.endswith("/cmake") or each.startswith("PATH=") for each in words)
    # A configured folder runs the CMake that made it.
    remembered = run.system == "CMake" and ("--build" in words or "cmake" not in words)
    return (
        cmake_apart(machine.installer, versions) if on_path and not (chosen or remembered) else ()
    )
