"""Tells from a linker's error which library or tool is at fault."""

import re
from collections.abc import Sequence

from envdoctor.facts.log import LogSystem
from envdoctor.facts.log_compiler import LinkerError
from envdoctor.plugin import Finding, command

from ..advice.dependencies import install_dependency
from ..matrix.dependencies import Dependency, by_library, by_symbol
from ..matrix.libraries import gcc_of_symbol_version
from .faults import INCOMPLETE, MISSING, TOOL_VERSION, VERSION, builder, fault
from .missing_files import missing_library

_STRING = r"__cxx11|abi:cxx11|B5cxx11|std::string\b|std::basic_string|^_Z.*Ss"
_INSTALLED = r"^/(?:usr/(?!src)|opt/|lib)|conda|-packages/"
_OF_LIBM = (
    r"(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|m1)?|log(?:2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|floor|ceil|trunc|l{0,2}(?:round|rint)|fmod|fmin|fmax)[fl]?"
)
_EMPTY_FOLDER = "Then build again in an empty build folder."


def link_fault(errors: Sequence[LinkerError], system: LogSystem) -> Finding | None:
    """The cause of the errors of one link command."""
    undefined = [each for each in errors if each.kind == "undefined"]
    if unlinked := next((each for each in errors if each.kind == "unlinked"), None):
        return _unlinked(unlinked, unlinked.name.rpartition("/")[2])
    for error in errors:
        if error.kind == "undefined":
            found = _undefined(error, undefined, system)
        elif error.kind == "library":
            found = missing_library(error, system)
        elif error.kind == "needed":
            found = _needed(error, undefined, system)
        elif error.kind == "architecture":
            found = _wrong_architecture(error, errors)
        else:
            found = _unfit(error)
        if found:
            return found
    return None


def _unlinked(error: LinkerError, file: str) -> Finding:
    option = "-l" + re.sub(r"^lib|\.so[.\d]*$", "", file)
    summary = f"The link command lacks {file}, which defines a symbol that the program uses"
    fix = f"Add {option} after the object files: to LIBS or LDLIBS, or with target_link_libraries."
    return fault(MISSING, error, file, summary, fix)


def _needed(
    error: LinkerError, undefined: Sequence[LinkerError], system: LogSystem
) -> Finding | None:
    if not any(each.file for each in undefined):
        return None
    dependency = by_library(error.name)
    steps = install_dependency(system, dependency, runtime=True) if dependency else ()
    return fault(
        MISSING,
        error,
        error.name,
        f"The linker did not find {error.name}, which {error.file} needs",
        *steps,
        f"If {error.name} is installed, add -Wl,-rpath-link,FOLDER to LDFLAGS.",
    )


def _wrong_architecture(error: LinkerError, errors: Sequence[LinkerError]) -> Finding | None:
    skipped = re.search(r"searching for (\S+)", error.line.text)
    if skipped and not any(each.name == skipped[1] for each in errors):
        return None  # the linker found another copy
    file = error.name or "A library"
    summary = f"{file} was built for another processor than this build's target"
    fix = f"Install or build it for the same processor as {builder(error)}. {_EMPTY_FOLDER}"
    return fault("loader.bad-binary", error, file, summary, fix)


def _unfit(error: LinkerError) -> Finding | None:
    name = error.name
    if error.kind == "not-pic" and name.endswith(".a"):
        summary = f"{name} was compiled without -fPIC, so it cannot be linked into this file"
        fix = (
            "Link the shared library instead, or build the static one again with -fPIC (in CMake: "
            "CMAKE_POSITION_INDEPENDENT_CODE=ON; for Python: --enable-shared)."
        )
        return fault(VERSION, error, name, summary, fix)
    if error.kind == "format" and re.search(r"\.(?:so[.\d]*|a|dylib)$", name):
        if "linker script" in error.line.text and not re.search(_INSTALLED, name):
            return fault(
                INCOMPLETE,
                error,
                name,
                f"{name} is no library, and may be a Git LFS pointer that was never fetched",
                "If it is not from Git, download it again. Else install Git LFS, and fetch it:",
                command("git", "lfs", "pull"),
                sure=False,
            )
        return fault(
            "loader.bad-binary",
            error,
            name,
            f"{name} is no library for this system: it is damaged, or made for another",
            "Install it again. If it comes from a Git repository, it may be an LFS pointer:",
            command("git", "lfs", "pull"),
        )
    if error.kind == "too-new":
        summary = f"The linker (binutils) is too old for {name}, which a newer toolchain made"
        fix = "Use the linker and compiler of this system or newer ones, not conda's older ld."
        return fault(TOOL_VERSION, error, "binutils", summary, fix)
    if error.kind == "mismatch":
        summary = f"The project and a library were compiled with different values of {name}"
        fix = "Build both with the same compiler, configuration (Debug or Release) and /MD or /MT."
        return fault(VERSION, error, name, summary, fix)
    if error.kind == "option":
        summary = f"The linker does not know {name}, so it may be too old or another kind"
        fix = f"Use a newer linker, or remove {name} from LDFLAGS and the project's flags."
        return fault(TOOL_VERSION, error, "linker", summary, fix, sure=False)
    if error.kind == "duplicate" and error.package and "(.bss" in error.line.text:
        summary = f"gcc 10 and later may be too new for {error.package}, which defines {name} twice"
        fix = f"Use a newer release of {error.package}, or add -fcommon to CFLAGS."
        return fault(TOOL_VERSION, error, "compiler", summary, fix, sure=False)
    return None


def _undefined(
    error: LinkerError, undefined: Sequence[LinkerError], system: LogSystem
) -> Finding | None:
    name = error.name
    if error.file and (version := re.search(r"@([A-Za-z]\w*?_[\d.]+|\w+_PRIVATE)$", error.symbol)):
        return _symbol_version(error, version[1])
    if re.match(r"std::(?:experimental::)?filesystem::", name):
        summary = "The compiler may be too old: gcc before 9 has std::filesystem in its own library"
        fix = "Use gcc 9 or later, or add -lstdc++fs at the end of the link command."
        return fault(TOOL_VERSION, error, "C++ compiler", summary, fix, sure=False)
    # Only Linux keeps these apart from the C library. With parameters, it is the project's own.
    if re.fullmatch(_OF_LIBM, error.symbol) and system.platform in ("linux", ""):
        return _unlinked(error, "libm.so")
    if dependency := by_symbol(name):
        return _of_dependency(error, dependency, undefined, system)
    if error.file.startswith(("/usr/", "/opt/", "/lib")) or "conda" in error.file:
        summary = f"{error.file} needs {name}, so a library that it uses may be another release"
        fix = "Take all libraries from one place: do not mix a conda environment with the system's."
        return fault(VERSION, error, error.file, summary, fix, sure=False)
    return None


def _symbol_version(error: LinkerError, version: str) -> Finding:
    gcc = gcc_of_symbol_version(version)
    library = {"GLIBCXX": "libstdc++", "CXXABI": "libstdc++", "GLIBC": "glibc"}.get(
        version.partition("_")[0], "library"
    )
    return fault(
        VERSION,
        error,
        error.file if library == "library" else library,
        f"{error.file} needs {error.name} of {version}, which the linker's {library} lacks",
        *([f"Link with gcc {gcc.gcc} or later."] if gcc else []),
        "Take the compiler and all libraries from one place. An active conda environment brings "
        "its own linker and libraries, which may be older than the system's.",
    )


def _of_dependency(
    error: LinkerError, dependency: Dependency, undefined: Sequence[LinkerError], system: LogSystem
) -> Finding | None:
    library, name = dependency.name, error.name
    if dependency.id == "cuda.toolkit-missing" and re.search(r"^__cuda|_v\d$", name):
        return None  # a sign of mixed toolkits, which has its own signatures
    own = [each for each in undefined if by_symbol(each.name) is dependency]
    linked = any(by_library(each) is dependency for each in error.libraries)
    # With no library at all, the functions that take no string would be missing too.
    only_strings = all(re.search(_STRING, each.symbol) for each in own)
    new_abi = "cxx11" in error.symbol
    if (
        only_strings
        and system.platform in ("linux", "")
        and (linked or len(own) > 1 or not new_abi)
    ):
        return fault(
            VERSION,
            error,
            library,
            f"{library} lacks {name}, and may be built with the other C++ ABI "
            f"(_GLIBCXX_USE_CXX11_ABI={int(not new_abi)})",
            f"Use a build of {library} with _GLIBCXX_USE_CXX11_ABI={int(new_abi)}, or compile "
            f"everything with -D_GLIBCXX_USE_CXX11_ABI={int(not new_abi)}.",
            f"Check also that the link command names {library}'s libraries.",
            sure=False,
        )
    if linked or error.file:
        return fault(
            VERSION,
            error,
            library,
            f"The linked {library} lacks {name}, so it may be another release than its headers",
            f"Keep one installation of {library} on the include and library paths. {_EMPTY_FOLDER}",
            "Check also that each library comes after the files that use it.",
            sure=False,
        )
    return fault(
        "blas.missing" if dependency.id == "blas.missing" else MISSING,
        error,
        library,
        f"{name} belongs to {library}, which the link command may lack",
        f"Add the libraries of {library} to the link command, after the files that use them.",
        f"If they are there, use the same release of {library} as its headers.",
        sure=False,
    )
