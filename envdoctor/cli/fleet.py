"""`envdoctor fleet`."""

import json
import os
import sys
from contextlib import suppress

import click

from envdoctor.api import examination
from envdoctor.api import fleet as api_fleet
from envdoctor.cli import common
from envdoctor.cluster import launchers, wire
from envdoctor.cluster.request import Request, default_timeout, unpack_request
from envdoctor.model.errors import InputError
from envdoctor.model.hostlist import compress, expand
from envdoctor.render.fleet import with_overview, with_places
from envdoctor.render.json import as_object
from envdoctor.targets.arguments import make_target
from envdoctor.targets.config import parse_need_flags, read_config, with_needs, with_policy


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("launcher", nargs=-1, type=click.UNPROCESSED, metavar="[-- LAUNCHER...]")
@click.option(
    "-o", "--output", metavar="DIR/", type=click.Path(), help="Keep each node's snapshot there."
)
@common.purpose_option("[build|train]")  # install is refused below, with advice
@common.python_option
@common.need_option
@common.format_option()
@common.fail_on_option
@click.option("--ignore", multiple=True, metavar="ID", help="Hide this check's findings.")
@click.option("--require", multiple=True, metavar="ID", help="Exit 3 unless it reaches a verdict.")
@click.option("--nodes", metavar="LIST", help="The nodes that must answer: gpu[01-04].")
@click.option(
    "--timeout",
    type=common.WholeNumber("a whole number of seconds from 1 to 86400", 86400),
    metavar="SECONDS",
    help="How long to wait for the nodes. Default: 120, or 360 where GPUs are a stated need.",
)
@click.option(
    "--remote", metavar="COMMAND", help="What runs envdoctor on a node. Default: its path here."
)
@click.option("--collect", hidden=True)
@common.verbose_option
def fleet(
    launcher: tuple[str, ...],
    output: str | None,
    purpose: str | None,
    python: str | None,
    need: tuple[str, ...],
    form: str,
    fail_on: str | None,
    ignore: tuple[str, ...],
    require: tuple[str, ...],
    nodes: str | None,
    timeout: int | None,
    remote: str | None,
    collect: str | None,
    verbose: bool,
) -> int:
    """Examine every node of a job, and merge the findings.

    Inside a Slurm allocation it uses srun. Any other launcher goes after --, as it would be
    typed before a command: mpirun -N 1, pdsh -w 'gpu[01-04]', torchrun --nproc-per-node 1.
    """
    if collect:
        with suppress(OSError):  # the launcher has gone
            api_fleet.answer(unpack_request(collect))
        return 0
    if purpose == "install":
        raise InputError(
            "fleet takes --for build or train. For an install, save the nodes' snapshots with -o, "
            "and give one to `check --for install --from`."
        )
    launch = launchers.plan(launcher, os.environ)
    with examination.this_machine() as host:
        here = make_target(host)
        config = read_config(host, here.cwd)
    policy = with_policy(config.policy, ignore, require, fail_on)
    examination.registry().validate_ids([*policy.ignore, *policy.require])
    needs = with_needs(config.needs, parse_need_flags(need), here.cwd)
    if python and os.path.lexists(python):
        python = os.path.abspath(python)
    # ssh passes no PATH on. The nodes run our own Python anyway, so they have that one.
    ours = os.path.dirname(here.python or "") == os.path.dirname(sys.executable)
    if ours and not (python or remote):
        python = here.python
    timeout = timeout or default_timeout(needs)
    request = Request(wire.new_id(), timeout, needs, policy, purpose, python, config.locks)
    folder = os.path.expanduser(output) if output else None
    with common.progress_line() as progress:
        survey = api_fleet.survey(launch, request, expand(nodes or ""), remote, folder, progress)
    diagnosis = with_overview(survey.diagnosis, survey.fleet, survey.comparison)
    if form == "json":
        answer = as_object(diagnosis)
        for finding in answer["findings"]:
            finding.setdefault("nodes", [])
        answer["nodes"] = [{"name": node.name, "state": node.state} for node in survey.fleet.nodes]
        common.echo(json.dumps(answer, indent=2))
    else:
        common.show(with_places(diagnosis), form, verbose)
    for reason in survey.not_saved:
        common.tell(f"envdoctor: {reason}")
    if survey.stale:  # `diff` would take it for today's
        old = f"The snapshot of {compress(survey.stale)} in {folder}"
        common.tell(f"envdoctor: {old} is from an earlier run.")
    return 2 if survey.not_saved else diagnosis.exit_status(policy.fail_on)
