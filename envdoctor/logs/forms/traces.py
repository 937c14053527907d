"""Drops what a tracer shows of a program's own text, which may hold messages never printed."""

import re

from envdoctor.logs.text import split_prefix

# Each regex starts with a literal, which makes it many times quicker.
_SHELL = r"\+ [^\n']{1,300}'.*"
_QUOTED = r"'[^']*'"
_CMAKE = r"\):  (?<=\d\):  )\w+\(.*"
_PYTHON = r"clear\[[12]\] \w+(?=\r?\n)"
_LOOKUP = r": error: symbol lookup error: .*"
_LOADER = r"\d:\t"


def without_traces(text: str, last: bool) -> str:
    """Of `set -x`, `cmake --trace`, `python -vv` and LD_DEBUG. `last` is whether the log ends."""
    if "+" in text and "'" in text:
        text = re.sub(_SHELL, _without_arguments, text)
    if ")" in text and "):  " in text:
        text = re.sub(_CMAKE, "):", text)
    if "#" in text and "clear[" in text:
        text = re.sub(_PYTHON, "clear", text)
    if "\t" in text and "(fatal)" in text:
        # The loader calls each miss of dlsym "fatal". After one that is, it traces no more.
        end = max((e.start() for e in re.finditer(_LOADER, text)), default=0) if last else len(text)
        text = re.sub(_LOOKUP, ":", text[:end]) + text[end:]
    return text


def _without_arguments(found: re.Match[str]) -> str:
    text, at = found.string, found.start()
    start = text.rfind("\n", 0, at) + 1
    depth = split_prefix(text[start : at + 1])[1] if at - start < 400 else ""
    if set(depth) != {"+"}:
        return found[0]
    # After a command one level deeper, an assignment holds that command's output.
    before = text[text.rfind("\n", 0, max(start - 1, 0)) + 1 : start]
    captured = re.match(r"\+ (?:\w+ )?\w+=", found[0]) and f"{depth}+ " in before
    return found[0] if captured else re.sub(_QUOTED, "''", found[0])
