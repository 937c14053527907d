"""Reads the errors of CMake, meson, configure, pkg-config, make, ninja, bazel and setuptools."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_build import BuildError, BuildErrors, BuildProblem, Outcome, Tool
from envdoctor.logs.events import build_commands as commands
from envdoctor.logs.events import build_wordings as wordings
from envdoctor.logs.events.build_complaints import FAILED_BUILD, complaints
from envdoctor.logs.events.build_sentences import read_sentence
from envdoctor.logs.events.build_wordings import stated
from envdoctor.logs.events.outcomes import FAILED, SUCCEEDED
from envdoctor.logs.events.python_lines import compiled
from envdoctor.logs.events.python_outcome import PROMPT
from envdoctor.logs.events.reader import Reader

_WIDTH, _MESSAGE = 1000, 3000  # characters that are read of a line, and of a message
_BODY, _BEFORE, _NEAR = 60, 200, 6  # lines
_MAX_ERRORS = 500
_QUOTES = "[`‘’“”„«»]"

_SHELL = (": not found", "' not found", *commands.NOT_FOUND, *commands.NOT_RECOGNIZED)
_BAZEL = (
    "requires Bazel",
    "Current Bazel version",
    "You have bazel",
    "bazel_compatibility",
    "either correct your path",
    "valid Visual C++ build tools",
    "execvp(",
    "missing input file",
    "No library found under",
)
_ONE_LINERS = (
    *("requires rustc", "feature `edition", "lock file version", "error: linker `"),
    *("MSB8008:", "MSB8020:", "MSB8036:", "MSB8037:", "invalid linker name"),
)
# What follows these is the message of a project's own script, which bazel or cargo ran.
_SCRIPTS: dict[str, Tool] = {
    "Repository command failed": "bazel",
    "Error in fail: ": "bazel",
    "Configuration Error: ": "bazel",
    "--- stderr": "cargo",
}
_PKG_CONFIG = ("pkg-config search path", "No package '", "but version of", "required version is")
_PHRASES = (
    "CMake Error",
    "Could NOT find",
    "package configuration file",
    "meson.build:",
    "meson-log.txt",
    "Could not detect Ninja",
    "with Meson version",
    "configure: error",
    ": ***",
    "(ignored)",
    "ninja: error",
    "ninja: fatal",
    "Build did NOT complete",
    "error: command '",
    "unable to execute",
    "Microsoft Visual C++",
    "vcvarsall.bat",
    "Can't exec",
    "process_begin",
    *_BAZEL,
    *_ONE_LINERS,
    *_SCRIPTS,
    *_PKG_CONFIG,
    *_SHELL,
    *commands.NO_FILE,
)
_MARKS = [e.replace("`", "'").lower() for e in (*_PHRASES, "ERROR: ", "Configuring incomplete")]

_CMAKE = r"CMake Error(?: \(dev\))?(?: (?:at|in) (.{1,600}?)(?: \((\w+)\))?:$|: ?(.*))"
_CMAKE_END = r"-- |CMake (?:\w+ )?(?:Error|Warning|Generate)|Call Stack|Traceback |Generators$|```"
_HEADLESS = r"Could NOT find \w+(?: \(|:)|Could not find a package configuration|By not providing"
_MESON = r"(\S{0,300}meson(?:\.build|\.options|_options\.txt):\d+)(?::\d+)?:\s+ERROR: (.*)"
_MAKE = (
    r"(?:^|[\s/\\])(?:(?:g|mingw32-)?make(?:\.exe)?(?:\[\d+\])?|\S{0,200}(?:akefile"
    r"|\.mk)\S{0,20}:\d+) ?: \*\*\* (.*)"
)
_ANOTHERS_FAILURE = r"\[|Waiting for|Deleting|Es wird auf|正在等待"
_NO_PROGRAM = r"\*\*\* .*\b(?:127|9009)$|(?:code|status)\W{1,3}(?:127|9009)\b|^make \(e=2\)"
_BUILDING = r"\*\*\* |^FAILED: |ninja: |MSB\d{4}|autoreconf|building wheel|running build"
_ONLY_STOPS = (
    r"(?i)\W*(?:(?:can ?not|can't|unable to) (?:continue|proceed)|abort\w*|exiting|giving up"
    r"|stopping|see above)\W*$"
)
_CONFIGURING = r"-- |checking |CMake (?:Error|Warning)|configure: "


class _Log:
    def __init__(self, lines: Sequence[LogLine]) -> None:
        self.lines = [line for line in lines if line.text.strip()]
        self.texts = [line.text.strip()[:_WIDTH] for line in self.lines]
        self.next = 0  # the first line that no message has taken
        self.in_failed_run = False  # CMake has printed an error, and not yet its last line

    def errors(self) -> Iterator[BuildError]:
        for at in self._marked:
            if at >= self.next and (error := self._error(at, _with_plain_quotes(self.texts[at]))):
                yield error
        if not any(map("\n".join(self.texts).__contains__, FAILED_BUILD)):
            return  # so there is no complaint, and the search for successes is slow
        # What a step says before it succeeds is not why a later one fails.
        trials = (at for at, text in enumerate(self.texts) if text.endswith("generator - success"))
        start = max((-1, *self._successes, *trials)) + 1
        yield from complaints(self.lines[start:], self.texts[start:])

    @property
    def _marked(self) -> list[int]:
        """The lines with a phrase. Searching the whole text is far quicker than each line."""
        whole = _with_plain_quotes("\n".join(self.texts)).lower()
        starts = [match.end() for match in compiled("\n").finditer(whole)]
        found = set()
        for phrase in _MARKS:
            at = whole.find(phrase)
            while at >= 0:
                found.add(bisect_right(starts, at))
                at = whole.find(phrase, at + 1)
        return sorted(found)

    def _error(self, at: int, text: str) -> BuildError | None:
        if "Configuring incomplete" in text:
            self.in_failed_run = False
        elif match := compiled(_CMAKE).search(text):
            return self._cmake(at, match)
        elif at < _NEAR and compiled(_HEADLESS).match(text):
            fails = (
                at == 0
                or self.texts[at - 1].endswith("(message):")
                and "Error" in self.texts[at - 1]
            )
            fails |= "Configuring incomplete" in "".join(self._after(at, 20))
            if fails and not any("CMake Warning" in each for each in self.texts[:at]):
                return self._cmake(at, None)  # the paste starts late
        elif "ERROR: " in text and (error := self._meson(at, text)):
            return error
        elif "configure: error:" in text:
            return self._configure(at, text.partition("configure: error:")[2].strip())
        elif "***" in text and (match := compiled(_MAKE).search(text)):
            return self._make(at, "make", match[1])
        elif match := compiled(r"ninja: (?:error|fatal): (.*)").search(text):
            return self._make(at, "ninja", match[1])
        elif any(each in text for each in _BAZEL):
            message = " ".join(self.texts[at : at + 3])
            return self._new(at, "bazel", text, stated(wordings.BAZEL, message))
        elif error := self._one_liner(at, text) or self._script(at, text):
            return error
        elif problem := stated(wordings.SETUPTOOLS, text):
            return self._setuptools(at, problem)
        elif text.startswith(("Package ", "No package ", "Requested ")):
            return self._pkg_config(at, text)
        elif program := commands.missing_program(text):
            return self._shell(at, program)
        elif text.endswith("(ignored)"):
            return self._empty_variable(at)
        elif compiled(r"ERROR: (?:\S{1,600}(?:BUILD|WORKSPACE|\.bzl)\S{0,20}:\d+|no such )").match(
            text
        ):
            if "failed: (" not in text and "error executing" not in text:
                return self._new(at, "bazel", text, None)
        return None

    def _new(self, at: int, tool: Tool, message: str, problem: BuildProblem | None) -> BuildError:
        problems = (problem,) if problem else ()
        outcome: Outcome = "went on" if self._ends_well(at) else "stopped"
        return BuildError(self.lines[at], tool, message, problems=problems, outcome=outcome)

    def _before(self, at: int, count: int = _BEFORE) -> list[LogLine]:
        """The nearest first."""
        places = range(at - 1, max(at - count, 0) - 1, -1)
        return [LogLine(self.lines[each].number, self.texts[each]) for each in places]

    def _after(self, at: int, count: int = _NEAR) -> list[str]:
        return self.texts[at + 1 : at + 1 + count]

    # What came of it

    @cached_property
    def _successes(self) -> list[int]:
        return [at for at, text in enumerate(self.texts) if compiled(SUCCEEDED).search(text)]

    @cached_property
    def _failures(self) -> list[int]:
        return [at for at, text in enumerate(self.texts) if compiled(FAILED).search(text)]

    @cached_property
    def _failed_checks(self) -> dict[str, LogLine]:
        checks = map(compiled(r"checking for (\w{3,40})\.\.\. no$").match, self.texts)
        return {check[1]: line for check, line in zip(checks, self.lines, strict=True) if check}

    def _next_of(self, places: list[int], at: int) -> int:
        index = bisect_right(places, at)
        return places[index] if index < len(places) else len(self.texts)

    def _ends_well(self, at: int) -> bool:
        last = self._successes[-1] if self._successes else -1
        return at < last and not (self._failures and self._failures[-1] > last)

    def _outcome(self, at: int) -> Outcome:
        """For a message after which a run may well go on."""
        success, failure = self._next_of(self._successes, at), self._next_of(self._failures, at)
        if success < failure or self._ends_well(at):
            return "went on"
        after = self._after(at, min(_NEAR, failure - at))
        if any(compiled(r"checking |-- (?!Configuring inc)").match(each) for each in after):
            return "went on"
        if failure - at <= _NEAR or any(compiled(PROMPT).match(each) for each in after[:3]):
            compile_error = any(compiled(r"\d: (?:fatal )?error").search(each) for each in after)
            return "failed later" if compile_error else "stopped"
        return "failed later" if failure < len(self.texts) else "went on"

    # The tools

    def _cmake(self, at: int, header: re.Match[str] | None) -> BuildError:
        prefix = self.texts[at][: header.start()].strip() if header else ""
        body = self._cmake_body(at, prefix)
        start = (header[3] or "") if header else self.texts[at]
        message = " ".join(" ".join((start, *(line.text for line in body))).split())[:_MESSAGE]
        message = message.replace("`", "'")
        place, command = (header[1] or "", header[2] or "") if header else ("", "")
        problems, checks = self._cmake_problems(at, message, command.lower())
        error = replace(
            self._new(at, "CMake", message, None),
            quoted=(*body[:3], *checks),
            place=self._caller(place),
            command=command,
            problems=problems,
            first=not self.in_failed_run,
        )
        self.in_failed_run = True
        return replace(error, outcome="went on") if self._is_passed_trial(at) else error

    def _cmake_body(self, at: int, prefix: str) -> list[LogLine]:
        def indent(index: int) -> int:
            return len(self.lines[index].text) - len(self.lines[index].text.lstrip())

        body = []
        self.next = at + 1
        indented = self.next < len(self.lines) and indent(self.next) > indent(at)
        while self.next < min(len(self.lines), at + _BODY):
            text = self.texts[self.next].removeprefix(prefix).strip()
            if compiled(_CMAKE_END).match(text) or (indented and indent(self.next) <= indent(at)):
                break
            if not indented and (compiled(PROMPT).match(text) or compiled(_MAKE).search(text)):
                break
            body += [LogLine(self.lines[self.next].number, text)] if text else []
            self.next += 1
        return body

    def _caller(self, place: str) -> str:
        """The innermost place on the call stack that is not in one of CMake's own modules."""
        stack = (
            self._after(self.next, 20)
            if "Call Stack" in "".join(self._after(self.next - 1, 1))
            else []
        )
        frames = (compiled(r"(.{1,600}:\d+) \(\w+\)$").match(each) for each in stack)
        places = (place, *(frame[1] for frame in frames if frame))
        own = r"(?i)/cmake[\d.-]*/Modules/(?:Find|CMake|Check)|(?:^|/)Find\w+\.cmake:"
        return next((each for each in places if not compiled(own).search(each)), place)

    def _is_passed_trial(self, at: int) -> bool:
        """scikit-build tries one generator after another."""
        ends = [each for each in self._after(at, _BEFORE) if " generator - " in each]
        return bool(ends) and ends[0].endswith("failure") and ends[-1].endswith("success")

    def _cmake_problems(
        self, at: int, message: str, command: str
    ) -> tuple[tuple[BuildProblem, ...], tuple[LogLine, ...]]:
        if "set to NOTFOUND" in message:
            return tuple(wordings.unset_variables(message)), ()
        if compiled(r"A required package was not|following required packages were not").match(
            message
        ):
            return self._pkg_check_modules(at, message)
        if problem := stated(wordings.CMAKE, message):
            if command == "find_program" and problem.kind == "library":
                problem = replace(problem, kind="program")
            if "Wrong version for" in message and problem.wanted:
                problem = replace(problem, kind="version")
            return (problem,), ()
        return self._sentence(at, message) if command in ("message", "") else ((), ())

    def _pkg_check_modules(
        self, at: int, message: str
    ) -> tuple[tuple[BuildProblem, ...], tuple[LogLine, ...]]:
        """The names are in the status lines since the last "Checking for module"."""
        lines: list[LogLine] = []
        asked = message.partition("found:")[2].split(" - ")[1:]
        for line in self._before(at, 20):
            lines.insert(0, line)
            if match := compiled(r"(?i)checking for modules? '([^']+)'").search(line.text):
                asked = asked or match[1].split(";")
                break
        problems, quoted = _pkg_config_problems(lines)
        names = (compiled(r"[<>= ]").split(each.strip())[0] for each in asked)
        return problems or tuple(BuildProblem("package", name) for name in names if name), quoted

    def _sentence(
        self, at: int, message: str
    ) -> tuple[tuple[BuildProblem, ...], tuple[LogLine, ...]]:
        problem, checks = read_sentence(message, self._before(at))
        return (problem,) if problem else (), checks

    def _meson(self, at: int, text: str) -> BuildError | None:
        match = compiled(_MESON).search(text)
        message = match[2] if match else text.partition("ERROR: ")[2]
        last = any("meson-log.txt" in each for each in self._after(at, 1))
        if not (match or last or compiled(r"Meson version|detect Ninja|data file").search(message)):
            return None
        error = self._new(at, "meson", message, stated(wordings.MESON, message))
        error = replace(error, place=match[1] if match else "")
        if any(compiled(r"buildable: NO \(disabling\)").search(each) for each in self._after(at)):
            return replace(error, outcome="went on")
        if not error.problems and message.startswith(("Problem encountered:", "Assert failed:")):
            problems, checks = self._sentence(at, message.partition(": ")[2])
            return replace(error, problems=problems, quoted=checks)
        refused = (
            rf"(?:Program|Dependency) (\S+) .*found: NO.*?(?i:found)"
            rf" '?({wordings.NUMBER})\S* but need: '([^']+)"
        )
        for line in self._before(at, 3):
            if (old := compiled(refused).search(line.text)) and old[1] in message:
                problem = BuildProblem("version", old[1], found=old[2], wanted=old[3])
                return replace(error, problems=(problem,), quoted=(line,))
            if (empty := compiled(r"Subproject +(\S+) is buildable").search(line.text)) and (
                "Subproject exists" in message
            ):
                return replace(error, problems=(BuildProblem("submodule", path=empty[1]),))
        return error

    def _configure(self, at: int, message: str) -> BuildError | None:
        if compiled(r"in '.*':$|\S*configure\S* failed for ").match(message):
            return None  # the message itself is in another line
        more = self._after(at, 12)
        if not message or message.endswith((":", ",", " Make sure it")):
            message = " ".join((message, *more[:2])).strip()
        error = self._new(at, "configure", message, stated(wordings.CONFIGURE, message))
        if error.problems:
            return error
        if message.startswith("Package requirements"):
            problems, checks = _pkg_config_problems(self.lines[at + 1 : at + 12])
            self.next = at + 12
        else:
            problems, checks = self._sentence(at, message)
        # A script may give its reason as a warning, and then only say that it stops.
        warning = self.texts[at - 1].partition("configure: WARNING: ")[2] if at else ""
        if warning and not problems and compiled(_ONLY_STOPS).match(message):
            problems, checks = self._sentence(at - 1, warning)
            checks = (self.lines[at - 1], *checks)
        return replace(error, problems=problems, quoted=checks)

    def _make(self, at: int, tool: Tool, message: str) -> BuildError | None:
        if compiled(_ANOTHERS_FAILURE).match(message):
            return None
        error = self._new(at, tool, message, stated(wordings.MAKE, message))
        if not error.problems and compiled(r":\d+: \*\*\* ").search(self.texts[at]):
            problem, _ = read_sentence(message.removesuffix("Stop."), ())  # $(error ...)
            if problem and not compiled(r"missing (?:separator|'?end|target|rule)").match(message):
                return replace(error, problems=(problem,))
        return error

    def _one_liner(self, at: int, text: str) -> BuildError | None:
        for tool, known in wordings.ONE_LINERS.items():
            if problem := stated(known, text):
                return self._new(at, tool, text, problem)
        return None

    def _script(self, at: int, text: str) -> BuildError | None:
        mark = next((each for each in _SCRIPTS if each in text), "")
        if not mark or (
            _SCRIPTS[mark] == "cargo"
            and not any(
                "build-script-" in line.text or "custom build" in line.text
                for line in self._before(at)
            )
        ):
            return None
        for place, said in enumerate((text.partition(mark)[2], *self._after(at)), at):
            said = _with_plain_quotes(compiled(r"^.*panicked at '?").sub("", said))
            if compiled(r"(?i)\bwarning\b|CMake Error|error[: ].{0,9}\d|\d: ").search(said):
                break  # another tool's output
            if compiled(r"(?i)not (?:be )?found|(?:not|n't|to) find").search(said):
                problem, _ = read_sentence(said, ())
                return self._new(place, _SCRIPTS[mark], said, problem) if problem else None
        return None

    def _setuptools(self, at: int, problem: BuildProblem) -> BuildError:
        error = self._new(at, "setuptools", self.texts[at], problem)
        fatal = compiled(r"(?i)error").search(self.texts[at])
        return error if fatal else replace(error, outcome=self._outcome(at))

    def _pkg_config(self, at: int, text: str) -> BuildError | None:
        problem = stated(wordings.PKG_CONFIG, text)
        own = r"Package |No package |Perhaps you should|to the PKG_CONFIG_PATH|Requested "
        others = [each for each in self._after(at, 20) if not compiled(own).match(each)]
        if not problem or (others and compiled(_CONFIGURING).match(others[0])):
            return None  # CMake and configure say themselves whether they need it
        error = self._new(at, "pkg-config", text, problem)
        return replace(error, outcome=self._outcome(at)) if others else error

    def _shell(self, at: int, program: str) -> BuildError:
        after, before = self._after(at), self.texts[max(at - 3, 0) : at]
        stops = any(compiled(_NO_PROGRAM).search(each) for each in after[:3])
        stops |= any(each.startswith("FAILED: ") for each in before)
        error = self._new(at, "shell", self.texts[at], BuildProblem("program", path=program))
        in_build = stops and any(compiled(_BUILDING).search(each) for each in (*before, *after))
        # A paste often ends with the message, or with the shell's advice on it.
        last = len(after) < 3 or self.texts[at].startswith("Command '")
        if not stops and not (last and not any(map(compiled(_CONFIGURING).match, after))):
            error = replace(error, outcome=self._outcome(at))
        return replace(error, in_build=in_build)

    def _empty_variable(self, at: int) -> BuildError | None:
        """When configure leaves $(TOOL) empty, make takes the "-" of the first option to mean
        "ignore errors", and runs the rest. The tool's name is then only in its files' names."""
        recipe = " ".join(text for text in self.texts[max(at - _NEAR, 0) : at] if " -" in text)
        for suffix in compiled(r"\.(\w{3,40})\b").findall(recipe):
            if (check := self._failed_checks.get(suffix)) and self._outcome(at) != "went on":
                problem = BuildProblem("program", suffix, certain=False)
                return replace(self._new(at, "make", self.texts[at], problem), quoted=(check,))
        return None


def _pkg_config_problems(
    lines: Sequence[LogLine],
) -> tuple[tuple[BuildProblem, ...], tuple[LogLine, ...]]:
    found: dict[str, tuple[BuildProblem, LogLine]] = {}
    for line in lines:
        if problem := stated(wordings.PKG_CONFIG, _with_plain_quotes(line.text[:_WIDTH])):
            found.setdefault(problem.name, (problem, line))
    return tuple(each[0] for each in found.values()), tuple(each[1] for each in found.values())


def _with_plain_quotes(text: str) -> str:
    return compiled(_QUOTES).sub("'", text)


def read(lines: Sequence[LogLine]) -> Iterator[BuildError]:
    errors = (each for each in _Log(lines).errors() if each.outcome != "went on")
    return islice(errors, _MAX_ERRORS)


def describe(error: BuildError) -> str:
    if error.outcome != "stopped" or not error.in_build:
        return ""
    if error.tool == "CMake":
        said = f'"{error.message[:200]}"'
        where = f" at {error.place}" if error.place else ""
        return f"CMake stopped{where} with {said}; `cmake --trace-expand` shows how it got there"
    return {
        "meson": f"meson stopped at {error.place or 'a build file'}; meson-log.txt has its checks",
        "configure": "configure stopped; config.log has the test that failed, and its output",
        "make": "make stopped at the project's makefile; `make --debug=b` shows what it looked for",
        "ninja": "ninja stopped at its build file; run the configure step again",
        "bazel": "bazel stopped at the project's build files; check `bazel version` against them",
    }.get(error.tool, "")


READER = Reader(
    BuildErrors, (*_PHRASES, *FAILED_BUILD), read, describe, outcomes=(SUCCEEDED, FAILED)
)
