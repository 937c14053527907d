"""What a reader of events consists of."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from envdoctor.facts.log import LogLine
from envdoctor.model.fact import Fact


class Reader(NamedTuple):
    """Each module of this package that reads one kind of event has a `READER`.

    An event is a record with a field `line`, the LogLine that states the failure.
    """

    fact: Callable[[tuple[Any, ...]], Fact]  # takes the events, in the log's order
    phrases: tuple[str, ...]  # a text with none of them, in any letter case, has no such event
    read: Callable[[Sequence[LogLine]], Iterable[Any]]  # a long log is read in overlapping parts
    # For a failure that no rule explains: whose it is, and what to try next. Empty if the event
    # did not stop the run, or only reports another's failure.
    describe: Callable[[Any], str] = lambda event: ""
    # The phrases of events that are also found in their own line, without the lines around it.
    one_line: tuple[str, ...] = ()
    # Regexes of the lines that tell what came of an event. They are read at any distance after it.
    outcomes: tuple[str, ...] = ()
    needs_outcomes: Callable[[Any], bool] = lambda event: True  # finding them takes a reading
