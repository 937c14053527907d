"""Finds a line that shows, or may show, a failure whose cause is not known."""

import re
from collections.abc import Container, Iterator

from envdoctor.facts.log import LogLine
from envdoctor.logs.events.python_outcome import goes_on
from envdoctor.logs.reports.report_lines import FAILURE, TROUBLE, other_lines
from envdoctor.logs.search import Log, shape_of
from envdoctor.logs.signatures import regex
from envdoctor.logs.text import Line
from envdoctor.logs.whole import WholeLog
from envdoctor.redact.output import safe_part

_WIDTH = 240
_END = 60  # lines
# Its id, or the reason for a skip, may quote any error.
_PASSED_TEST = r"^(?:PASSED|XFAIL|SKIPPED) \S|\.py::.* (?:PASSED|XFAIL|SKIPPED)\b"
_ZEROS = str.maketrans("123456789", "0" * 9)


def failure_in(whole: WholeLog, explained: Container[str]) -> str:
    """A sentence on the last line that clearly reports a failure; empty if there is none.

    `explained` holds the shapes of the lines that a finding accounts for.
    """
    reason = ""
    for log in whole.that_may_match(FAILURE):
        # One is enough, but the end of a log most often says why it stopped.
        if not reason or not log.passage.after:
            spans = (match.span() for match in log.own_matches(FAILURE))
            if unknown := [span for span in spans if _is_open(log.shape(span[0]), explained)]:
                quote = log.quote(unknown[-1])
                reason = (
                    f"the cause of the failure in line {quote.number} was not found: {quote.text}"
                )
                if ends_at_work(whole, quote.number):
                    reason = _may_be_a_failure(Line(quote.number, quote.text))
    return reason


def ends_at_work(whole: WholeLog, number: int) -> bool:
    """Whether the job works on or finishes after that line, with no exit or new trouble."""
    if not (log := whole.last):
        return False
    end = map(LogLine, log.numbers[-_END:], log.bare[-_END:])
    lines = [line for line in end if line.number >= number]
    troubles = (at for at, line in enumerate(lines) if _is_trouble(line, number))
    calm = lines[max(troubles, default=-1) + 1 :]
    return goes_on(lines, caught=False) is True and goes_on(calm, caught=False) is True


def _is_trouble(line: LogLine, number: int) -> bool:
    text = line.text.strip()[:_WIDTH]
    return line.number == number or bool(regex(FAILURE).search(text) or TROUBLE.search(text))


def _is_open(shape: str, explained: Container[str]) -> bool:
    return shape not in explained and not re.search(_PASSED_TEST, shape)


def unknown_line_in(whole: WholeLog, explained: Container[str]) -> str:
    """A sentence on the first line that is no part of a report. Any such line may be a failure."""
    lines = (line for log in whole for line in _unknown_lines(log, explained))
    return next(map(_may_be_a_failure, lines), "")


def trouble_in(whole: WholeLog, explained: Container[str]) -> str:
    """The same, but only for a line with a word of trouble, such as "failed" or "hangs"."""
    logs = filter(_has_trouble, whole)
    lines = (line for log in logs for line in _unknown_lines(log, explained))
    return next((_may_be_a_failure(line) for line in lines if TROUBLE.search(line.text)), "")


def _has_trouble(log: Log) -> bool:
    # The regex is slow, and cannot tell one digit from another, so equal lines are tried once.
    return any(map(TROUBLE.search, set(log.text.translate(_ZEROS).split("\n"))))


def _may_be_a_failure(line: Line) -> str:
    quote = safe_part(" ".join(line.text.split()), 0, _WIDTH)
    return f"line {line.number} may show a failure, and its cause was not found: {quote}"


def _unknown_lines(log: Log, explained: Container[str]) -> Iterator[Line]:
    lines = log.kept
    own = range(log.written[log.own_lines.start].number, log.written[log.own_lines[-1]].number + 1)
    for index in other_lines([line.text for line in lines]):
        line = lines[index]
        if line.number in own and shape_of(line.text) not in explained:
            yield line
