"""Several logs, in any form, as one plain text that knows where each of its lines came from."""

import re
import tempfile
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from envdoctor.logs.forms import entities, json_lines, notebook, pdsh, runners, wrapped
from envdoctor.logs.forms.block import BREAK, SIZE, Block, Source, cut, may_show_failure
from envdoctor.logs.forms.passed_tests import without_passed_tests
from envdoctor.logs.forms.sections import without_passed_sections
from envdoctor.logs.forms.traces import without_traces
from envdoctor.logs.ranks.interleaved import untangled
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.finding import row

_IN_MEMORY = 1 << 20  # bytes of rewritten text; the rest goes to a temporary file
QUOTE = r"(?s)Line (\d+) +(.*)"  # a line of evidence that quotes the log


class Part(NamedTuple):
    source: Source
    start: int  # the number of its first line in the clean text
    origin: int  # and in its source
    failing: bool  # it may show a failure
    stored: tuple[int, int, int] | None  # if rewritten: the offsets of its text and its numbers


class CleanLog:
    """Iterating gives the text. Only the parts that had to be rewritten are stored."""

    def __init__(self, sources: Sequence[Source], vocabulary: Callable[[], Set[str]]) -> None:
        """`vocabulary` gives words that logs often have."""
        self._vocabulary = vocabulary
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY)
        self._sources: list[tuple[Source, list[Part]]] = []
        self._start = 1
        self._named = len(sources) > 1
        try:
            for source in sources:
                cells = notebook.cells(source, source.name if len(sources) > 1 else "")
                self._named |= cells is not None
                for each in [source] if cells is None else cells:
                    self._add(each)
        except BaseException:
            self.close()
            raise
        self.parts = [part for _, parts in self._sources for part in parts]

    def close(self) -> None:
        self._store.close()

    def __iter__(self) -> Iterator[str]:
        for index, (source, parts) in enumerate(self._sources):
            if index:
                yield f"\n{BREAK}\n"
            yield from (text for _, text in self._texts(source, parts))

    def failing_parts(self) -> Iterator[tuple[Part, str]]:
        for source, parts in self._sources:
            if any(part.failing for part in parts):
                yield from (each for each in self._texts(source, parts) if each[0].failing)

    def place(self, number: int) -> tuple[int, str]:
        """A line's number in its own log, and that log's name if there are several."""
        part = self.parts[max(bisect_right(self.parts, number, key=lambda e: e.start) - 1, 0)]
        index = number - part.start
        if part.stored:
            numbers = array("q", self._read(*part.stored[1:]))
            number = numbers[min(index, len(numbers) - 1)]
        else:
            number = part.origin + index
        return number, part.source.name if self._named else ""

    def with_places(self, diagnosis: Diagnosis, reasons_of: str) -> Diagnosis:
        """Make each quote, and the reason why `reasons_of` was skipped, point into the input."""

        def quote(line: str) -> str:
            if found := re.fullmatch(QUOTE, line):
                number, name = self.place(int(found[1]))
                return row(f"Line {number}", f"of {name}: {found[2]}" if name else found[2])
            return line

        def mention(found: re.Match[str]) -> str:
            number, name = self.place(int(found[1]))
            return f"line {number} of {name}" if name else f"line {number}"

        if not self._named and not any(part.stored for part in self.parts) or not self.parts:
            return diagnosis
        findings = (replace(e, evidence=tuple(map(quote, e.evidence))) for e in diagnosis.findings)
        skipped = (
            replace(each, reason=re.sub(r"\bline (\d{1,15})", mention, each.reason, count=1))
            if each.id == reasons_of
            else each
            for each in diagnosis.skipped
        )
        return replace(diagnosis, findings=tuple(findings), skipped=tuple(skipped))

    def _add(self, source: Source) -> None:
        parts: list[Part] = []
        hosts: set[str] = set()
        origin, width, in_passed = 1, 0, False
        start = self._start + 2 * bool(self._sources)
        for text in cut(source.chunks):
            lines = text.count("\n")
            block = entities.unescaped(Block(text, range(origin, origin + lines + 1)))
            failing = may_show_failure(block.text)
            last = len(text) < SIZE // 2
            closely = failing or not parts or last
            if closely or width:
                block, width = wrapped.unwrapped(block, width, self._vocabulary)
            block = runners.without_partial_lines(runners.without_actions(block))
            block = json_lines.messages(block)
            block, in_passed = without_passed_tests(block, in_passed, last)
            block = Block(without_traces(without_passed_sections(block.text), last), block.numbers)
            if closely or hosts:
                block = pdsh.with_host_prefixes(block, hosts)
            failing = failing or (block.text is not text and may_show_failure(block.text))
            block = untangled(block) if failing else block
            stored = None if block.text == text else self._write(block)
            parts.append(Part(source, start, origin, failing, stored))
            origin += lines
            start += len(block.numbers) - 1
        if parts:
            self._sources.append((source, parts))
            self._start = start

    def _texts(self, source: Source, parts: list[Part]) -> Iterator[tuple[Part, str]]:
        originals = [""] * len(parts) if all(e.stored for e in parts) else cut(source.chunks)
        for part, text in zip(parts, originals, strict=False):  # a running job's log grows
            if part.stored:
                text = self._read(*part.stored[:2]).decode(errors="replace")
            yield part, text

    def _write(self, block: Block) -> tuple[int, int, int]:
        try:
            start = self._store.seek(0, 2)
            middle = start + self._store.write(block.text.encode(errors="replace"))
            end = middle + self._store.write(array("q", block.numbers).tobytes())
            self._store.flush()
        except OSError as error:
            hint = "Set TMPDIR to a folder with room."
            raise InputError(f"The log cannot be copied: {error.strerror}. {hint}") from None
        return start, middle, end

    def _read(self, start: int, end: int) -> bytes:
        self._store.seek(start)
        return self._store.read(end - start)
