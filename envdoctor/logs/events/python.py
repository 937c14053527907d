"""Reads Python's exceptions, with their frames and chains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_python import (
    Frame,
    Link,
    Printed,
    PythonException,
    Traceback,
    Tracebacks,
    root_of,
)
from envdoctor.logs.events import python_outcome
from envdoctor.logs.events.outcomes import FAILED, SUCCEEDED
from envdoctor.logs.events.python_lines import Token, compiled, tokens
from envdoctor.logs.events.reader import Reader

_MORE, _BEFORE, _AFTER = 40, 3, 60  # lines kept of a message, and around a traceback
_STRAY = 12  # lines of other output that may interrupt a traceback
_LISTING = 200  # lines of source that may follow one frame

_RAISED = (
    r"((?:[A-Za-z_]\w{0,80}\.|<locals>\.){0,12}[A-Za-z_]\w{0,80})"
    r"(?:\([\w.]{1,80}\))?(?::(?: |$)(.*)|$)"
)
_USUAL_NAME = r"(?:[A-Za-z\d]Error|Exception|ExceptionGroup|Interrupt|SystemExit|NotFound)$"
_QUOTED = (
    r"(?<![\w.])((?:[a-z_]\w{0,80}\.){0,12}[A-Z]\w{1,80}(?:Error|Exception))"
    r"(?:: (.+)|\((['\"])(.+)\3,?\))"
)
# `python -m` and ComfyUI print a failed import's message without its type.
_UNTYPED = r"(?:\bpython[\d.]{0,5}(?:\.exe)?|/Python| module for custom nodes): (.+)"
_SIGN = (
    r'Error|Exception|Interrupt|most recent call|File "|Fatal Python|fatal exception|\nE '
    r"|: No module named|for custom nodes: "
)
_CRASH = r"(Fatal Python error|Windows fatal exception): (.*)"
_SUGGESTION = r"\.? Did you mean:? '\.?([^']{1,200})'[^?]{0,200}\?.*"
_WRAPPER = (
    r"(?:ChildFailedError|RayTaskError|ProcessRaisedException|ProcessExitedException"
    r"|CellExecutionError|PapermillExecutionError|ExceptionGroup): "
    r"|: Caught \w+ (?:in|on) |\bray::|because of the following error"
)
# What a lazy import's wrapper quotes, for when the paste lacks the exception itself.
_QUOTED_TYPES = {
    "No module named": "ModuleNotFoundError",
    "cannot import name": "ImportError",
    "has no attribute": "AttributeError",
    "undefined symbol": "ImportError",
    "cannot open shared object": "ImportError",
    "DLL load failed": "ImportError",
}
_OTHER_OUTPUT = (
    r"\[?(?:[IWEF] ?\d{3,4} |(?:INFO|WARN(?:ING)?|ERROR|DEBUG|CRITICAL)\b)|\[end of output\]"
    r"|(?:error|note|hint): |\S{1,500}:\d+: \w*Warning: |Exception (?:ignored|in thread)"
    r'|Process finished with|\d+%\||```|"""$|Python runtime state|Extension modules: '
)


@dataclass
class _Draft:
    """A traceback while it is being read."""

    start: LogLine
    end: LogLine
    intro: str = ""  # the line before its header; without a header that may be about anything
    first: Frame | None = None  # the outermost frame of the last exception, if that is sure
    printed: Printed | None = None  # if neither decides it
    chain: list[PythonException] = field(default_factory=list)
    wrappers: list[PythonException] = field(default_factory=list)  # the outermost first


class _Parser:
    def __init__(self) -> None:
        self.drafts: list[_Draft] = []
        self.previous = ""  # the last line of ordinary output
        self.indent = 0  # of the exception whose message is being read
        self.more: list[LogLine] | None = None  # None once that message is over
        self.since = _LISTING  # lines since that exception
        self.dump: list[Frame] | None = None  # of the thread that crashed
        self.frames_follow = False  # Streamlit shows them below the message
        self._clear()

    def _clear(self) -> None:
        if self.frames_follow:
            chain, self.frames_follow = self.drafts[-1].chain, False
            chain[-1] = replace(chain[-1], frames=tuple(self.frames))
        self.header: Token | None = None
        self.frames: list[Frame] = []
        self.last_frame: Token | None = None
        self.intro = ""
        self.link: Link = ""
        self.inside = False  # the next exception is the one that the last one wraps
        self.member = False  # it is a further member of the last group
        self.stray = self.listed = 0

    def read(self, token: Token) -> None:
        if token.kind == "text":
            self._text(token)
        elif token.kind == "header":
            self._header(token)
        elif token.kind in ("cause", "context"):
            self._end_message()
            self._clear()
            if self.since < _LISTING:
                self.link = "cause" if token.kind == "cause" else "context"
        elif token.kind == "member":
            self._end_message()
            self._clear()
            self.inside, self.member = " 1 " in token.text, " 1 " not in token.text
        elif token.kind == "end":
            self._end_message()
            self._clear()
        elif token.frame:
            self._frame(token, token.frame)

    def finish(self) -> list[_Draft]:
        self._end_message()
        self._clear()
        return self.drafts

    def _header(self, token: Token) -> None:
        if (found := compiled(_RAISED).match(token.text)) and ":" in token.text:
            if compiled(_USUAL_NAME).search(found[1]):  # its message is a traceback
                self._raised(token, found[1], found[2] or "")
                self.inside = True
        wrapped = self.inside or token.text.endswith("Original") or self._awaits_inner()
        self._end_message()
        link, member = self.link, self.member
        self._clear()
        self.header, self.link, self.inside, self.member = token, link, wrapped, member
        self.intro = f"{self.previous} {token.text}".strip()

    def _awaits_inner(self) -> bool:
        if not self.drafts or self.since >= _LISTING:
            return False
        last = self.drafts[-1].chain[-1]
        if last.name == "ChildFailedError":
            return self.previous.startswith("error_file")
        if last.name.endswith("ExecutionError"):  # the cell's source and output come first
            return last.wrapper
        lazy = "because of the following error" in last.message
        announced = self.more == [] and last.message.endswith(":")
        return self.more is not None and not lazy and (last.wrapper or announced)

    def _frame(self, token: Token, frame: Frame) -> None:
        if token.kind == "dumped frame":
            if self.dump is not None:
                self.dump.append(frame)
        elif token.kind == "marked":
            if self.frames:
                self.frames[-1] = replace(self.frames[-1], lineno=frame.lineno, source=frame.source)
        else:
            if not self.frames and not self.header:
                self.inside = self.inside or (not self.link and self._awaits_inner())
                self.intro = self.previous
                self._end_message()
            self.frames.append(frame)
            self.last_frame, self.stray, self.listed = token, 0, 0

    def _text(self, token: Token) -> None:
        text, last = token.text, self.last_frame
        self.since += 1
        if last and last.kind == "frame" and token.indent > last.indent:
            self._source(token)
        elif self._exception(token):
            self.previous = ""
        elif last and last.kind == "frame" and token.indent == last.indent and not self.listed:
            self._source(token)  # the paste has lost its indentation
        elif self.header or last or self.link:
            self.listed += 1
            self.stray += not last or last.kind == "frame" or token.indent == 0
            patient = self.link or (last and not last.text)  # pytest lists source and arguments
            if self.listed > _LISTING or (self.stray > _STRAY and not patient):
                self._clear()
            self.previous = text
        else:
            self._other(token)
            self.previous = text

    def _source(self, token: Token) -> None:
        if not self.listed and not compiled(r"[\^~]+$|\[Previous line|\[?\.\.\.").match(token.text):
            self.frames[-1] = replace(self.frames[-1], source=token.text)
        self.listed += 1

    def _other(self, token: Token) -> None:
        text = token.text
        if text.endswith("(most recent call first):"):
            self._end_message()
            crashed = self.drafts and self.drafts[-1].printed == "crash"
            if crashed and text.startswith(("Current", "Stack")):
                self.dump = []
        elif self.more is None:
            return
        elif text == "Traceback:" and not self.drafts[-1].chain[-1].frames:
            self._end_message()
            self.frames_follow = True
        elif (
            len(self.more) >= _MORE
            or token.indent < self.indent
            or compiled(_OTHER_OUTPUT).match(text)
            or compiled(python_outcome.PROMPT).match(text)
        ):
            self._end_message()
        else:
            self.more.append(LogLine(token.line.number, text))

    def _exception(self, token: Token) -> bool:
        text = token.text
        if found := compiled(_RAISED).match(text):
            if found[1].endswith("RemoteTraceback"):  # the real one follows, and then its copy
                self._end_message()
                self._clear()
                return True
            if self._is_type(token, found[1], found[2]):
                self._raised(token, found[1], found[2] or "")
                return True
        if " error: " in text or " exception: " in text:
            if found := compiled(_CRASH).search(text):
                self._clear()
                self._raised(token, found[1], found[2], "crash")
                self.more = None
                return True
        if not self.frames and self._untyped(token):
            return True
        if self.frames or not ("Error" in text or "Exception" in text):
            return False
        if self.more is not None and not compiled(_OTHER_OUTPUT).match(text):
            return False
        found = compiled(_QUOTED).search(text)
        intro = text[: found.start()] if found else ""
        if not found or compiled(r"\b(?:except|raise|class)\b").search(intro):
            return False
        if self.drafts and compiled(r"(?:FAILED|ERROR) \S+\.py\b").match(intro):
            return False  # pytest's summary repeats it, cut short
        if found[1].startswith(("java.", "org.", "com.")):
            return False
        self._clear()
        mild = python_outcome.is_mild(text)
        self._raised(token, found[1], found[2] or found[4], "warning" if mild else "logged")
        self.more = None
        return True

    def _untyped(self, token: Token) -> bool:
        text = token.text
        if not (": No module named" in text or "for custom nodes: " in text):
            return False
        found = compiled(_UNTYPED).search(text)
        if not found or "Error: " in found[1] or not (type := _type_of(found[1])):
            return False
        if self.drafts and self.since < _AFTER:
            said = self.drafts[-1].chain
            if any(each.message[:40] in text for each in said):
                return False
        self._clear()
        self._raised(token, type, found[1], "uncaught")
        self.more = None
        return True

    def _is_type(self, token: Token, type: str, message: str | None) -> bool:
        name = type.rpartition(".")[2]
        if type.startswith(("java.", "org.", "com.")):
            return False
        if compiled(_USUAL_NAME).search(name):
            return bool(self.frames) or message is not None or name.endswith("Interrupt")
        if "." in type and message and message.startswith("[ONNXRuntimeError]"):
            return True
        if self.header and self.header.text == name:  # IPython names it in the header
            return True
        if not self.last_frame or self.stray or name.isupper():
            return False
        if "." in type and message is not None:
            return True
        outdented = self.last_frame.kind != "frame" or token.indent < self.last_frame.indent
        return outdented and bool(compiled(r"_?[A-Z]\w*[a-z][A-Z]|Error$|Failed$").match(name))

    def _raised(self, token: Token, type: str, message: str, how: Printed | None = None) -> None:
        self.frames_follow = False
        if not self.frames and not self.header:
            if self._repeats(type, message):
                return
            self.inside = self.inside or (not how and not self.link and self._awaits_inner())
        self._end_message()
        hint = compiled(_SUGGESTION).search(message) if "Did you mean" in message else None
        raised = PythonException(
            token.line,
            type,
            (message[: hint.start()] if hint else message).strip(),
            tuple(self.frames),
            suggestion=hint[1] if hint else "",
            link=self.link,
            wrapper=bool(compiled(_WRAPPER).search(f"{type}: {message}")),
        )
        draft = self._draft_for(token, how)
        draft.chain.append(raised)
        draft.end = token.line
        self._clear()
        self.more, self.indent, self.since = [], token.indent, 0

    def _repeats(self, type: str, message: str) -> bool:
        """nbclient states an exception twice, and so do ranks that print at the same time."""
        if not self.drafts or self.link or self.since > 2:
            return False
        last = self.drafts[-1].chain[-1]
        return (last.type, last.message) == (type, message) and not self.member

    def _draft_for(self, token: Token, how: Printed | None) -> _Draft:
        last = self.drafts[-1] if self.drafts else None
        # IPython and rich hide the outer frames.
        whole = self.header and self.header.line.text.endswith(":") and self.frames
        first = self.frames[0] if whole and self.frames[0].file.package != "IPython" else None
        if last and self.inside:
            last.wrappers.append(replace(last.chain.pop(), wrapper=True, link="cause"))
            return last
        if last and self.link:
            last.first = last.first if last.wrappers else first
            return last
        start = (self.header or (self.frames[0] if self.frames else token)).line
        if last and self.member:
            draft = replace(last, start=start, chain=[], wrappers=last.wrappers[:1])
        else:
            draft = _Draft(start, token.line, self.intro[:1000] if self.header else "", first, how)
        self.drafts.append(draft)
        return draft

    def _end_message(self) -> None:
        if self.dump:
            chain = self.drafts[-1].chain
            chain[-1] = replace(chain[-1], frames=tuple(reversed(self.dump)))
        if self.more:
            chain = self.drafts[-1].chain
            more = [each for each in self.more if each.text.strip("=-*")]
            message = chain[-1].message or (more.pop(0).text if more else "")
            chain[-1] = replace(chain[-1], message=message, more=tuple(more))
        self.more = self.dump = None


def _type_of(message: str) -> str:
    return next((name for said, name in _QUOTED_TYPES.items() if said in message), "")


def _chain(draft: _Draft) -> tuple[PythonException, ...]:
    first = draft.chain[0]
    quoted = []
    if "because of the following error" in first.message and first.more:
        line = first.more[0]
        quoted = [PythonException(line, _type_of(line.text), line.text, more=first.more[1:])]
    first = replace(first, link="cause" if quoted else "")
    return (*quoted, first, *draft.chain[1:], *reversed(draft.wrappers))


def read(lines: Sequence[LogLine]) -> Iterator[Traceback]:
    if not compiled(_SIGN).search("\n".join(line.text for line in lines)):
        return iter(())  # as in most builds, whose "error:" is one of our phrases
    lines = [line for line in lines if line.text.strip()]
    parser = _Parser()
    for token in tokens(lines):
        parser.read(token)
    drafts = parser.finish()
    index = {id(line): at for at, line in enumerate(lines)} if drafts else {}
    found: list[Traceback] = []
    following, steps = len(lines), python_outcome.Steps(lines)
    for draft in reversed(drafts):
        start, end = index[id(draft.start)], index[id(draft.end)] + 1
        after = lines[end : min(following, end + _AFTER)]
        printed = draft.printed or python_outcome.printed(draft.intro, draft.first)
        goes_on = python_outcome.goes_on(after, caught=printed != "uncaught")
        if goes_on is None:  # as after the next one, if that follows closely
            goes_on = bool(found) and following <= end + _AFTER and found[-1].goes_on
        if python_outcome.in_traced_script(after) and not goes_on:
            goes_on = steps.next_succeeds(end)
        chain = _chain(draft)
        before = tuple(lines[max(0, start - _BEFORE) : start])
        goes_on = goes_on and printed != "crash"
        found.append(Traceback(root_of(chain).line, chain, printed, goes_on, before, tuple(after)))
        following = start
    return reversed(found)


_ONE_LINE = (
    "Error:", "Error(", "[ONNXRuntimeError]", "Exception:", "KeyboardInterrupt",
    ": No module named", "for custom nodes: ",
)  # fmt: skip
READER = Reader(
    Tracebacks,
    ("most recent call", 'File "', *_ONE_LINE),
    read,
    python_outcome.describe,
    _ONE_LINE,
    outcomes=(SUCCEEDED, FAILED),
    needs_outcomes=lambda traceback: python_outcome.in_traced_script(traceback.after),
)
