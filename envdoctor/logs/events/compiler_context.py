"""What the lines around a compiler's or linker's error say about it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_compiler import Origin
from envdoctor.logs.events.python_outcome import PROMPT

compiled = cache(re.compile)

LONGEST = 2000  # characters of a message that are read
_LONGEST_COMMAND = 50_000
_PLAIN = str.maketrans(dict.fromkeys('‘’“”„»«`"', "'") | {"：": ": ", "\xa0": " "})
# The source files and targets that build systems make up to test the compiler.
PROBE = (
    r"\bconftest\b|CMake(?:Tmp|Scratch)\b|\bcmTC_|meson-private|\b_configtest\b|\bflagcheck\."
    r"|/tmp\w{6,10}/(?:test|check|probe|has_?)\w{0,40}\.[co]|/ffconf\.|\btest_compile\."
    r"|/(?:tmp|T)/(?:tmp\w{6,10}\.(?:c|cpp)\b|\w{1,40}Init\w{6,8}\.c\b)"
)
_NEXT_CHECK = r"checking (?:for|whether|if|to) .{1,200}\.\.\. |no$"  # configure goes on
_COMPILER_TRIAL = (
    r"able to compile a simple test|compiler works(?: failed|$)|'CMAKE_\w+_COMPILER_WORKS'"
)
_OTHER_TRIAL = r"configure:\d+: checking | failed with the following |kind: 'try_"
_COMMAND = r" -c | -o | /c | /OUT:| -shared "
_ENDS_COMMAND = (
    r"compilation terminated|\d errors? (?:generated|detected)|\*\*\* |^FAILED: |^collect2"
    r"|linker command failed|^error: command "
)
_BUILDING = (
    r"(?:Building wheel for|Running setup\.py \w{7,11} for|Failed to (?:download and )?build(?= '))"
    r" '?([\w.-]{1,80})\b(?! @ file)|pip-install-\w{1,20}[/\\]([A-Za-z0-9.-]{1,80})"
)
_FAILED_TO_BUILD = r"Failed building wheel for ([\w.-]{1,80})"
_SUCCEEDED = (
    r"Successfully installed|Finished processing dependencies|^\* DONE \(|^Installed \d+ package"
    r"|Build files have been written|config\.status: creating|^Build succeeded"
    r"|Build completed successfully"
)
_WENT_ON = (
    r"(?i)successfully built|\[100%\] Built target|status 'done'|\bfall(?:ing|s)? ?back\b"
    r"|\b(?:epoch|step)\W{1,3}\d+\b(?!/\d+ :)(?=.{0,80}loss)|\d ?(?:it/s|s/it)\b|\b\d+ passed\b"
)
_FAILED = r"\*\*\* |(?i:\b(?:failed|error)\b)|\wError\b|^Traceback"
_MAKE_STOPS = r": \*\*\* "
_MAKE_IGNORES = r"\] Error \d+ \(ignored\)$"
# A missing object file may be what an ignored command should have made.
_OWN_ERROR = r"^(?!.*\.(?:o|a|so)'?: No such)(?:.*:\d+: (?:fatal )?error: |.*cannot find -l)"
OUTCOMES = (
    *(f"^(?:{PROMPT})", _SUCCEEDED, _WENT_ON, _FAILED, _FAILED_TO_BUILD),
    *(_MAKE_STOPS, _MAKE_IGNORES),
)
_SYSTEM = (
    r"/include/c\+\+/|/lib(?:64)?/(?:gcc|clang)/|\.sdk/|/MSVC/|/VC/include/|/Windows Kits/"
    r"|/usr/include/(?:[\w-]+-gnu\w*/)?(?:(?:bits|sys|linux|asm)/|(?:std\w+|math|time)\.h)"
)
_INSTALLED = (
    r"-packages/|^/usr/(?:local/)?(?:include|lib)|/libtorch/|/vcpkg/|/\.conan|/Library/include/"
    r"|(?:^/opt/|conda|miniforge|mamba|/envs/|/Cellar/|/spack|/cuda[-\d.]*/|/CUDA/).*?\binclude/"
    r"|/include/python\d|(?i:/Python\d+/include/)"
)
_VENDORED = (
    r"(?i)(?:^|/)(?:(?:third|3rd)[_-]?party|extern(?:als?)?|vendor(?:ed)?|_?deps|dependencies"
    r"|submodules|subprojects)/"
)


class Context(NamedTuple):
    """A line, with what the rest of the log says about it."""

    line: LogLine
    text: str  # stripped, with plain quotes and colons
    command: str  # the last compile or link command before it
    run: int  # counts the commands, so errors with the same number may have one cause
    package: str
    passed: bool


def in_context(lines: Sequence[LogLine]) -> list[Context]:
    kept = [line for line in lines if line.text.strip()]
    texts = [line.text.strip()[:LONGEST].translate(_PLAIN) for line in kept]
    outcomes = list(_outcomes(reversed(texts)))[::-1]
    result, command, run, package = [], "", 0, ""
    for line, text, (passed, failed) in zip(kept, texts, outcomes, strict=True):
        if compiled(PROMPT).match(text):
            command, run, package = "", run + 1, ""
        if compiled(_COMMAND).search(line.text):
            command, run = line.text[:_LONGEST_COMMAND], run + 1
        if building := compiled(_BUILDING).search(text):
            package = building[1] or building[2]
        result.append(Context(line, text, command, run, package or failed, passed))
        run += bool(compiled(_ENDS_COMMAND).search(text))
    return result


def _outcomes(backwards: Iterator[str]) -> Iterator[tuple[bool, str]]:
    """For each line: whether the run went on to succeed, and which package failed to build."""
    passed, failed, package = False, False, ""
    ignored, unexplained = False, False
    for text in backwards:
        yield passed or ignored, package
        # An error that make ignored still counts if make then stops with no other.
        if compiled(_MAKE_STOPS).search(text):
            ignored, unexplained = False, True
        elif text.endswith("(ignored)") and compiled(_MAKE_IGNORES).search(text):
            ignored = not unexplained
        elif unexplained and compiled(_OWN_ERROR).match(text):
            unexplained = False
        if compiled(PROMPT).match(text):
            passed, failed, package = False, False, ""
            ignored, unexplained = False, False
        elif compiled(_SUCCEEDED).search(text) or (not failed and compiled(_WENT_ON).search(text)):
            passed = True
        elif not passed and compiled(_FAILED).search(text):
            failed = True
            if named := compiled(_FAILED_TO_BUILD).search(text):
                package = named[1]


def is_probe(lines: Sequence[Context], at: int, *texts: str) -> bool:
    """Whether one of the texts names a configure test that the build can do without."""
    after = [each.text for each in lines[at + 1 : at + 4]]
    if any(map(compiled(_NEXT_CHECK).match, after)) and "*** " not in " ".join(after):
        return True
    if not any(map(compiled(PROBE).search, texts)):
        return False
    before = lines[max(0, at - 30) : at]
    for each in reversed(before):
        if compiled(_COMPILER_TRIAL).search(each.text):
            return False
        if compiled(_OTHER_TRIAL).search(each.text):
            break
    return True


def origin_of(path: str) -> Origin:
    path = compiled(r"[/\\]+").sub("/", path)
    if compiled(_SYSTEM).search(path):
        return "system"
    if compiled(_INSTALLED).search(path):
        return "dependency"
    return "vendored" if compiled(_VENDORED).search(path) else "project"
