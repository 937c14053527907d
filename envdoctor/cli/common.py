"""The options and the output that commands share. A command returns its exit status."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import click

from envdoctor.model.diagnosis import FAIL_ON, Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.target import PURPOSES
from envdoctor.redact.output import safe
from envdoctor.render.escape import printable

FORMATS = ("text", "json", "markdown")


class AnyPath(click.Path):
    """Completes as a path, but is not looked at here, where a dead mount would hang us."""

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value


class WholeNumber(click.IntRange):
    """Says what is wanted, where click would speak of an "integer range"."""

    def __init__(self, wanted: str, most: int | None = None) -> None:
        super().__init__(1, most)
        self._wanted = wanted

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            raise InputError(f"{param.opts[0]} takes {self._wanted}, not {value!r}.") from None


def _choice(*values: str) -> Any:
    return click.Choice(values, case_sensitive=False)


def format_option(default: str = "text") -> Callable[[Any], Any]:
    return click.option(
        "--format", "form", type=_choice(*FORMATS), default=default, help=f"Default: {default}."
    )


def purpose_option(metavar: str | None = None) -> Callable[[Any], Any]:
    text = "The job, which picks checks and severities."
    return click.option("--for", "purpose", type=_choice(*PURPOSES), metavar=metavar, help=text)


python_option = click.option(
    "--python",
    metavar="PATH",
    type=AnyPath(),
    help="The interpreter or environment to examine. Default: the active one.",
)
need_option = click.option(
    "--need",
    multiple=True,
    metavar="NEEDS",
    help="What the job needs: gpus=8,gpu_memory=40G,memory=200G,shm=16G,disk=/ckpt:500G.",
)
fail_on_option = click.option(
    "--fail-on", type=_choice(*FAIL_ON), help="The lowest severity that exits 1. Default: error."
)
from_option = click.option(
    "--from",
    "saved",
    metavar="FILE",
    type=AnyPath(),
    help="Judge a saved snapshot in place of this machine.",
)
verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show details, and why checks could not run."
)


def show(diagnosis: Diagnosis, form: str, verbose: bool = False) -> None:
    diagnosis = safe(diagnosis)
    if form == "json":
        from envdoctor.render.json import render_json

        echo(render_json(diagnosis))
    elif form == "markdown":
        from envdoctor.render.markdown import render_markdown

        echo(render_markdown(diagnosis, verbose))
    else:
        from envdoctor.render.text import render_text

        echo(render_text(diagnosis, verbose, use_colour()))


def use_colour() -> bool:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return not plain and sys.stdout is not None and sys.stdout.isatty()


def echo(text: str) -> None:
    """Print what was rendered from a `safe` value. A closed pipe does not change the status."""
    try:
        click.echo(text)
    except OSError as error:
        _discard(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output: {error.strerror}.") from None


def tell(message: str) -> None:
    """Print one line on standard error."""
    try:
        click.echo(printable(safe(message)), err=True)
    except OSError:
        _discard(sys.stderr)


def _discard(stream: TextIO) -> None:
    """Send it to the null device, or the flush at exit would fail and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Says on standard error what is going on: in one line on a terminal, else a line each."""
    terminal = sys.stderr is not None and sys.stderr.isatty()

    width = 79
    if terminal:  # a line that wraps cannot be overwritten
        with suppress(OSError, ValueError):
            width = min(os.get_terminal_size(sys.stderr.fileno()).columns or 80, 80) - 1

    def say(message: str) -> None:
        text = printable(safe(message))
        try:
            click.echo(
                f"\r{text[:width]:<{width}}" if terminal else text, err=True, nl=not terminal
            )
        except OSError:
            _discard(sys.stderr)

    try:
        yield say
    finally:
        if terminal:
            click.echo(f"\r{' ' * width}\r", err=True, nl=False)
