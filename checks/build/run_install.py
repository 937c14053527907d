"""One fix for all that a build lacks, from where that build would take it."""

import re
from collections.abc import Sequence

from envdoctor.plugin import Command, Version, command

from ..advice.system_packages import as_root
from ..matrix.dependencies import Dependency
from .other_cmake import for_tried_build
from .run_faults import Lack
from .run_machine import BuildMachine
from .run_nvidia import from_nvidia
from .run_order import Order, from_conda, from_pip, is_linked, prepend, versions

_COMPILERS = ("the C and C++ compilers", "gfortran", "clang", "binutils")
_OWN_RELEASES = (
    "cuDNN",
    "NCCL",
    "cuSPARSELt",
    "cuTENSOR",
    "TensorRT",
)  # NVIDIA's, beside the toolkit


def install_all(machine: BuildMachine, lacks: Sequence[Lack]) -> tuple[str, ...]:
    order = Order()
    left = [lack for lack in lacks if not _add(machine, order, lack)]
    steps: list[str] = []
    if order.system:
        tool = "apt-get" if machine.system.family == "debian" else "dnf"
        if tool == "apt-get" and machine.sources.needs_update:
            steps.append(as_root(machine.system, tool, "update"))
        steps.append(as_root(machine.system, tool, "install", *dict.fromkeys(order.system)))
    if order.conda:
        specs = dict.fromkeys(order.conda)
        steps += machine.installer.conda(*specs, prefix=machine.conda, forge=True)
    if order.pip:
        steps += machine.installer.install(*dict.fromkeys(order.pip))
    if steps:
        steps.insert(0, "Install it:" if len(lacks) == 1 else "Install them:")
    if order.afterwards:
        steps += (
            "Let the build find what is installed, in this shell:",
            *dict.fromkeys(order.afterwards),
        )
    return *steps, *(step for lack in left for step in _last_resort(machine, lack))


def _last_resort(machine: BuildMachine, lack: Lack) -> tuple[str, ...]:
    if (lack.name.lower(), lack.need.state) == ("cmake", "wrong"):
        if steps := for_tried_build(machine, versions(lack)):
            return steps
    # The finding's own commands would not be for this machine.
    return tuple(step.rstrip(":") for step in lack.finding.fix if not isinstance(step, Command))


def _add(machine: BuildMachine, order: Order, lack: Lack) -> bool:
    """False if no command is known to provide it."""
    need, known = lack.need, lack.dependency
    if need.kind == "python" or (known and known.name in ("NumPy", "Cython")):
        return _python_package(machine, order, (known and known.pip) or need.name, lack)
    if need.kind in ("tool", "compiler") and _chosen_wrongly(machine, order, lack):
        return True
    if not known or (need.name, need.state) == ("protoc", "wrong"):
        return False
    if need.elsewhere:
        return _point_to(order, lack)
    if known.name == "Python":
        return _python_headers(machine, order, lack)
    if known.missing_id == "cuda.toolkit-missing" or known.name in _OWN_RELEASES:
        return from_nvidia(machine, order, lack, known)
    wrong, is_tool = need.state == "wrong", known.missing_id == "build.tool-missing"
    in_conda = machine.conda in machine.run.searched or (is_tool and known.name not in _COMPILERS)
    packaged = _system_packages(machine, known)
    if known.pip and "-packages/" in need.path:
        return from_pip(machine, order, known.pip, lack)
    if known.cmake_folder and _from_wheel_with_cmake_files(machine, order, lack, known):
        return True
    if machine.conda and known.conda and (in_conda or wrong or not packaged):
        return from_conda(machine, order, known.conda, lack, is_tool)
    if packaged and not wrong:
        order.system += packaged
        if machine.system.family == "debian":
            _debian_folders(machine, order, lack, known)
        return True
    return bool(is_tool and known.pip) and from_pip(machine, order, known.pip or "", lack)


def _from_wheel_with_cmake_files(
    machine: BuildMachine, order: Order, lack: Lack, known: Dependency
) -> bool:
    """CMake does not search site-packages, unless a build backend tells it to."""
    module = (known.cmake_folder or "").partition("/")[0]
    installed, by_cmake = machine.installer.packages.get(module), machine.run.system == "CMake"
    if lack.need.kind != "package" and machine.run.system in ("CMake", "make"):
        return False
    if installed and lack.need.state == "missing":
        found = by_cmake
    else:
        found = bool(known.pip) and from_pip(machine, order, module, lack)
    if found and by_cmake:
        site = installed.location if installed else machine.site_packages
        order.afterwards.append(prepend("CMAKE_PREFIX_PATH", f"{site}/{known.cmake_folder}"))
    return found


def _system_packages(machine: BuildMachine, known: Dependency) -> list[str]:
    if known.name == "OpenMP" and machine.system.family == "debian":
        clang = (n.version for n in machine.run.needs if n.name.startswith("clang") and n.version)
        if version := next(clang, ""):
            return [f"libomp-{version.partition('.')[0]}-dev"]
    return ({"debian": known.apt, "fedora": known.dnf}.get(machine.system.family) or "").split()


def _debian_folders(machine: BuildMachine, order: Order, lack: Lack, known: Dependency) -> None:
    triplet = f"{machine.system.machine}-linux-gnu"
    if lack.need.kind == "header" and known.apt_include:
        order.afterwards.append(prepend("CPATH", known.apt_include.format(triplet=triplet)))
    if is_linked(lack) and known.apt_library:
        order.afterwards.append(prepend("LIBRARY_PATH", known.apt_library.format(triplet=triplet)))


def _point_to(order: Order, lack: Lack) -> bool:
    for folder in lack.need.elsewhere:
        is_include = "/include" in folder
        order.afterwards.append(prepend("CPATH" if is_include else "LIBRARY_PATH", folder))
    return True


def _chosen_wrongly(machine: BuildMachine, order: Order, lack: Lack) -> bool:
    """A variable names a compiler that is gone, or protoc is not that of the headers."""
    need = lack.need
    if need.name == "protoc" and need.elsewhere:
        folder = f"{machine.system.home}/.local/share/protoc-{need.wanted[2:]}"
        order.afterwards += (
            command("mkdir", "-p", folder),
            command("ln", "-sf", need.elsewhere[0], folder),
        )
        order.afterwards.append(prepend("PATH", folder))
        return True
    env, names = machine.target.env, ("CC", "CXX", "FC", "CUDACXX", "CUDAHOSTCXX")
    gone = [name for name in names if env.get(name, " ") in (need.path, need.name)]
    typed = any(word.startswith(f"{name}=") for word in machine.target.command for name in gone)
    if (
        not gone
        or typed
        or need.state != "missing"
        or (lack.dependency and "/" not in env[gone[0]])
    ):
        return False
    order.afterwards.append(command("unset", *gone))
    return True


def _python_package(machine: BuildMachine, order: Order, name: str, lack: Lack) -> bool:
    """CMake may have found another Python than the one that is examined."""
    python, family = machine.installer.interpreter, machine.system.family
    found = re.search(r'found (?:suitable )?version "(3\.[\d.]+)', lack.need.message)
    if not python or (found and Version.find(found[1]) != python.version):
        return False
    if name == "numpy" and python.prefix == "/usr" and family in ("debian", "fedora"):
        order.system.append("python3-numpy")
        return True
    return from_pip(machine, order, name, lack)


def _python_headers(machine: BuildMachine, order: Order, lack: Lack) -> bool:
    said = re.search(r"/usr/include/python(3\.\d+)", lack.need.message)
    release = said[1] if said else ".".join(lack.need.version.split(".")[:2]) or "3"
    family = machine.system.family
    if family not in ("debian", "fedora") or (not said and "/include/python" in lack.need.message):
        return False  # that Python is not the system's
    order.system.append(f"python{release}-{'dev' if family == 'debian' else 'devel'}")
    if "NumPy" in lack.need.message and not machine.installer.packages.get("numpy"):
        _python_package(machine, order, "numpy", lack)
    return True
