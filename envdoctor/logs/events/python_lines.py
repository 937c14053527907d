"""Brings the many ways to print a traceback into one form: headers, frames, links and text."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Literal, NamedTuple

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_python import Frame
from envdoctor.facts.python_file import python_file

compiled: Callable[[str], re.Pattern[str]] = cache(re.compile)

Kind = Literal[
    "header",  # "Traceback (most recent call last)"
    "frame",  # its source, if shown, is the next line
    "listed frame",  # a listing of source follows or came before
    "dumped frame",  # of faulthandler
    "marked",  # the line of a listing that has the arrow
    "listing",
    "cause",
    "context",
    "member",  # the rule above one exception of a group
    "end",  # no message goes on past it
    "text",
]

LONGEST = 4000  # characters of a line that are read
_HEADER = r"(?:Exception Group )?Traceback \(most recent call last\):?"
_LINKS: dict[str, Kind] = {
    "The above exception was the direct cause": "cause",
    "During handling of the above exception": "context",
}
_FRAME = (
    r'(?:> )?File "([^"]{0,1000})", line (\d{1,9}|unknown|None|\?+|-1)(?:(,?) in(?: (\S.*))?)?$'
)
_IN = r"(?:,? in ([^\s(<]{1,200}|<[^>]{1,40}>).*)?$"
_SCRIPT = r"(?:[~/.\\]|\w:[\\/]|\w+[\\/]).{0,1000}?\.(?:pyx?|pyc|pxi|so|pyd)|<[^<>]{1,100}>"
_IPYTHON_FRAMES = (
    rf"File (\S.{{0,1000}}?):(\d{{1,9}}){_IN}",
    rf"((?:Cell|Input) In ?\[[\d ]{{0,9}}\])(?:, line (\d{{1,9}}))?{_IN}",
    rf"(\S.{{0,1000}}\.ipynb) \w+ \d+(?: line \d+)?(){_IN}",  # VS Code
    rf"({_SCRIPT})() in ([\w.]{{1,200}}(?=\()|<[^>]{{1,40}}>).*",  # before IPython 8, and Colab
)
_PYTEST_PLACE = (
    r"((?:\w:)?[^\s:][^:]{0,1000}\.pyx?|<[^<>]{1,100}>):(\d{1,9}):(?: in (\S+)| (\w+))?$"
)
_LISTING = r"(-*> ?|❱ )?\s*(\d{1,7})(?:\s+|$)(.*)"


class Token(NamedTuple):
    kind: Kind
    line: LogLine
    text: str  # without indentation or border; for a header, what stands before it
    indent: int = 0
    frame: Frame | None = None


def tokens(lines: Sequence[LogLine]) -> Iterator[Token]:
    return _Scanner([line for line in lines if line.text.strip()]).scan()


def _frame(line: LogLine, path: str, lineno: str | None, function: str, source: str = "") -> Frame:
    file = python_file(path)
    if function.startswith("<cell line") or (not function and path.startswith("Cell In")):
        function = "<module>"
    return Frame(line, file, int(lineno) if lineno and lineno.isdecimal() else 0, function, source)


def _function(frame: re.Match[str]) -> str:
    """A web page takes <module> for a tag, and hides it."""
    return frame[4] or ("" if frame[3] is None else "<module>")


def _shape(prefix: str) -> str:
    return compiled(r"\d").sub("0", prefix)


class _Scanner:
    def __init__(self, lines: Sequence[LogLine]) -> None:
        self.lines, self.at = lines, 0
        self.prefix = ""  # the shape of what a logger put before the last header
        self.in_listing = False
        self.box_width = 0  # of the box that rich has just closed
        self.pytest_from = 0  # where the source of pytest's next long entry may start

    def scan(self) -> Iterator[Token]:
        while self.at < len(self.lines):
            line, whole = self.lines[self.at], self._text(self.at)
            self.at += 1
            yield from self._read(line, whole)

    def _text(self, at: int) -> str:
        if at >= len(self.lines):
            return ""
        text = self.lines[at].text[:LONGEST]
        if self.prefix and _shape(text[: len(self.prefix)]) == self.prefix:
            text = text[len(self.prefix) :]
        if text.startswith(("`", "**")) and text[-1] == text[0]:  # Markdown's code or bold
            return text.strip(text[0])
        return text.lstrip("`").removesuffix("```")

    def _read(self, line: LogLine, whole: str) -> Iterator[Token]:
        text = whole.strip()
        if "Traceback (most" in text and (header := compiled(_HEADER).search(whole)):
            yield from self._header(line, whole, header)
        elif not text:
            return
        elif text[0] in "│┃" or (text[0] == "|" == text[-1] and self.in_listing):
            yield from self._box(line, text)
        elif text[0] in "╰└╭┌" or (text[:2] == "+-" and text[-1] == "+" and self.in_listing):
            self.box_width = len(text)
            yield Token("listing", line, text)
        elif text[0] == "+" and compiled(r"\+[-+]{10,40}(?: (\d+|\.\.\.) -+)?$").match(text):
            yield Token("member" if " " in text else "end", line, text)
        elif text[:2] == "| " or text == "|":  # the border of an exception group
            yield from self._plain(line, whole.replace("|", " ", 1))
        elif text[:4] == "E   " or text == "E":
            yield from self._pytest_error(line)
        else:
            yield from self._plain(line, whole)

    def _header(self, line: LogLine, whole: str, header: re.Match[str]) -> Iterator[Token]:
        before, rest = whole[: header.start()], whole[header.end() :].strip()
        if "\\n" in rest:  # a traceback inside a string
            yield Token("text", line, whole.strip())
            return
        self.in_listing, self.box_width = not header[0].endswith(":"), 0
        shape = _shape(before.rstrip())
        following = self.lines[self.at].text if self.at < len(self.lines) else ""
        if shape.strip(" |+") and _shape(following[: len(shape)]) == shape:
            self.prefix = shape
        yield Token("header", line, before.strip(" |+-─╭┌"), len(before))
        if rest.startswith("File "):
            yield from self._plain(line, " " * (len(before) + 2) + rest)

    def _plain(self, line: LogLine, whole: str) -> Iterator[Token]:
        text = whole.strip()
        indent = len(whole) - len(whole.lstrip())
        if not text:
            return
        if text.startswith(("File", "> File")) and (found := self._cpython_frame(text)):
            self.in_listing = False
            frame = _frame(line, found[1] or "<>", found[2], _function(found))
            yield Token("dumped frame" if found[3] == "" else "frame", line, text, indent, frame)
        elif text.startswith(tuple(_LINKS)):
            yield Token(next(_LINKS[k] for k in _LINKS if text.startswith(k)), line, text)
        elif self.in_listing and (listed := compiled(_LISTING).match(_without_links(text))):
            yield _listed(line, listed)
        elif token := self._ipython_frame(line, text) or self._pytest_frame(line, text, indent):
            yield token
        else:
            if self.in_listing and compiled(r"[A-Za-z][\w.]{0,200}: ").match(whole):
                self.in_listing, text = False, self._unwrapped(text)
            self.box_width = 0
            yield Token("text", line, text, indent)

    def _cpython_frame(self, text: str) -> re.Match[str] | None:
        """uv wraps a build's output at its spaces."""
        for extra in range(4):
            following = self._text(self.at + extra).strip()
            cut = text.endswith(" in") and compiled(r"<\w+>$|\w+$").match(following)
            if not cut and (found := compiled(_FRAME).match(text)):
                self.at += extra
                return found
            if text != "File" and not text.startswith('File "'):
                break
            text += following if text.endswith(("-", "/")) else f" {following}"
        return None

    def _ipython_frame(self, line: LogLine, text: str) -> Token | None:
        if not (
            " in " in text or text.startswith(("File ", "Cell ", "Input ")) or ".ipynb" in text
        ):
            return None
        text = _without_links(text)
        for pattern in _IPYTHON_FRAMES:
            if found := compiled(pattern).match(text):
                self.in_listing = True
                frame = _frame(line, found[1], found[2], found[3] or "<module>")
                below = self._text(self.at)
                if text.startswith(("File", "Cell", "Input")) and line.text.startswith("  "):
                    if not compiled(_LISTING).match(_without_links(below.strip())):
                        # The plain form, as for a SyntaxError, has one line of source.
                        indent = len(line.text) - len(line.text.lstrip())
                        return Token("frame", line, text, indent, frame)
                return Token("listed frame", line, text, 0, frame)
        return None

    def _pytest_frame(self, line: LogLine, text: str, indent: int) -> Token | None:
        if text.startswith(("___", "_ _ _")) and text.endswith("_"):
            self.pytest_from = self.at
            return Token("listing" if text.startswith("_ _") else "end", line, text)
        place = compiled(_PYTEST_PLACE).match(text) if ".py" in text or ">:" in text else None
        if place and place[3]:
            return Token("frame", line, text, indent, _frame(line, place[1], place[2], place[3]))
        if place and not place[4] and self._text(self.at).lstrip().startswith("_ _ _"):
            return self._long_entry(line, place, self.at - 1)
        return None

    def _long_entry(self, line: LogLine, place: re.Match[str], end: int) -> Token:
        """pytest's long form lists a function up to the failing line, and then says where it is."""
        listing = [self._text(at) for at in range(max(self.pytest_from, end - 200), end)]
        self.pytest_from = end
        names = (compiled(r"\s{0,4}(?:async )?def (\w+)").match(each) for each in listing)
        function = next((each[1] for each in names if each), "<module>")
        # Its mark, ">", may have been taken for Markdown's and removed with one space.
        marked = [each for each in listing if compiled(r">\s|(?:    )*  [^\s^~]").match(each)]
        source = marked[-1].lstrip("> ") if marked else ""
        frame = _frame(line, place[1], place[2], function, source)
        return Token("listed frame", line, "", 0, frame)

    def _pytest_error(self, line: LogLine) -> Iterator[Token]:
        start = end = self.at - 1
        while (text := self._text(end).lstrip())[:2] in ("E ", "E"):
            end += 1
        place = compiled(_PYTEST_PLACE).match(text)
        long = bool(place and place[4])
        if place and long:
            yield self._long_entry(self.lines[end], place, start)
        self.in_listing = False
        for at in range(start, end):
            self.at = at + 1
            whole = self._text(at).lstrip()[1:]
            if at == start and whole.lstrip().startswith("assert "):
                whole = f"AssertionError: {whole.lstrip()}"
            if not compiled(_HEADER).search(whole):
                yield from self._plain(self.lines[at], whole.removeprefix("   "))
        self.at = self.pytest_from = end + long
        yield Token("end", line, "E")

    def _box(self, line: LogLine, text: str) -> Iterator[Token]:
        """A row of rich's box. A frame's heading may be folded over several."""
        row = text[1:].removesuffix(text[0]).rstrip()
        if listed := compiled(r"(❱|>|\\u2771)? *(\d{1,7})(?: [│| ]*|$)(.*)").match(row.lstrip()):
            yield _listed(line, listed)
            return
        if self.box_width and (place := compiled(r"\s+(\S+\.py):(\d{1,9})$").match(row)):
            # A SyntaxError's place has a box of its own.
            yield Token("listed frame", line, row, 0, _frame(line, place[1], place[2], ""))
            return
        heading = ""
        for extra in range(8):
            if not row.strip() or row.lstrip()[0] in "│╭╰❱":
                break
            heading += row.strip()[:500]
            if found := compiled(r"(\S.*?):(\d{1,9}) ?in (\S+)$|in (\S+):(\d+)$").match(heading):
                self.at += extra
                self.in_listing = True
                frame = _frame(line, found[1] or "<>", found[2] or found[5], found[3] or found[4])
                yield Token("listed frame", line, heading, 0, frame)
                return
            folded = len(row) >= len(text) - 3 and not heading.endswith(" in")
            heading += "" if folded else " "
            text = self._text(self.at + extra).strip()
            row = text[1:].removesuffix(text[0]).rstrip() if text[:1] in ("│", "┃", "|") else ""
        yield Token("listing", line, heading)

    def _unwrapped(self, text: str) -> str:
        """rich wraps the message to the width of its box."""
        width, last = self.box_width, text
        for _ in range(20):
            following = self._text(self.at).strip()
            word = following.partition(" ")[0]
            if not word or len(last) > width or len(last) + len(word) < width or width < 60:
                break
            if following.startswith((*_LINKS, "╭", "┌", "+-", "Traceback")):
                break
            text += following if len(last) == width and " " not in last[-40:] else f" {following}"
            last = following
            self.at += 1
        return text


def _listed(line: LogLine, row: re.Match[str]) -> Token:
    if not row[1]:
        return Token("listing", line, row[3])
    return Token("marked", line, row[3], 0, _frame(line, "<>", row[2], "", row[3].strip()))


def _without_links(text: str) -> str:
    """A traceback copied from a browser or VS Code has links around its paths and numbers."""
    if "](" in text:
        text = compiled(r"\[([^\[\]]{1,1000})\]\([a-z-]{1,40}:[^\s)]{0,2000}\)").sub(r"\1", text)
    return compiled(r"</?a\b[^<>]{0,2000}>").sub("", text) if "<a " in text else text
