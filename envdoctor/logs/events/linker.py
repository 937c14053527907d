"""Reads the errors of GNU ld, gold, lld, Apple's ld, Microsoft's link and nvlink."""

from collections.abc import Iterator, Sequence

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_compiler import LinkerError, LinkerErrors, LinkerKind
from envdoctor.logs.events.compiler_context import OUTCOMES, Context, compiled, in_context, is_probe
from envdoctor.logs.events.reader import Reader
from envdoctor.model.demangle import qualified_name

_LINKER = (
    r"(?:^|[\s/\\-])(?:ld(?:64)?(?:\.(?:bfd|gold|lld))?|lld(?:-link)?|mold|lto1)(?:\.exe)? ?: ?"
    r"|\bnvlink (?=error|fatal)|(?=\berror LNK\d{4})"
)
_FILE = r"(?P<name>(?:\w:)?[^\s:,'(]{1,500})(?:\([^()]{1,200}\))?"
_LIBRARY = r"(?P<name>-l:?[\w.+-]{1,100}?)"
_UNDEFINED = (
    r"(?:undefined reference to(?: symbol)?|[Nn]icht definierter Verweis auf|référence indéfinie"
    r" vers|referencia a|неопределённая ссылка на) ' ?(?P<symbol>[^']{1,1800}?) ?(?:'|$)"
    r"|对'(?P<chinese>[^']{1,1800})'未定义的引用"
)
# These follow the linker's name. The first that matches gives the kind.
_KINDS: tuple[tuple[LinkerKind, str], ...] = (
    ("needed", r"(?P<name>lib[^\s,]{1,200}), needed by (?P<file>[^\s,]{1,500}), not found"),
    ("architecture", rf"(?:skipping incompatible|architecture of input file|ignoring file)"
     rf" '?{_FILE}"
     r"(?=.{0,200}(?:when searching|incompatible|architecture|built for))"),
    ("library", rf"(?:cannot find|unable to find library|library not found for|找不到"
     rf"|ne peut trouver|невозможно найти) ?{_LIBRARY}(?::|\s|$)"),
    ("library", rf"^{_LIBRARY} (?:kann nicht gefunden|が見つかりません)"),
    ("library", r"framework (?:not found |'(?=\w+' not found))(?P<name>\w{1,100})"),
    ("library", r"library '(?P<name>[\w.+-]{1,100})' not found"),
    ("library", r"(?:LNK1181|LNK1104|could not open)[^']{0,60}' ?(?P<name>[^']{1,500}\.lib)"),
    ("library", r"LNK1158[^']{0,60}'(?P<name>\w{1,20}\.exe)"),
    ("library", rf"(?:cannot (?:find|open)|file not found:|找不到) ?{_FILE}(?:: +\S|$)"),
    ("undefined", r"(?:undefined symbol:|undefined reference:|Undefined reference to) '?"
     r"(?P<symbol>[^']{1,1800})"),
    ("undefined", r"LNK20(?:01|19) ?:[^']{0,60}'(?P<symbol>[^']{1,1800})'"),
    ("undefined", r"LNK20(?:01|19) ?:.{0,60}?(?:[Ss]ymbol|符号) (?P<symbol>[\w?@$]{1,1000})"),
    ("unlinked", rf"^{_FILE}: error adding symbols: DSO missing"),
    ("not-pic", rf"^(?:error: )?(?:{_FILE}: )?.{{0,1500}}-fPI[CE]"),
    ("architecture", rf"^(?:error: )?{_FILE}(?::| is) (?:.{{0,60}}(?:file in wrong format"
     r"|incompatible (?:target|with))|[Rr]elocations in generic ELF)"),
    ("architecture", r"LNK1112"),
    ("too-new", rf"^{_FILE}: (?:un(?:recognized|supported|known) reloc|unknown type \[0x13\]"
     r"|unable to initialize decompress status)"),
    ("too-new", r"(?:unsupported tapi file type.{0,60}file|bytecode stream in file) '(?P<name>"
     r"[^']{1,500})"),
    ("format", rf"^(?:error: )?{_FILE}: (?:file (?:format )?not recognized|unknown file type)"),
    ("mismatch", r"LNK2038[^']{0,60}'(?P<name>\w{1,100})"),
    ("option", r"(?:unrecognized option|unknown (?:options?|argument)):? '?"
     r"(?P<name>-[^\s']{1,200})"),
    ("duplicate", r"(?:multiple definition of|duplicate symbol:?) '?(?P<name>[^']{1,400})"),
    ("other", r"^(?:fatal )?error(?! LNK1120)|^fatal|^cannot |final link failed"),
)  # fmt: skip
# A quick test, as healthy builds are full of a linker's warnings.
_MAY_FAIL = r"(?:ld|bfd|exe|lto1) ?[:：](?! warning)|error|fatal|[rR]eferenc|Verweis|未定义"
# A linker goes on after these, so they count only if an error follows.
_WARNINGS = r"needed by|skipping incompatible|ignoring file"
# DeepSpeed tries these libraries each time that it is imported, and hides its command.
_DEEPSPEED_TEST = r"-l(?:aio|cufile)\b|/libcufile\.so"


def read(lines: Sequence[LogLine]) -> Iterator[LinkerError]:
    if not any(compiled(_MAY_FAIL).search(line.text) for line in lines):
        return
    log = in_context(lines)
    found = list(_printed(log))
    failed = {log[at].run for at, _, _ in found if not compiled(_WARNINGS).search(log[at].text)}
    last_run, libraries = -1, tuple[str, ...]()
    for at, kind, parts in found:
        here = log[at]
        if here.run not in failed:
            continue
        if first := here.run != last_run:
            named = r"(?<=\s)-l[\w.+-]{1,100}|(?<![\w.+-])[\w.+-]{1,100}\.(?:so|a|lib|dylib)\b"
            libraries = tuple(compiled(named).findall(here.command))
        nearby = (each.text for each in log[max(0, at - 2) : at + 4])
        symbol = parts.get("symbol") or parts.get("chinese", "")
        tested = not libraries and bool(compiled(_DEEPSPEED_TEST).search(here.text))
        yield LinkerError(
            here.line,
            kind,
            _name(symbol) if symbol else parts.get("name", ""),
            symbol,
            parts.get("file", ""),
            libraries,
            here.package,
            first,
            passed=here.passed or tested or is_probe(log, at, here.command[-2000:], *nearby),
        )
        last_run = here.run


def _printed(log: Sequence[Context]) -> Iterator[tuple[int, LinkerKind, dict[str, str]]]:
    for at, each in enumerate(log):
        text = each.text
        linker = compiled(_LINKER).search(text)
        if found := compiled(r"'_?([^']{1,1800})', referenced from:").match(text):
            mangled = found[1].startswith("Z") and text.startswith("'_Z")
            yield at, "undefined", {"symbol": "_" * mangled + found[1]}
        elif found := compiled(_UNDEFINED).search(text):
            file = compiled(r"([^\s:]{1,500}\.so[.\d]{0,20}): $").search(text[: found.start()])
            yield at, "undefined", {**found.groupdict(""), "file": file[1] if file else ""}
        elif linker or compiled(r"\S{1,500}: (?:error adding symbols|file not recog)").match(text):
            message = text[linker.end() :] if linker else text
            for kind, pattern in _KINDS:
                if found := compiled(pattern).search(message):
                    if "warning" not in message[:20] or compiled(_WARNINGS).search(message):
                        yield at, kind, found.groupdict("")
                    break


def _name(symbol: str) -> str:
    """Without the return type, parameters, version and import prefix."""
    name = qualified_name(compiled(r"^__imp_(?:_(?=[A-Za-z]))?").sub("", symbol))
    name = compiled(r"^.{0,400}?__(?:cdecl|thiscall|stdcall) |^\w{1,20} for ").sub("", name)
    words = compiled(r"[(<\[@]").split(name, 1)[0].split()
    return words[0 if "operator" in name else -1] if words else symbol


def describe(error: LinkerError) -> str:
    if error.passed or compiled(_WARNINGS).search(error.line.text):
        return ""
    whose = f"the package {error.package}" if error.package else "the project"
    if error.kind == "undefined":
        return (
            f"no file on the link command of {whose} defines {error.name}; add the source file "
            "or the library that does"
        )
    return f"the link step of {whose} failed; build again with VERBOSE=1 or -v to see its command"


_PHRASES = (
    *(
        f"ld: {word}"
        for word in ("cannot", "error", "fatal", "file", "fr", "library", "un", "warning")
    ),
    *("/ld:", "/ld :", "/ld：", "-ld:", "ld.exe:", "ld.bfd:", "ld.gold:", "lld-link:", "error lnk"),
    *("lto1:", "unknown type [0x13]"),
    *("nvlink error", "nvlink fatal", "undefined reference", "referenced from:", "未定义的引用"),
    *("definierter verweis", "error adding symbols", "file not recognized"),
)
READER = Reader(LinkerErrors, _PHRASES, read, describe, one_line=_PHRASES, outcomes=OUTCOMES)
