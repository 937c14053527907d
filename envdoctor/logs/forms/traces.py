"""Drops what a tracer shows of a program's own text, and of commands that it lets fail."""

import re
from collections.abc import Iterator

from envdoctor.logs.text import blanked, holds, split_prefix

# Each regex starts with a literal, which makes it many times quicker.
# A word in quotes may span lines. dash quotes nothing, so it must end before the next command.
_SHELL = (
    r"\+ [^\n']{1,300}(?=')"
    r"(?:'[^'\n]*'|\\'|(?<=[ ='])'[^'\n]*(?:\n(?![^'\n]{0,80}?\+ )[^'\n]*){1,200}'(?![^\s\\])"
    r"|[^'\\\n]+|.){0,5000}"  # each round takes memory
)
_TRUE = r"\+ true\r?\n"
# A command that prints more did some work, and its failure may matter.
_PROBE, _PROBE_LINES = 2000, 8
_SIGNS = ("rror", "ERROR", "ail", "not ", "No ")  # of a probe that failed
_QUOTED = r"\\'|'[^']*'"
_NEAR_END = 1 << 13  # characters
_CMAKE = r"\):  (?<=\d\):  )\w+\(.*"
_PYTHON = r"clear\[[12]\] \w+(?=\r?\n)"
_LOOKUP = r": error: symbol lookup error: .*"
_LOADER = r"\d:\t"


def without_traces(text: str, last: bool) -> str:
    """Of `set -x`, `cmake --trace`, `python -vv` and LD_DEBUG. `last` is whether the log ends."""
    if "+" in text and "'" in text:
        text = re.sub(_SHELL, _without_arguments, text)
    if holds(text, "+ true") and any(map(text.__contains__, _SIGNS)):
        text = blanked(text, _tolerated_probes(text))
    if holds(text, "):  "):
        text = re.sub(_CMAKE, "):", text)
    if "#" in text and "clear[" in text:
        text = re.sub(_PYTHON, "clear", text)
    if "\t" in text and "(fatal)" in text:
        # The loader calls each miss of dlsym "fatal". After one that is, it traces no more.
        end = max((e.start() for e in re.finditer(_LOADER, text)), default=0) if last else len(text)
        text = re.sub(_LOOKUP, ":", text[:end]) + text[end:]
    return text


def before_last_command(text: str, end: int) -> int:
    """Where to cut the text, at or shortly before `end`, so that a traced command stays whole."""
    first = max(end - _NEAR_END, end // 2)
    at = text.rfind("+ ", first, end)
    while at >= 0 and (command := _command(text, at)):
        start = text.rfind("\n", 0, at) + 1
        at = text.rfind("+ ", first, start)
        before = _command(text, at) if at >= 0 else ""
        # These are judged together with the command before them.
        if "+ true" not in before + command and not before.startswith(f"+{command.split()[0]}"):
            return start or end
    return end


def _without_arguments(found: re.Match[str]) -> str:
    text, at = found.string, found.start()
    start = text.rfind("\n", 0, at) + 1
    depth = split_prefix(text[start : at + 1])[1] if at - start < 400 else ""
    if set(depth) != {"+"}:
        return found[0]
    # After a command one level deeper, an assignment holds that command's output.
    before = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
    captured = re.match(r"\+ (?:\w+ )?\w+=", found[0]) and f"{depth}+ " in before
    return found[0] if captured else re.sub(_QUOTED, _emptied, found[0])


def _emptied(found: re.Match[str]) -> str:
    return "''" + "\n" * found[0].count("\n")


def _tolerated_probes(text: str) -> Iterator[tuple[int, int]]:
    """The few lines that `COMMAND || true` printed, if the script goes on to another one."""
    done = 0
    for found in re.finditer(_TRUE, text):
        end = text.rfind("\n", 0, found.start()) + 1
        at = text.rfind("+ ", max(end - _PROBE, done), end)
        start = text.find("\n", at) + 1
        if at < 0 or start == end or text.count("\n", start, end) > _PROBE_LINES:
            continue
        if not any(map(text[start:end].__contains__, _SIGNS)):
            continue
        tried, true, following = (_command(text, each) for each in (at, end, found.end()))
        # `while true` prints the same, and then runs the command again.
        if tried and true and following and following != tried:
            yield start, end
            done = end


def _command(text: str, at: int) -> str:
    """The traced command in the line at that offset; empty if it is another line."""
    line = text[text.rfind("\n", 0, at) + 1 : at + _PROBE].partition("\n")[0]
    command = split_prefix(line)[1]
    return command if command.startswith("+") else ""
