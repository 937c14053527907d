"""Reads the few Makefiles whose default recipes are certain without running make."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from envdoctor.buildfiles.flags import UNKNOWN, absolute, read_flags, words_of
from envdoctor.facts.build import BuildSetting
from envdoctor.model.paths import is_within

_MAX_TEXT = 1 << 14  # a longer Makefile or command is not plain
_NOT_PLAIN = r"(?m)^\s*(?:ifn?(?:eq|def)|[-s]?include|define|override)\b|\.DEFAULT_GOAL|\$[({]eval"
_ASSIGNMENT = r"(?:export\s+)?(\w+)\s*([?+:!]?)=\s*(.*)"


def plain_settings(path: str, text: str, env: Mapping[str, str]) -> Iterator[BuildSetting]:
    """What a bare `make` runs. Nothing, if the file has a condition or includes another."""
    if len(text) > _MAX_TEXT or re.search(_NOT_PLAIN, text):
        return
    variables = {"CC": "cc", "CXX": "g++", "CURDIR": os.path.dirname(path), **env}
    rules: dict[str, tuple[list[str], list[tuple[int, str]]]] = {}
    recipe: list[tuple[int, str]] = []
    for number, line in _logical_lines(text):
        bare = line.partition("#")[0].strip()
        if line.startswith("\t"):
            recipe.append((number, bare))
        elif match := re.fullmatch(_ASSIGNMENT, bare):
            name, operator, value = match.groups()
            if operator != "?" or name not in variables:
                before = f"{variables.get(name, '')} " if operator == "+" else ""
                variables[name] = UNKNOWN if operator == "!" else before + value
        elif ":" in bare:
            if "=" in bare:  # a variable of one target
                return
            targets, _, prerequisites = _expand(bare, variables).partition(":")
            recipe = []
            for target in targets.split():
                if "%" not in target and not re.match(r"\.\w", target):
                    rules.setdefault(target, (prerequisites.split(), recipe))
    pending = list(rules)[:1]
    while pending:
        prerequisites_of_goal, recipe = rules.pop(pending.pop(), ([], []))
        pending += [each for each in prerequisites_of_goal if UNKNOWN not in each]
        for number, line in recipe:
            origin = BuildSetting("cuda", "on", file=path, line=number)
            for setting in _command(_expand(line, variables), origin):
                yield _credited(setting, line, env)


def _command(text: str, origin: BuildSetting) -> Iterator[BuildSetting]:
    text, folder = text.lstrip("@+ "), os.path.dirname(origin.file)
    program = "".join(words_of(text)[:1])
    is_nvcc = os.path.basename(program) == "nvcc"
    if re.search(r"[;|`]", text) or not re.fullmatch(r"[\w/.+-]*(?:cc|\+\+|clang)[-\d.]*", program):
        return
    if program.startswith("-"):  # make ignores its failure
        return
    if is_nvcc:
        yield origin
    path = absolute(program, folder) if "/" in program else program
    yield replace(origin, role="nvcc" if is_nvcc else "compiler", value=path)
    yield from read_flags(text, replace(origin, by="nvcc" if is_nvcc else "host"), folder)
    if UNKNOWN in text:  # what is not known may add folders to search
        yield replace(origin, role="include-folder", value=UNKNOWN)
        yield replace(origin, role="library-folder", value=UNKNOWN)


def _credited(setting: BuildSetting, line: str, env: Mapping[str, str]) -> BuildSetting:
    """Name the variable with which the setting's path starts."""
    for name, rest in re.findall(r"\$[({](\w+)[)}](/[\w/]+)", line):
        if name != "CURDIR" and setting.value.endswith(rest):
            given = is_within(setting.value, env.get(name, ""))
            named = replace(setting, name=name)
            return replace(named, file="", line=0) if given else named
    return setting


def _expand(text: str, variables: Mapping[str, str]) -> str:
    for _ in range(4):
        text = re.sub(r"\$[({](\w+)[)}]", lambda m: variables.get(m[1], UNKNOWN), text)
        if len(text) > _MAX_TEXT:
            return UNKNOWN
    text = re.sub(r"\$[@<^]", "file", text)
    return text.partition("$")[0] + UNKNOWN if "$" in text else text


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    pieces: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            yield number - len(pieces) + 1, " ".join(pieces)
            pieces = []
