"""Drops the output of each test that passed, and of each trial that a configure step got past."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.logs.text import blanked, holds

_NEAR_END, _LINE = 1 << 16, 4000  # characters


class _Kind(NamedTuple):
    """A section runs from a `start` to the next mark. It is dropped if that is a `passed`."""

    signs: tuple[str, ...]  # a text with such a section has them all; the first is in its start
    start: str
    passed: str
    failed: str


_CHECKING = r"configure:\d+: checking "
_CONFIGURE_STOPS = r"(?:\n(?!.*: checking ).*){0,400}?\nconfigure:\d+: error: "
_CMAKE_TRIAL = r"(?<!compiler works)(?<!ABI info) failed with the following (?:compile )?output:"
_MESON_TRIAL = r"Running compile:|Determining dependency '"
_MESON_STOPS = r"\s{1,9}\S{0,300} ?ERROR: "
_MESON_ANSWER = r": (?:YES|NO)\b.{0,500}"
_KINDS = (
    # googletest, ctest's LastTest.log and cargo test
    _Kind(("[ RUN      ]",), r"\[ RUN      \]", r"\[(?: {7}OK|  SKIPPED) \]", r"\[  FAILED  \]"),
    _Kind(('" start time: ',), '" start time: ', r"Test Passed\.", '" end time: '),
    _Kind(("running ", "test result: ok"), r"running \d+ test", "test result: ok", "test result: "),
    # config.log
    _Kind(
        (": checking ", ": $? = "),
        rf"{_CHECKING}|configure:\d+: result: ",  # some trials are run with no "checking"
        rf"{_CHECKING}|configure:\d+: (?:creating |result: .{{0,500}}$(?!{_CONFIGURE_STOPS}))",
        r"configure(?::\d+)?: (?:error:|exit) ",
    ),
    # meson-log.txt
    *(
        _Kind((sign,), sign, rf"{_MESON_TRIAL}|{_MESON_ANSWER}$(?!{_MESON_STOPS})", " ERROR: ")
        for sign in _MESON_TRIAL.split("|")
    ),
    # CMakeError.log and CMakeConfigureLog.yaml. Only a compiler's own trial stops CMake.
    _Kind(
        (" failed with the following ",),
        _CMAKE_TRIAL,
        r"cmTC_\w+/fast\] Error \d|ninja: build stopped|\d Error\(s\)",
        r"CMake Error|Determining |Performing ",
    ),
    _Kind(
        ('kind: "try_',),
        'kind: "try_',
        r"exitCode: -?\d",
        r'variable: "CMAKE_\w+_(?:COMPILER_WORKS|ABI_COMPILED)"',
    ),
)
_CTEST_START = "Test command: "
_CTEST_LINE = (
    r"(?:\S{1,40} ){0,2}?(?:(?P<of>\d+): "
    r"| *\d+/\d+ Test +#(?P<ended>\d+): (?P<passed>.*(?:   Passed|\*\*\*Skipped) )?)"
)


def without_passed_sections(text: str) -> str:
    """Their lines are left empty."""
    if holds(text, _CTEST_START):
        text = _without_passed_ctests(text)
    for kind in _KINDS:
        if all(holds(text, sign) for sign in kind.signs):
            text = blanked(text, _passed(text, kind))
    if holds(text, "configure:"):  # config.log numbers the message that configure stopped with
        text = re.sub(r"configure:\d+: error: ", "configure: error: ", text)
    return text


def before_last_section(text: str, end: int) -> int:
    """Where to cut the text, at or shortly before `end`, so that a section stays whole."""
    first = max(end - _NEAR_END, end // 2)
    signs = (_CTEST_START, *(kind.signs[0] for kind in _KINDS))
    tail = text[first:end]
    starts = [first + tail.rfind(sign) for sign in signs if holds(tail, sign)]
    return text.rfind("\n", first, min(starts, default=end)) + 1 or end


def _passed(text: str, kind: _Kind) -> Iterator[tuple[int, int]]:
    """The whole lines between each start and its verdict."""
    is_start, is_passed = (re.compile(each, re.M).match for each in (kind.start, kind.passed))
    start, alone = None, True
    for mark in re.finditer(f"(?m){kind.start}|{kind.passed}|{kind.failed}", text):
        at = mark.start()
        passed = bool(is_passed(text, at))
        if start and passed and alone and (end := text.rfind("\n", start, at)) > 0:
            yield start, end
        # Where two sections are open, as under mpirun, a line may be from either.
        alone = start is None or passed
        start = (text.find("\n", at, at + _LINE) + 1 or None) if is_start(text, at) else None


def _without_passed_ctests(text: str) -> str:
    """`ctest -V` starts each line with its test's number, as tests may run side by side."""
    lines = text.split("\n")
    running: dict[str, list[int]] = {}
    for index, found in enumerate(map(re.compile(_CTEST_LINE).match, lines)):
        if found and found["ended"]:
            own = running.pop(found["ended"], ())
            for each in own if found["passed"] else ():
                lines[each] = ""
        elif found and found.string.startswith(_CTEST_START, found.end()):
            running[found["of"]] = [index]
        elif found and found["of"] in running:
            running[found["of"]].append(index)
    return "\n".join(lines)
