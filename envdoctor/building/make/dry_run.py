"""Runs `make -n`, and tells its recipes from its remarks, in each folder that it enters."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from envdoctor.building import shell_lines
from envdoctor.building.make.tree import copy_for_make
from envdoctor.building.runner import Runner
from envdoctor.building.shell_lines import Simple
from envdoctor.facts.build_run import BuildStep

_MAX_RUNS = 12
# $(MAKE) names each folder even under --no-print-directory, and never starts outside the copy.
_WRAPPER = """\
#!/bin/sh
folder=$(pwd -P) next=
for word; do
    case $next$word in
    -C | --directory) next=-C ;;
    -C* | --directory=*)
        word=$next$word next= && word=${{word#-C}}
        folder=$(cd "$folder" && cd "${{word#--directory=}}" 2>/dev/null && pwd -P) ;;
    esac
done
case $folder in
"" | {scratch}/*) ;;
*) echo "envdoctor: Outside '$folder'" >&2; exit ;;
esac
echo "envdoctor: Entering directory '$folder'" >&2
{make} "$@"
status=$?
echo "envdoctor: Leaving directory '$folder'" >&2
exit $status
"""
_MAKE = r"(?:g?make(?:\[\d+\])?|envdoctor): "
_TRACE = r"(.*?)(?::(\d+))?: (?:update target '(.*?)' due to: |target '(.*)' does not exist$)"
_ERROR = r"\*\*\* |: (?:fatal )?error\b|^(?:ERROR|WARNING|Error)\b|: (?:command )?not found$"


def folder_of(arguments: Sequence[str], cwd: str) -> str:
    """Where make works, after its -C options."""
    words = iter(arguments)
    for word in words:
        if match := re.fullmatch(r"(?:-[BdeikRrsw]*C|--directory=?)(.*)", word):
            cwd = os.path.join(cwd, match[1] or next(words, ""))
    return os.path.normpath(cwd)


class DryRun:
    def __init__(
        self,
        runner: Runner,
        argv: Sequence[str],
        cwd: str,
        env: Mapping[str, str] | None,
        made: set[str],
    ) -> None:
        self.wrapper = f"{runner.scratch.new_folder('make')}/make"
        names = {"scratch": shlex.quote(runner.scratch.folder), "make": shlex.quote(argv[0])}
        with open(os.open(self.wrapper, os.O_CREAT | os.O_WRONLY, 0o700), "w") as file:
            file.write(_WRAPPER.format(**names))
        env = {**(env or runner.env), "MAKE": self.wrapper}
        options = ("-n", "-k", "-w", "-j1", "--trace")
        self._lines: dict[tuple[str, str], bool] = {}
        self._makefiles: dict[str, list[str]] = {}
        self.targets = set(made)  # absolute
        self.entered: set[str] = set()  # by a recursive make
        self.variables = [word for word in argv if re.match(r"\w+=", word)]
        self.stand_ins: list[str] = []
        self.ignores_errors = False  # in a recipe that links
        for _ in range(_MAX_RUNS):
            step = runner.run([*argv, *options], cwd, title="Running make -n", env=env)
            self._remarks, self._wanted, self._outside = list[str](), list[str](), list[str]()
            self._read(step.output, runner.scratch.inward(folder_of(argv[1:], cwd)))
            for folder in self._outside:
                copy_for_make(runner, folder)
            filled = [each for each in self._wanted if self._stand_in(each, runner.scratch.folder)]
            if step.status is None or not (filled or self._outside):
                break
        for path in self.stand_ins:
            os.unlink(path)
        self.remarks = "\n".join(self._remarks) + "\n"
        self.step = BuildStep("make", step.status, self.remarks)
        self.lines = [key for key, sure in self._lines.items() if sure]  # each with its folder
        self.commands = list(self._commands())

    def _read(self, output: str, top: str) -> None:
        folders, in_recipe, sure, recursed = [top], False, True, False
        for line in re.sub(r"\\\n\t?", "", output).splitlines():
            if moved := re.match(rf"{_MAKE}(Entering directory|Leaving directory|Outside) '", line):
                folder = line[moved.end() : -1]
                if moved[1] == "Outside":
                    self._outside.append(folder)
                elif moved[1].startswith("Entering"):
                    self.entered.update([folder] if line[:5] != "make:" else [])
                    folders.append(folder or folders[-1])
                elif folders[1:]:
                    folders.pop()
                in_recipe = recursed = moved[1].startswith("Leaving")
            elif trace := re.match(_TRACE, line):
                self.targets.add(os.path.normpath(os.path.join(folders[-1], trace[3] or trace[4])))
                in_recipe, recursed = True, False
                sure = not self._ignores_errors(os.path.join(folders[-1], trace[1]), trace[2])
            elif not in_recipe or re.match(_MAKE, line) or _is_error(line):
                self._remarks.append(line)
                if "*** No " in line and folders[-1] != top:  # it may be an empty submodule
                    self._remarks.append(f"make: Leaving directory '{folders[-1]}'")
                if wanted := re.search(r"No rule to make target '(.*?)', needed by", line):
                    self._wanted.append(os.path.normpath(os.path.join(folders[-1], wanted[1])))
            else:
                # A line that recurses is really run, so what follows may be its output.
                compiles = bool(re.search(r" -[co] ", line))
                self._lines[line, folders[-1]] = compiles or (sure and not recursed)
                self.ignores_errors |= not sure and " -o " in line and " -c " not in line
                recursed |= self.wrapper in line

    def _ignores_errors(self, makefile: str, number: str | None) -> bool:
        """Whether a line of this recipe starts with "-", which the dry run does not show."""
        if makefile not in self._makefiles:
            self._makefiles[makefile] = []
            with suppress(OSError), open(makefile, errors="replace") as file:
                self._makefiles[makefile] = file.read().replace("\\\n", "\n\t+").split("\n")
        start = int(number or 1) - 1
        recipe = re.match(
            r".*(?:\n\t.*)*", "\n".join(self._makefiles[makefile][start : start + 50])
        )
        return bool(recipe and re.search(r"[\t;] ?@? *-(?!-)", recipe[0]))

    def _commands(self) -> Iterator[Simple]:
        for (line, folder), sure in self._lines.items():
            for command in shell_lines.split(line, folder):
                command.sure &= sure or command.program in ("make", "gmake", "cmake")
                yield command

    def _stand_in(self, path: str, scratch: str) -> bool:
        """Put an old, empty file in the place of one that a command before would have made."""
        stem = re.escape(os.path.basename(path).partition(".")[0])
        named = (line for line, _ in self._lines if re.search(rf"(?<![\w-]){stem}\b", line))
        if path not in self.targets and all(_only_reads(line, path) for line in named):
            return False
        if os.path.lexists(path) or not os.path.realpath(path).startswith(f"{scratch}/"):
            return False
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "x").close()
        os.utime(path, (1, 1))
        self.stand_ins.append(path)
        return True


def _is_error(line: str) -> bool:
    return bool(re.search(_ERROR, line)) and not re.search(r"\b(?:echo|printf) ", line)


def _only_reads(line: str, path: str) -> bool:
    """A compiler makes no source or header, and a message makes nothing."""
    is_source = re.search(r"\.(?:[ch](?:pp|xx)?|cc|cuh?|hh)$", path)
    return bool(is_source and " -c " in line) or (line.startswith("echo ") and ">" not in line)
