"""Splits the shell lines of a build into simple commands, and has the real shell expand them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envdoctor.building.lines import Line, is_compiler, output_of, without_launchers
from envdoctor.building.plan import Plan
from envdoctor.building.runner import Runner

_SUBSTITUTION = r"`[^`]*`|\$\((?:[^()]|\([^()]*\))*\)"
_WORD = rf"""(?:{_SUBSTITUTION}|'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|()<>'"`\\])+"""
_TOKEN = rf"(?s)(?P<redirect>\d*(?:>>|[<>]&|&>|[<>]))|(?P<operator>&&|\|\||[;&|()])|#.*|{_WORD}"
_OPENERS = ("if", "for", "while", "until", "case")
_TESTS = ("test", "[", "[[", "command", "which", "type", "hash")
BUILTINS = frozenset(
    """
    : . [ [[ ! break cd command continue echo eval exec exit export false hash printf pushd popd
    pwd read return set shift source test trap true type ulimit umask unset wait which
    """.split()
)
_CHANGE_NO_LINK = (
    r"(?:[\w.]+-)*(?:ranlib|strip)(?:-[\d.]+)?|:|\[\[?|test|echo|printf|true|false|exit|set|which"
    r"|mkdir|rm|touch|chmod|"  # or no program at all
)
_LIBTOOL_FLAGS = (
    "-no-undefined", "-module", "-avoid-version", "-export-dynamic", "-all-static", "-no-install",
    "-static-libtool-libs", "-prefer-pic", "-prefer-non-pic", "-no-fast-install", "-no-suppress",
    "-static", "-shared", "-Xcompiler", "-XCClinker",
)  # fmt: skip
_LIBTOOL_PAIRS = (
    "-version-info", "-version-number", "-release", "-rpath", "-R", "-export-symbols", "-shrext",
    "-export-symbols-regex", "-dlopen", "-dlpreopen", "-bindir",
)  # fmt: skip


@dataclass
class Simple:
    """A command with no operator in it."""

    words: list[str]  # as they are written, until `expand`
    cwd: str
    sure: bool = True  # it runs, and the build stops if it fails
    looped: bool = False
    writes: tuple[str, ...] = ()  # by redirection
    assignments: tuple[str, ...] = ()  # made earlier in its line
    by_libtool: bool = False  # its words are then only near to what runs

    @property
    def program(self) -> str:
        return os.path.basename("".join(without_launchers(self.words)[:1]).strip("'\""))


def split(line: str, cwd: str) -> Iterator[Simple]:
    stops = bool(re.search(r"\bexit [1-9$]|\bfalse\b", line))
    blocks: list[str] = []
    folders, assignments, tested, before = [cwd], list[str](), False, ""
    for words, writes, after in _pieces(line):
        while words and words[0] in (*_OPENERS, "then", "else", "elif", "do", "{", "}", "!"):
            keyword = words.pop(0)
            if keyword in _OPENERS:
                blocks.append(keyword)
            elif keyword == "then" and blocks:
                blocks[-1] = keyword
            if keyword in ("for", "case"):
                words = []
        if words and words[0] in ("fi", "done", "esac"):
            del blocks[-1:], words[:]
        # Automake writes `if gcc ...; then ...; else exit 1; fi`.
        sure = not (blocks or after == "||") or (stops and blocks in ([], ["if"]))
        if words and all(re.match(r"\w+=", word) for word in words[words[0] == "export" :]):
            assignments.append(" ".join(words))
        elif words[1:] and words[0] in ("cd", "pushd"):
            folders[-1] = os.path.normpath(os.path.join(folders[-1], unquoted(words[-1])))
        elif words:
            paths = (os.path.normpath(os.path.join(folders[-1], unquoted(w))) for w in writes)
            sure &= not tested and before != "||"
            looped = any(each in ("for", "while") for each in blocks)
            yield Simple(words, folders[-1], sure, looped, tuple(paths), tuple(assignments))
        tested = after != ";" and (tested or (bool(words) and words[0] in _TESTS))
        if after == "(":
            folders.append(folders[-1])
        elif after == ")" and folders[1:]:
            folders.pop()
        before = after


def _pieces(line: str) -> Iterator[tuple[list[str], list[str], str]]:
    """The words of each command, the files that it writes, and the operator after it."""
    words, writes, redirect = list[str](), list[str](), ""
    for token in re.finditer(_TOKEN, line):
        if token["operator"]:
            yield words, writes, token[0]
            words, writes = [], []
        elif redirect:
            writes += [token[0]] if redirect.endswith(">") and token[0] != "/dev/null" else []
        elif not (token["redirect"] or token[0].startswith("#")):
            words.append(token[0])
        redirect = token["redirect"] or ""
    yield words, writes, ""


def unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word)) if re.search(r"""['"\\]""", word) else word
    except ValueError:
        return word


def expand(runner: Runner, commands: Sequence[Simple], env: dict[str, str] | None = None) -> str:
    """Turn each command's words into its arguments. Returns what the substitutions complained of.

    Only compilers' commands are worth running a substitution for, such as `pkg-config --libs x`.
    """
    script: list[str] = []
    results: dict[tuple[str, str], str] = {}
    asked = []

    def once(text: str, cwd: str) -> str:
        def replaced(match: re.Match[str]) -> str:
            if not match[1] or "$" in match[1][1:]:
                return match[0]
            if (key := (match[1], cwd)) not in results:
                results[key] = f"_{len(results)}"
                script.append(f"cd {shlex.quote(cwd)} 2>/dev/null; {results[key]}={match[1]}")
            return f"${{{results[key]}}}"

        return re.sub(rf"'[^']*'|\\.|({_SUBSTITUTION})", replaced, text)

    for each in commands:
        plain = _without_libtool(each.words)
        each.words, each.by_libtool = plain, each.by_libtool or plain != each.words
        text = " ".join(each.words)
        compiles = is_compiler(each.program) or re.search(r"^[$`].* -[co] ", text)
        if each.sure and compiles and re.search(r"[$`*?~]", text):
            lines = [*each.assignments, f"printf '%s\\0' {once(text, each.cwd)}"]
            body = shlex.quote("\n".join(lines))
            script.append(f"(cd {shlex.quote(each.cwd)} 2>/dev/null; eval {body}); printf '\\36'")
            asked.append(each)
        else:
            each.words = [unquoted(word) for word in each.words]
    if not asked:
        return ""
    folder = runner.scratch.new_folder("words")
    with open(f"{folder}/script", "w", errors="surrogateescape") as file:
        file.write("\n".join([f"exec >{shlex.quote(folder)}/words", *script]))
    step = runner.run(["/bin/sh", f"{folder}/script"], folder, env=env)
    with open(f"{folder}/words", errors="surrogateescape") as file:
        answers = iter(file.read().split("\36"))
    for each in asked:
        each.words = next(answers, "").split("\0")[:-1]
    return step.output


def _without_libtool(words: list[str]) -> list[str]:
    """The compiler's own command, in one that goes through libtool."""
    if not any(os.path.basename(word).endswith("libtool") for word in words[:3]):
        return words
    start = next((n for n, word in enumerate(words) if is_compiler(word)), None)
    if start is None:
        return words
    kept, rest = list[str](), iter(words[start:])
    for word in rest:
        if word in _LIBTOOL_PAIRS:
            next(rest, None)
        elif word not in _LIBTOOL_FLAGS and not word.endswith(".la") or kept[-1:] == ["-o"]:
            kept.append(word)
    return kept


def add_commands(plan: Plan, commands: Sequence[Simple]) -> None:
    """File expanded commands in the plan."""
    for each in commands:
        plan.generated.update(each.writes)
        words = without_launchers(each.words)
        if each.writes or not re.fullmatch(_CHANGE_NO_LINK, each.program):
            plan.steps += [Line(words, each.cwd)] if words else []
            plan.inexact |= not _is_exact(each, words)
        if not words or each.program in BUILTINS:
            continue
        if each.sure and not re.search(r"[$`]", words[0]):
            plan.add_command(words, each.cwd)
        elif output := output_of(words, each.cwd):
            plan.generated.add(output)
        if each.looped and is_compiler(each.program):
            plan.unchecked.append(f"what a shell loop compiles with {each.program} was not tried")


def _is_exact(command: Simple, words: Sequence[str]) -> bool:
    """Whether these words alone do what the command does."""
    before = (*command.assignments, *command.words[: len(command.words) - len(words)])
    sets_variable = any(re.search(r"(?:^| )[A-Z]\w*=", each) for each in before)
    return command.sure and not (command.writes or command.by_libtool or sets_variable)
