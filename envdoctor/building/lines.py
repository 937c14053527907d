"""Tells the compile and link commands among a build's commands, and takes them apart."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

from envdoctor.model.record import record

_COMPILER = (
    r"(?:[\w.]+-)*(?:gcc|g\+\+|cc|c\+\+|CC|clang(?:\+\+)?|c[89]9|nvcc|hipcc|ic[cx]|icp[cx]|gfortran"
    r"|f(?:77|90|95)|flang(?:-new)?|ifort|ifx|nvc(?:\+\+)?|nvfortran|ftn|h5p?(?:cc|c\+\+|fc)"
    r"|mpi(?:i?cc|CC|cxx|c\+\+|icpc|icp?x|f77|f90|i?fort)(?:\.\w+)?)(?:-[\d.]+)?"
)
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache", "env", "time", "nice", "exec")
_NO_COMPILERS = """
    install install-sh echo printf gzip bzip2 xz zstd tar wc grep cut head tail sort diff touch
""".split()  # these also take -c and a file
_LANGUAGES = {
    "C": ".c",
    "C++": ".cc .cpp .cxx .c++ .C .cp",
    "CUDA": ".cu",
    "HIP": ".hip",
    "Fortran": ".f .for .f77 .f90 .f95 .f03 .f08 .F .F90 .F95 .F03 .F08",
    "assembler": ".s .S",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _LANGUAGES.items() for suffix in suffixes.split()}
_WITH_VALUE = frozenset(
    """
    -o -I -isystem -iquote -idirafter -include -imacros -isysroot --sysroot -D -U -L -l -x -J -T -B
    -u -z -MF -MT -MQ -Xlinker -Xassembler -Xpreprocessor -Xclang -target --param -mllvm -module
    -Xcompiler --compiler-options --linker-options -Xptxas --ptxas-options -Xcudafe -Xfatbin
    -Xnvlink -gencode --generate-code -arch --gpu-architecture -code --gpu-code -ccbin -std --std
    --compiler-bindir --options-file -optf --threads -odir --output-directory --output-file
    --dependency-output --pre-include --include-path --system-include --library --library-path
    -maxrregcount --maxrregcount -cudart --cudart --default-stream -diag-suppress --diag-suppress
    """.split()
)
NO_LINK = (
    "-c", "-dc", "-dw", "-S", "--compile", "--device-c", "-ptx", "--ptx", "-cubin", "--cubin",
    "-fatbin", "--fatbin", "-fsyntax-only",
)  # fmt: skip
_NO_CODE = ("-E", "-M", "-MM", "--version", "-dumpversion", "-dlink", "--device-link", "-lib")

Option = tuple[str, ...]  # one word, or an option and its value


@record
class Line:
    """A compiler's or linker's command, as the build would run it."""

    argv: tuple[str, ...]
    cwd: str
    source: str = ""  # the file that it compiles; absolute. Empty for a link


def classify(argv: Sequence[str], cwd: str) -> tuple[list[Line], list[Line]]:
    """A line for each source that the command compiles, and one if it links."""
    words = without_launchers(argv)
    if not (words and is_compiler(words[0])) or any(word in _NO_CODE for word in words):
        return [], []
    sources = [each[0] for each in options(words, cwd) if is_source(each)]
    compiles = [Line(words, cwd, os.path.normpath(os.path.join(cwd, each))) for each in sources]
    links = not any(word in NO_LINK for word in words) and bool(sources or output_of(words, cwd))
    precompiles = output_of(words, cwd).endswith((".gch", ".pch"))
    return ([], []) if precompiles else (compiles, [Line(words, cwd)] if links else [])


def is_compiler(program: str) -> bool:
    return bool(re.fullmatch(_COMPILER, os.path.basename(program)))


def is_unknown_compiler(words: Sequence[str], cwd: str) -> bool:
    """Whether a program that we cannot try is told to compile a source."""
    if "-c" not in words or is_compiler(words[0]) or os.path.basename(words[0]) in _NO_COMPILERS:
        return False
    return any(is_source(each) and " " not in each[0] for each in options(words, cwd))


def is_nvcc(program: str) -> bool:
    return os.path.basename(program).startswith("nvcc")


def without_launchers(argv: Sequence[str]) -> tuple[str, ...]:
    words = tuple(argv)
    while words:
        if words[1:3] == ("-E", "env"):
            words = words[3:]
        elif os.path.basename(words[0]) in _LAUNCHERS or re.match(r"[A-Za-z_]\w*=", words[0]):
            words = words[1:]
        else:
            break
    return words


def options(argv: Sequence[str], cwd: str) -> list[Option]:
    """The arguments, each with its value. Response files are read."""
    words, found = _expanded(argv[1:], cwd), list[Option]()
    for word in words:
        value = next(words, None) if word in _WITH_VALUE else None
        found.append((word,) if value is None else (word, value))
    return found


def values_of(found: Sequence[Option], *names: str) -> list[str]:
    """The values of these options, whether as -Ix, -I x or -isystem=x."""
    values = []
    for option in found:
        name = next((each for each in names if option[0].startswith(each)), None)
        if name and (len(option) == 1 or option[0] == name):
            values.append(option[1] if option[1:] else option[0][len(name) :].removeprefix("="))
    return values


def output_of(argv: Sequence[str], cwd: str) -> str:
    named = [after for word, after in zip(argv, argv[1:], strict=False) if word == "-o"]
    return os.path.normpath(os.path.join(cwd, named[-1])) if named else ""


def archive_of(argv: Sequence[str]) -> str:
    """The library that this command of ar adds members to, as it is written. Else empty."""
    is_ar = argv[3:] and re.fullmatch(r"(?:[\w.]+-)*ar(?:-[\d.]+)?", os.path.basename(argv[0]))
    return argv[2] if is_ar and re.fullmatch(r"-?[csuvDUST]*[rq][csuvDUST]*", argv[1]) else ""


def is_source(option: Option) -> bool:
    return not option[0].startswith("-") and bool(language_of(option[0]))


def language_of(source: str) -> str:
    return _BY_SUFFIX.get(os.path.splitext(source)[1], "")


def _expanded(words: Sequence[str], cwd: str) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if not (word.startswith("@") or word in ("--options-file", "-optf")):
            yield word
            continue
        name = word[1:] if word.startswith("@") else next(rest, "")
        try:
            with open(os.path.join(cwd, name), errors="surrogateescape") as file:
                yield from shlex.split(file.read())
        except (OSError, ValueError):
            continue  # the build writes it later, and then it lists objects
