"""`envdoctor explain`."""

import os
import re
import sys
from dataclasses import replace

import click

from envdoctor.api import examination
from envdoctor.api.explain import EMPTY, UNEXPLAINED, explain_logs
from envdoctor.cli import common
from envdoctor.engine.pages import load_pages
from envdoctor.host.fork import fork_would_help
from envdoctor.logs.files import opened
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError, suggestion
from envdoctor.model.page import Page
from envdoctor.redact.output import safe
from envdoctor.render.escape import markdown
from envdoctor.render.pages import render_page
from envdoctor.render.text import wrap

_PIPE_IT = "To explain a message, pipe it to `envdoctor explain -`."
_IF_EMPTY = "A pipe takes errors only with 2>&1, as in `cmd 2>&1 | envdoctor explain -`."
_NEXT_STEP = (
    "The fault may be the program's own, or its message may be one that envdoctor does not know."
    " To examine the machine instead, run `envdoctor` on it."
)


@click.command(short_help="Name the cause in a log or a pasted report.")
@click.argument("what", nargs=-1, type=click.Path(readable=False), metavar="FILE...|DIR|-|ID")
@click.option("--here", is_flag=True, help="Confirm or rule out each suspicion on this machine.")
@common.python_option
@common.format_option()
@common.fail_on_option
@common.verbose_option
def explain(
    what: tuple[str, ...],
    here: bool,
    python: str | None,
    form: str,
    fail_on: str | None,
    verbose: bool,
) -> int:
    """Name the cause that a log or a pasted report shows, or print a finding's page.

    FILE is a log of any size, a .gz or a notebook. DIR is a folder of logs, at any depth.
    - is standard input, as in `cmd 2>&1 | envdoctor explain -`.
    ID is a finding's id, such as driver.too-old. Without --here nothing is probed.
    """
    if python and not here:
        raise InputError("--python needs --here, as nothing is probed without it.")
    if not what and (sys.stdin is None or sys.stdin.isatty()):
        raise InputError("explain needs a log's file, - for standard input, or a finding's id.")
    missing = [each for each in what if each != "-" and not os.path.lexists(each)]
    if missing and len(what) > 1:
        raise InputError(f"{missing[0]} does not exist.")
    if missing:
        page = _page(missing[0])
        if here:
            raise InputError(f"--here needs a log. Try `envdoctor check --require {page.id}`.")
        common.echo(render_page(page, form))
        return 0
    with opened(what or ["-"]) as logs:
        diagnosis = explain_logs(logs.sources, here, python, fork_would_help())
    if (not_read := safe(logs.not_read())) and form == "json":
        diagnosis = replace(diagnosis, not_checked=(*diagnosis.not_checked, not_read))
    elif not_read:
        common.tell(f"Passed over: {not_read}.")
    show_explanation(diagnosis, form, verbose)
    return diagnosis.exit_status(fail_on or "error")


def show_explanation(diagnosis: Diagnosis, form: str, verbose: bool) -> None:
    """A failure with no known cause is an answer, so it is not listed under "Could not run"."""
    unexplained = [each.reason for each in diagnosis.skipped if each.id == UNEXPLAINED]
    if form == "json" or not unexplained:
        common.show(diagnosis, form, verbose)
        return
    others = tuple(each for each in diagnosis.skipped if each.id != UNEXPLAINED)
    if diagnosis.findings or others:
        common.show(replace(diagnosis, skipped=others, unmet=(UNEXPLAINED,)), form, verbose)
        common.echo("")
    step = _IF_EMPTY if unexplained == [EMPTY] else _NEXT_STEP
    paragraphs = [*(f"Could not tell: {reason}" for reason in unexplained), step]
    if form == "markdown":
        common.echo("\n\n".join([*map(markdown, paragraphs[:-1]), step]))
    else:
        common.echo("\n\n".join("\n".join(wrap(each)) for each in paragraphs))


def _page(name: str) -> Page:
    pages = load_pages(examination.registry(), [])
    if name.lower() in pages:
        return pages[name.lower()]
    if " " in name and os.sep not in name.split()[0]:
        raise InputError(f"There is no file of that name. {_PIPE_IT}")
    near = suggestion(name, pages)
    if near and re.fullmatch(r"[A-Za-z]+(\.(?!(log|txt|out|err)$)[A-Za-z0-9-]+)?", name):
        raise InputError(f"{name} is neither a file nor a finding's id.{near}")
    raise InputError(f"{name} does not exist.")
