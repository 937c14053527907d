"""Tells who printed a traceback, whether the program went on, and whose code raised it."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

from envdoctor.facts.log import LogLine
from envdoctor.facts.log_python import Frame, Printed, Traceback
from envdoctor.logs.events.outcomes import FAILED, SUCCEEDED
from envdoctor.logs.events.python_lines import compiled

PROMPT = (
    r"(?:\([\w./ -]{1,60}\) ?){0,2}(?:\[?[\w.-]{1,40}@[\w.-]{1,64}[: ][^$#%]{0,200}[$#%](?: |$)"
    r"|(?:PS )?[A-Za-z]:\\[^>]{0,200}>|[$%❯➜](?: |$)|>>>(?: |$)|In \[\d+\]:)"
)
_IGNORED = (
    r"Exception ignored|Error in (?:atexit|sys\.exitfunc|sitecustomize|usercustomize)"
    r"|Error processing line \d+ of|--- Logging error ---"
)
_WARNING = r"^\W{0,3}(?:W\d{4} |W \d|[Ww]arning\b)|\b(?:WARN(?:ING)?|DEBUG)\b|\w+Warning: "
_ABOUT_A_FAILURE = r"(?i)error|exception|traceback|fail|\bnot\b|n't|cannot|unable|[]:]$"
_CARRIES_ON = (
    r"(?i)\b(?:fall(?:ing|s)? ?back|(?:safely|be) ignored?|ignoring|skipping|continuing|retrying"
    r"|proceeding|optional|non-?fatal|will (?:retry|be disabled|not be available)"
    r"|using [\w .-]{1,40} instead)\b"
)
_EXIT = (
    r"(?i)\bexit(?:ed)?[ _]?(?:with )?(?:exit )?(?:code|status)\W{0,3}[1-9]|non-zero (?:exit|code)"
    r"|ChildFailedError|\[end of output\]|subprocess-exited-with-error|\*\*\* .{0,200}Error \d"
    r"|srun: error|core dumped|^(?:Killed|Aborted|Terminated)\b|\bshutting down|\bexiting\b"
    r"|failed to start|startup failed|press any key|\b[1-9]\d* (?:failed|errors?)\b"
)
_AT_WORK = (
    r"(?i)\b(?:epoch|step|iter(?:ation)?)\W{1,3}\d|\bloss\W{1,3}\d|\d ?(?:it/s|s/it)\b"
    r"|\b(?:running|listening|serving) (?:on|at)\b|\bstart(?:ing|ed) (?:the )?(?:server|training)"
    r"|startup complete|\bserver (?:is )?(?:started|ready|running)|\" 200\b|\b\d+ passed\b"
    r"|\b(?:finished|completed?|done|succeeded|successfully|saved)\b"
    r"|exit (?:(?:code|status):? )?0\b|^checking .{1,200}\.\.\. \S|creating \./config\.status"
)
_NOT_WORK = r"(?i)error|fail|\bnot\b|n't|clean|shut|destroy|abort|\b(?:I|my|we)\b|\?"
_TRACED = r"\s*\++ \w"
_EXCEPTION = r"[\w.]+(?:Error|Exception): "
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "_bootstrap_inner", "")


def printed(intro: str, first: Frame | None) -> Printed:
    """`intro` is the text that leads to it, and `first` its outermost frame, if that is sure."""
    if compiled(_IGNORED).search(intro):
        return "ignored"
    if "Exception in thread" in intro:
        return "thread"
    # Any warning may happen to be the last line before a crash.
    warned = compiled(_ABOUT_A_FAILURE).search(intro) and is_mild(intro)
    if first and first.function in _ENTRY_POINTS:
        return "warning" if warned and intro.endswith(":") else "uncaught"
    return "warning" if warned else "logged" if first else "uncaught"


def is_mild(intro: str) -> bool:
    if compiled(r"\b(?:ERROR|CRITICAL|FATAL)\b").search(intro):
        return False
    return bool(compiled(_WARNING).search(intro) or compiled(_CARRIES_ON).search(intro))


def goes_on(after: Sequence[LogLine], caught: bool) -> bool | None:
    """None if the lines do not tell.

    Other ranks work on for a while after one has died, so an exit outweighs work before it unless
    the exception was caught.
    """
    at_work, text = None, ""
    for line in after:
        before, text = text, line.text.strip()[:400]
        if text.startswith("configure: error:") and not before.endswith("... no"):
            return False  # no later check accounts for it
        if compiled(PROMPT).match(text):
            return bool(at_work)
        if compiled(_EXIT).search(text):
            return False
        if compiled(_AT_WORK).search(text) and not compiled(_NOT_WORK).search(text):
            at_work = True
        elif caught and compiled(_CARRIES_ON).search(text):
            at_work = True
        if at_work and caught:
            return True
    return at_work


def in_traced_script(after: Sequence[LogLine]) -> bool:
    """Whether a shell under `set -x` runs its next command."""
    return bool(after and compiled(_TRACED).match(after[0].text))


class Steps:
    """How the steps of a build or an install ended. A trace puts thousands of lines between."""

    def __init__(self, lines: Sequence[LogLine]) -> None:
        self._lines = lines

    def next_succeeds(self, at: int) -> bool:
        index = bisect_left(self._ends, (at, False))
        return index < len(self._ends) and self._ends[index][1]

    @cached_property
    def _ends(self) -> list[tuple[int, bool]]:
        """Another exception ends no step, as the script may get past that one too."""
        ends, no_end = compiled(f"{SUCCEEDED}|{FAILED}"), compiled(rf"{_TRACED}|{_EXCEPTION}")
        texts = enumerate(line.text.strip()[:400] for line in self._lines)
        return [
            (at, bool(compiled(SUCCEEDED).search(text)))
            for at, text in texts
            if not no_end.match(text) and ends.search(text)
        ]


def describe(traceback: Traceback) -> str:
    """Whose failure it is, for when no rule knows its cause."""
    root = traceback.root
    if traceback.survived or root.wrapper or root.name == "KeyboardInterrupt":
        return ""
    # An exception from a worker, or one that was raised again, has only the inner frames.
    raised = traceback.chain[traceback.chain.index(root) :]
    frames = [frame for each in reversed(raised) for frame in each.frames]
    owners = ("installed", "downloaded", "user", "notebook")
    frames = [each for each in frames if each.file.owner in owners]
    if not root.frames or not frames:
        return ""
    own = [each for each in frames if each.file.owner in ("user", "notebook")]
    file = frames[-1].file
    if own and own[-1] is frames[-1]:
        return f"raised by {_place(own[-1])}, which is not part of an installed package"
    caller = f", called from {_place(own[-1])}" if own else ""
    if file.owner == "downloaded":
        return f"raised in the downloaded code of {file.package or 'a model'}{caller}"
    check = "if the call is right, run `envdoctor check` in that environment"
    return f"raised in the package {file.package}{caller}; {check}"


def _place(frame: Frame) -> str:
    name = "a notebook's cell"
    if frame.file.owner != "notebook":
        name = frame.file.path.replace("\\", "/").rpartition("/")[2]
    return f"line {frame.lineno} of {name}" if frame.lineno else name
