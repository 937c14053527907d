"""What to install with each installer, gathered over all that a build lacks."""

import re
from dataclasses import dataclass, field

from envdoctor.model.paths import is_within
from envdoctor.model.shell import quote
from envdoctor.plugin import Command

from .run_faults import Lack
from .run_machine import BuildMachine


def prepend(variable: str, folder: str) -> Command:
    return Command(f"export {variable}={quote(folder)}${{{variable}:+:${variable}}}")


@dataclass
class Order:
    system: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    afterwards: list[str] = field(default_factory=list)  # commands that let the build find them


def is_linked(lack: Lack) -> bool:
    return lack.need.kind == "library" or (lack.need.kind == "header" and bool(lack.need.parts))


def from_pip(machine: BuildMachine, order: Order, name: str, lack: Lack) -> bool:
    if not machine.environment or machine.run.isolated:
        return False
    order.pip.append(name + versions(lack))
    return True


def from_conda(machine: BuildMachine, order: Order, names: str, lack: Lack, tool: bool) -> bool:
    first, *rest = names.split()
    order.conda += (first + versions(lack), *rest)
    env, prefix, kind = machine.target.env, machine.conda, lack.need.kind
    if kind == "package" and not tool:
        by_cmake = machine.run.system == "CMake" and "required package" not in lack.need.message
        if not by_cmake and prefix not in env.get("PKG_CONFIG_PATH", ""):
            order.afterwards.append(prepend("PKG_CONFIG_PATH", f"{prefix}/lib/pkgconfig"))
        if prefix not in env.get("CMAKE_PREFIX_PATH", ""):
            order.afterwards.append(prepend("CMAKE_PREFIX_PATH", prefix))
    elif not tool and not any(
        n.kind == "tool" and is_within(n.path, prefix) and re.search(r"cc|\+\+", n.name)
        for n in machine.run.needs
    ):
        order.afterwards += (
            prepend("CPATH", f"{prefix}/include"),
            prepend("LIBRARY_PATH", f"{prefix}/lib"),
        )
    return True


def versions(lack: Lack) -> str:
    """As pip and conda both write it."""
    wanted = lack.need.wanted.replace(" ", "")
    if "..." in wanted:
        least, _, most = wanted.partition("...")
        return f">={least},{most if most.startswith('<') else f'<={most}'}"
    if not wanted[:1].isdigit():
        return re.sub(r"^==?([\d.]+)$", r"==\1.*", wanted)
    # For CMake, another major release of a package is seldom compatible.
    same_major = "compatible with" in lack.need.message or lack.need.name == "CMake"
    return f">={wanted}" + f",<{int(re.split(r'[^0-9]', wanted)[0]) + 1}" * same_major
