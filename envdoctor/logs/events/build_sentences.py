"""Reads the sentence with which a project stops its own configure step.

Each project has its own words, but they follow a few patterns. The checks that the tool printed
before the sentence confirm the name in it, and give the version that was found.
"""

import re
from collections.abc import Sequence

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_build import BuildProblem
from envdoctor.logs.events.build_wordings import NUMBER, package_of
from envdoctor.logs.events.python_lines import compiled

_WORD = r"[A-Za-z][\w+/-]{0,60}(?:\.[A-Za-z\d]{1,4})?"
_WORDS = rf"(?P<words>{_WORD}(?: {_WORD}){{0,5}}?)"
_ALL_WORDS = rf"(?P<words>{_WORD}(?: {_WORD}){{0,5}})"
_WANTED = rf"(?<![\w.+-])v?(?P<wanted>{NUMBER})"
_AT_LEAST = r"(?:>=?|at least|(?:newer|greater|higher|later) than)"
_OR_LATER = r"(?:\+| (?:or|and) (?:newer|later|higher|greater|above|better))"
_VERSION = (
    rf"{_WORDS} (?:must|should|needs to) be {_AT_LEAST}? ?(?:version )?{_WANTED}",
    rf"(?:requires?|needs?|upgrade to|update to) (?:at least )?{_WORDS} ?{_AT_LEAST}? ?{_WANTED}",
    rf"(?<![\w+/.-]){_WORDS} ?{_AT_LEAST}? ?{_WANTED}{_OR_LATER}?(?: \w+){{0,4}}? "
    rf"(?:required|needed)",
    rf"(?<![\w+/.-]){_WORDS} ?(?:>=? ?|(?={NUMBER}{_OR_LATER})){_WANTED}",
    rf"(?<![\w+/.-]){_WORDS}(?: {NUMBER})? (?:is )?too old",
    rf"(?:unsupported|insufficient) {_WORDS} version",
)
_MISSING = (
    r"--with-(?P<words>\w+)=yes",
    r"(?:(?:could|can|did) ?(?:not|nt|t)|unable to|failed to) (?:find|locate|detect|link)"
    r"(?: or \w+)?(?: against| to| with)? " + _ALL_WORDS,
    rf"(?<![\w+/.-]){_WORDS} (?:(?:could|can) ?not be |not )"
    r"(?:found|installed|available|detected|located|supported by the compiler)",
    rf"\b(?:no|neither) {_WORDS} (?:found|available|detected)",
    r"\b(?P<words>\w+_(?:ROOT|HOME|DIR)) (?:is not|must be|not) (?:set|defined)",
    rf"(?<![\w+/.-]){_WORDS} (?:is |are )?(?:required|needed|missing)\b",
    rf"\b(?:missing|install|requires?|needs?|no usable|location of) {_ALL_WORDS}",
)
_BUILT_WITHOUT = (
    r"\b(lib\w{1,40}|\w{1,40}[A-Z\d]\w{0,40})(?: library| installation)?(?: was found,? but)?"
    r" (?:(?:was|is) (?:not (?:built|compiled) with|(?:built|compiled) without)|has no|lacks"
    rf"|does not have) ({_WORD}) support"
)
# Words that stand beside a name, and words at which a name ends.
_FILLER = frozenset(
    "a an the any some all one of this that these your you it its is are was were be been could"
    " error fatal sorry please required requested necessary needed suitable usable working valid"
    " compatible recent functional system installed installation version versions library libraries"
    " lib libs header headers file files development devel dev package packages program executable"
    " binary tool tools support include includes directory dir path gnu dependency dependencies"
    " module component sdk toolkit command utility static shared minimum at least no not"
    " optional specified headers/libs".split()
)
_ENDS = frozenset("to for in on with from by and or but which when if so because using".split())
# What is missing is then a setting or a part of the machine, and no package.
_SETTING = (
    r"(?i)\b(?:option|argument|variable|parameter|flag|value|build type|in-source|out-of-source"
    r"|architecture|platform|processor|operating system|GPU|device|toolset|\d\d-bit)s?\b"
)
_FAILED_CHECK = (
    r"(?i)^-- (?:Could NOT find (?P<a>\w+)|(?:Looking for )?(?P<b>[\w./+-]+)(?: -)? not found)"
    r"|^checking (?:for )?(?:\w+ in -l)?(?P<c>[\w./+-]+)(?: usability| presence)?\.\.\. "
    r"(?:no|not found)$"
)


def read_sentence(
    message: str, before: Sequence[LogLine]
) -> tuple[BuildProblem | None, tuple[LogLine, ...]]:
    """The problem, and the earlier lines that confirm it. `before` has the nearest first."""
    if compiled(r"(?i)\bsub-?modules?\b|\bclone --recurs|\bgit[ -]lfs\b").search(message):
        path = compiled(r"(?<![\w:/.-])/?[\w.-]+(?:/[\w.-]+)*/[\w.-]*\w").search(message)
        feature = "lfs" if compiled(r"(?i)\blfs\b").search(message) else ""
        return BuildProblem("submodule", path=path[0] if path else "", feature=feature), ()
    text = compiled(r"[\"'()*\[\]]").sub("", message[:400])
    text = " ".join(text.split())
    standard = compiled(r"(?i)\bC\+\+ ?\d\d\b").search(text)
    name, wanted = _named(_VERSION, text.replace("Visual Studio", "MSVC"))
    if standard and not wanted and compiled(r"(?i)support|requir|need").search(text):
        return BuildProblem("version", "compiler", feature=standard[0]), ()
    if name:
        least = compiled(rf"(?i)(?:at least|minimum(?: of| is)?) {_WANTED}").search(text)
        wanted = wanted or (least["wanted"] if least else "")
        found, lines = _version_found(name, wanted, text, before)
        absent = compiled(r"(?i)not (?:be )?found|(?:not|nt|to) find|headers").search(text)
        if found or not (absent or _failed_check(name, before)):
            certain = bool(found) or "too old" in text
            return BuildProblem("version", name, wanted=wanted, found=found, certain=certain), lines
    if lacking := compiled(_BUILT_WITHOUT).search(text):
        return BuildProblem("package", lacking[1], (f"{lacking[2]} support",), certain=False), ()
    name = name or _named(_MISSING, text)[0]
    check = _failed_check(name, before) if name else None
    if check and not name.endswith((".h", ".hpp")):
        name = name.partition("/")[0]  # of "Cairo/X11", the part that the check was for
    if not check and before and (name or compiled(r"(?i)not found|missing").search(text)):
        # configure stops right after the check that failed.
        last = compiled(_FAILED_CHECK).match(before[0].text)
        if last and last["c"] and (not name or last["c"].endswith(".h")):
            name, check = last["c"], before[0]
    is_variable = compiled(r"[A-Z\d]+(?:_[A-Z\d]+)+").fullmatch(name) and package_of(name) == name
    if not name or (not check and (is_variable or compiled(_SETTING).search(text))):
        return None, ()
    problem = BuildProblem(
        "header" if name.endswith((".h", ".hpp")) else "package",
        package_of(name),
        wanted=wanted,
        certain=bool(check),
    )
    return problem, (check,) if check else ()


def _named(patterns: Sequence[str], text: str) -> tuple[str, str]:
    """The name and the version in the first pattern that has a name."""
    for pattern in patterns:
        for match in compiled(f"(?i){pattern}").finditer(text):
            words = match["words"].split()
            # The name is next to the verb: "To build the viewer, Qt is required".
            leads = match.start("words") == match.start()
            for word in reversed(words) if leads else words:
                if word.lower() in _ENDS and not leads and word.lower() != "for":
                    break
                if word.lower() == "compiler" and leads and len(words) > 1:
                    continue
                if word.lower() not in _FILLER | _ENDS:
                    return word, match.groupdict().get("wanted") or ""
    return "", ""


def _key(name: str) -> str:
    return re.sub(r"^lib|\.h(?:pp)?$|/.*", "", package_of(name).lower())


def _failed_check(name: str, before: Sequence[LogLine]) -> LogLine | None:
    for line in before:
        check = compiled(_FAILED_CHECK).match(line.text)
        if check and _key(check["a"] or check["b"] or check["c"]) == _key(name):
            return line
    return None


def _version_found(
    name: str, wanted: str, text: str, before: Sequence[LogLine]
) -> tuple[str, tuple[LogLine, ...]]:
    said = rf"(?i)\b(?:found|have|using|detected|got|current\w*|yours?)\b[^\d.]{{0,30}}({NUMBER})"
    match = compiled(said).search(text) or compiled(rf"({NUMBER}) is too old").search(text)
    if match and match[1] != wanted:
        return match[1], ()
    printed = (
        rf"(?:identification is (?P<a>\w+) |compiler for the \w+ machine: .*?\((?P<b>\w+) "
        rf"|Found (?P<c>\w+): .*?version \"|checking (?:for )?(?P<d>\w+) version\.\.\. )"
        rf"(?P<found>{NUMBER})"
    )
    key = {"g++": "gcc"}.get(_key(name), _key(name))
    for line in before:
        if match := compiled(printed).search(line.text):
            other = _key(match["a"] or match["b"] or match["c"] or match["d"])
            if {"gnu": "gcc"}.get(other, other) == key:
                return match["found"], (line,)
    return "", ()
