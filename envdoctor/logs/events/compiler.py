"""Reads the errors of gcc, clang, gfortran, MSVC, nvcc and assemblers."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_compiler import CompilerError, CompilerErrors, CompilerKind
from envdoctor.logs.events.compiler_context import (
    OUTCOMES,
    Context,
    compiled,
    in_context,
    is_probe,
    origin_of,
)
from envdoctor.logs.events.reader import Reader

# The word "error" in the languages that gcc and binutils speak.
_WORDS = ("error", "fehler", "erreur", "errore", "erro", "ошибка", "błąd", "错误", "錯誤", "エラー")
_ERROR = (
    r"(?i:(?:(?:fatal|catastrophic|internal compiler|schwerwiegender|фатальная|command line) "
    rf"|致命的?|嚴重)?(?:{'|'.join(_WORDS)})(?: fatale?)?|fatal)"
)
_SEVERITY = rf"\s*{_ERROR}\s*(?P<code>[CD]\d{{4}}|#\d{{1,6}}(?:-D)?)?\s*:\s*(?P<message>.*)"
_PLACE = r"(?P<place>:\d{1,9}(?::\d{1,9})?|\(\d{1,9}(?:,\d{1,9})?\)|, line \d{1,9}) ?[:;]"
_SOURCE = (
    r"(?i)\.(?:c|cc|cpp|cxx|c\+\+|cu|cuh|hip|h|hh|hpp|hxx|inl|inc|ipp|tcc|def|mm?|s|ptx"
    r"|f|for|f\d\d)$|[/\\]include[/\\]"
)
_TOOL = (
    r"(?<![\w.+-])(?:[\w.]{1,20}-){0,4}(?P<tool>gcc|g\+\+|cc|c\+\+|clang(?:\+\+)?|gfortran|f951|as"
    r"|cc1(?:plus)?|lto1|c1(?:xx)?|cl|nvcc|ptxas|icp?[cx]|hipcc)(?:-[\d.]{1,8})?(?:\.exe|\.bin)?"
    r"(?: {0,3}:| (?=fatal|error))(?: (?:Befehlszeile|命令行))?"
)
_Q = r"' ?(?:(?:const|class|struct|enum|namespace) ){0,2}"  # opens a quoted name
_NAME = rf"{_Q}(?P<name>[\w:~]{{1,200}})[^']{{0,400}}'"
_SCOPE = rf"{_Q}(?P<scope>[\w:]{{1,200}})[^']{{0,600}}'"
_FILE = r"(?P<name>(?:\w:)?[^:'\s][^:']{0,500}?)"
# The first that matches the code and the message gives the kind.
_KINDS: tuple[tuple[CompilerKind, str], ...] = (
    ("guard", r"^C1189 |^(?:#\S+ )?# ?(?:error|Fehler)|^C2338 |^static.assert"),
    ("killed", r"^(?:Killed|Getötet|已杀死)|: Killed|died due to signal 9|^C1060 |^C1002 "),
    ("header", r"^C1083 [^']{0,80}' ?(?P<name>[^']{1,500}?) ?'.{0,3}No such"),
    ("header", rf"^(?:#\S+ )?(?:cannot|could not) open source file '{_FILE}'"),
    ("header", rf"^'{_FILE}' file not found(?! with <angled>)"),
    ("header", rf"^Can(?:not|'t) open (?:module|included) file '{_FILE}'"),
    ("header", r"^no include path in which to search for (?P<name>\S{1,500})"),
    ("source", rf"^no such file or directory: '{_FILE}'"),
    (
        "header",
        rf"^{_FILE} ?: +(?:No such file|Datei oder Verz|没有那个|沒有此|Aucun fichier|Нет такого"
        r"|No existe el|そのような|File o directory non|Arquivo ou diret|Nie ma takiego"
        r"|그런 파일)",
    ),
    ("architecture", r"(?:[Uu]nsupported (?:CUDA )?gpu architecture:?|^Value) '?(?P<name>"
     r"(?:sm|compute)_\d{2,3}[af]?)\b"),
    ("feature", r"requires \.target (?P<name>sm_\d{2,3}a?) or higher"),
    ("instruction", r"(?:(?:no such|unsupported) instruction|unknown (?:mnemonic|pseudo-op"
     r"|architectural extension)|processor does not support|unrecognized opcode):? '(?P<name>"
     r"[\w.{}]{1,60})"),
    ("option", r"^(?:bad|invalid|unknown) value ['(]{0,2}(?P<value>[\w+.-]{1,80})[')]{0,2} "
     r"(?:for|in) '?(?P<name>-[\w-]{1,40}=?)"),
    ("option", r"^unsupported argument '(?P<value>[^']{1,80})' to option '(?P<name>[\w=-]{1,40})"),
    ("option", r"^(?:unknown target CPU|invalid feature modifier) '(?P<name>[^']{1,80})'"),
    ("option", r"(?:^D8021|(?i:un(?:recogni[sz]ed|known|supported)|not support|unbekannte"
     r"|nicht erkannte|无法识别|non reconnue))[^']{0,60}' ?(?P<name>(?:-|/W)[^' ]{1,200})"),
    ("member", rf"^(?:no (?:member|type|template) named|C2039) {_NAME}[^']{{1,40}}{_SCOPE}"),
    ("member", rf"^{_NAME} (?:is not a member of|in namespace|ist kein Element von) {_SCOPE}"),
    ("member", rf"^{_NAME}不是{_SCOPE}的成员"),
    ("member", rf"{_SCOPE}(?: \{{aka [^}}]{{0,600}}\}})? ?(?:has no (?:member|field)(?: named)?"
     rf"|hat kein Element namens|没有名为) ?{_NAME}"),
    ("undeclared", rf"^(?:identifier )?{_NAME} ?(?:was not declared|has not been declared"
     r"|undeclared|is undefined|does not name a type|wurde in diesem|nicht deklariert"
     r"|在此作用域|未声明)"),
    ("undeclared", r"(?:^C2065|^C3861|undeclared (?:identifier|function)|declaration of function"
     rf"|unknown type name|incomplete type(?:def)?|undefined type) {_NAME}"),
    ("arguments", r"(?:too (?:few|many) arguments to function|^C2198|^C2660) '(?:[\w*&]{1,60} )"
     r"{0,4}\*?(?P<name>[\w:]{1,200})"),
    ("conversion", r"(?:(?:cannot|could not) convert|no suitable conversion function|no viable"
     rf" conversion|^C2664.{{0,400}}convert argument \d)(?: from)? {_NAME}"),
    ("intrinsic", r"'(?:[\w ]{1,60} )?(?P<name>\w{1,80})(?:\([^']{0,300})?'(?:: target specific "
     r"option mismatch| requires target feature)"),
)  # fmt: skip
_TEMPLATE = (
    r"[Ii]n (?:instantiation|substitution|expansion) of|required from|during instantiation"
    r"|detected during|expanded from macro|being compiled"
    r"|(?:template|模板).{0,200}(?:实例化|Instanz)"
    r"|Instanziierung|的实例化"
)
_ONLY_COMPILERS = (
    r"^'?\S{1,300}\.(?:h|hpp|cuh)\b(?:' file not|: No such)|^#error"
    r"|' was not declared in this scope"
    r"|' has no member|' is not a member of '|^no suitable conversion|^cannot convert '.{1,200}::"
    r"|^unrecognized command.line option"
)
_NEARBY = 12  # lines that may belong to one error


class _Printed(NamedTuple):
    message: str  # after its code, if it has one
    file: str = ""
    tool: str = ""
    cuda: bool = False


def read(lines: Sequence[LogLine]) -> Iterator[CompilerError]:
    log = in_context(lines)
    printed = {at: found for at in range(len(log)) if (found := _printed(log, at))}
    last_run, last_at = -1, -1
    for at, found in printed.items():
        here = log[at]
        before = [each.text for each in log[max(last_at + 1, at - _NEARBY) : at]]
        detail = _detail(log, at, printed)
        kind, name, scope = _kind(found, detail)
        if kind == "other" and (name := _undeclared_before(here.text, before)):
            kind = "undeclared"
        probe = found.file or here.command
        passed = here.passed or is_probe(log, at, probe, name if kind == "source" else "")
        first = here.run != last_run
        yield CompilerError(
            here.line,
            kind,
            found.message,
            name,
            scope,
            found.file,
            origin_of(name if kind == "source" else found.file),
            found.tool,
            detail,
            here.command,
            here.package,
            in_template=any(map(compiled(_TEMPLATE).search, (*before, detail))),
            cuda=found.cuda or "nvcc" in here.command or any(".cu:" in each for each in before),
            first=first,
            passed=passed,
        )
        last_run, last_at = last_run if passed else here.run, at


def _printed(log: Sequence[Context], at: int) -> _Printed | None:
    text = log[at].text
    if not compiled(_ERROR).search(text) and "unrecognized option" not in text:
        return None
    if found := compiled(_PLACE + _SEVERITY).search(text):
        # MSBuild puts the number of its worker first.
        file = compiled(r"^\d{1,3}>|^ptxas |^.*: (?=\S)").sub("", text[: found.start()])
        is_source = compiled(_SOURCE).search(file) or found["place"].startswith(",")
        if not is_source or "undefined reference" in text:
            return None
        cuda = found["place"][0] != ":" and not found["code"]
        return _Printed(_message(found), file, "ptxas" if "," == found["place"][0] else "", cuda)
    if found := compiled(_TOOL + _SEVERITY).search(text):
        if compiled(r"linker command failed|no input files").match(found["message"]):
            return None
        return _Printed(_message(found), tool=found["tool"], cuda=found["tool"] == "nvcc")
    if found := compiled(rf"(?=fatal error|error[: ]){_SEVERITY}").match(text):
        # A paste that starts after the file's name. Other programs print "error:" too.
        if found["code"] or compiled(_ONLY_COMPILERS).search(found["message"]):
            return _Printed(_message(found))
    if found := compiled(r"(?:\S{0,300}[/-])?as: (unrecognized option .*)").match(text):
        return _Printed(found[1], tool="as")
    if found := compiled(r"(?:Fatal )?Error: (.*)").match(text):
        # gfortran prints the place and the source first.
        for each in reversed(log[max(0, at - 8) : at]):
            if place := compiled(r"(?i)(\S{1,500}\.f(?:or|\d\d)?):\d+[:.]\d+:$").match(each.text):
                return _Printed(found[1], place[1], "gfortran")
        if " at (1)" in text:
            return _Printed(found[1])
    # Parallel jobs mix their lines piece by piece, but each message stays whole.
    if found := compiled(r"error[: ]{1,40}(unsupported option '-[^']{1,200}')").search(text):
        return _Printed(found[1], tool="clang")
    return None


def _message(found: re.Match[str]) -> str:
    message = compiled(r" \[[^][]{1,500}proj\]$").sub("", found["message"])
    return f"{found['code']} {message}" if found["code"] else message


def _detail(log: Sequence[Context], at: int, printed: dict[int, _Printed]) -> str:
    texts = []
    for after in range(at + 1, min(at + _NEARBY, len(log))):
        if after in printed or log[after].run != log[at].run:
            break
        texts.append(log[after].text)
    return "\n".join(texts)


def _kind(printed: _Printed, detail: str) -> tuple[CompilerKind, str, str]:
    # clang prints the text of an #error alone, and then the source line.
    if compiled(r"(?:\d+ \| *)?# *error\b").match(detail):
        return "guard", "", ""
    for kind, pattern in _KINDS:
        if found := compiled(pattern).search(printed.message):
            parts = found.groupdict("")
            name = parts.get("name", "") + parts.get("value", "")
            on_command_line = kind == "header" and printed.tool and not printed.file
            return "source" if on_command_line else kind, name, parts.get("scope", "")
    return "other", "", ""


def _undeclared_before(text: str, before: Sequence[str]) -> str:
    """Older C compilers only warn of an unknown function, and then fail on its result."""
    place = text.partition(" error")[0].rsplit(":", 2)[0]
    warnings = (each for each in before if each.startswith(f"{place}:"))
    found = map(compiled(r"implicit declaration of function '(\w{1,200})").search, warnings)
    return next((each[1] for each in found if each), "")


def describe(error: CompilerError) -> str:
    if error.passed:
        return ""
    if error.tool and not error.file:
        return "the compiler refused its command; build again with VERBOSE=1 or -v to see it"
    if error.tool == "ptxas":
        return "ptxas refused the generated code; to check the toolkit: envdoctor check --for build"
    if error.package:
        return (
            f"a compile error in the package {error.package}; try its newest release, or one "
            "with a wheel for this Python"
        )
    if error.kind == "header":
        return "this looks like the project's own header; check its name and the -I folders"
    if error.origin == "project":
        return "a compile error in the project's own source; correct that line and build again"
    if error.in_template:
        return "the project's use of a template or macro fails; see the first line in its own files"
    return "a compile error in a dependency; to check the toolchain: envdoctor check --for build"


_PHRASES = (
    *(
        ": error:",
        ": error :",
        ": error #",
        "fatal error",
        "catastrophic error",
        "at (1)",
    ),
    *(f" error {letter}{digit}" for letter in "cd" for digit in range(10)),  # MSVC's codes
    *("#error", "not declared in this", "has no member", "not a member of", "suitable conversion"),
    *("error: cannot convert", "error: unrecognized command", "unsupported option '-"),
    *("nvcc fatal", "nvcc error", "ptxas fatal", "ptxas error", "; error", "; fatal"),
    *("internal compiler error", "as: unrecognized option", "erro:", "erro fatal", "errore"),
    *(word for word in _WORDS if not word.startswith("erro")),
)
READER = Reader(CompilerErrors, _PHRASES, read, describe, one_line=_PHRASES, outcomes=OUTCOMES)
