"""`envdoctor check`."""

import json
import os
import re
from dataclasses import replace

import click

from envdoctor.api import examination
from envdoctor.cli import common
from envdoctor.host import Host
from envdoctor.model.diagnosis import Diagnosis
from envdoctor.model.errors import InputError
from envdoctor.model.fact import Absent
from envdoctor.model.target import Purpose
from envdoctor.targets.arguments import absolute, is_install, make_target
from envdoctor.targets.config import parse_need_flags, read_config, with_needs, with_policy
from envdoctor.targets.locks import lock_policy, with_locks

_TRAILING = "envdoctor.trailing"


def _complete_id(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [id for id in examination.registry().ids() if id.startswith(start)]


class _WithCommand(click.Command):
    """Notes how many arguments follow `--`, which click would not tell from the others."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args:
            ctx.meta[_TRAILING] = len(args) - args.index("--") - 1
        elif purpose := re.search(r"--for[ =](build|install) ", " ".join(args)):
            try:
                return super().parse_args(ctx, args)
            except click.NoSuchOption as error:  # it may be an option of the user's command
                raise InputError(f"{error.format_message()} {_after_dashes(purpose[1])}") from None
        return super().parse_args(ctx, args)


def _after_dashes(purpose: str) -> str:
    example = "cmake -S . -B build" if purpose == "build" else "pip install torch"
    return f"A command goes after --, as in `envdoctor check --for {purpose} -- {example}`."


def _refuse_stray_command(host: Host, words: tuple[str, ...], purpose: Purpose | None) -> None:
    """Read as PATHs, the words of a command would only be said not to exist."""
    stray = [each for each in words if isinstance(host.stat(absolute(each)), Absent)]
    if not stray:
        return
    if purpose == "install" and not stray[0].lower().endswith((".whl", ".json")):
        raise InputError(f"{stray[0]} is no wheel or report of pip. {_after_dashes(purpose)}")
    if purpose == "build" and isinstance(host.which(stray[0], os.environ), str):
        raise InputError(f"{stray[0]} is no source folder. {_after_dashes(purpose)}")
    is_program = isinstance(host.which(words[0], os.environ), str)
    if is_program and any(e == "install" or e[:1] == "-" for e in stray):
        raise InputError(
            "A command needs --for build or --for install. To run one, use `envdoctor run`."
        )


def _split_command(
    words: tuple[str, ...], purpose: Purpose | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The PATHs, and the command that follows `--` for a build or an install."""
    trailing = click.get_current_context().meta.get(_TRAILING)
    if trailing is None or purpose not in ("build", "install"):
        if words and (purpose in ("build", "install") or (trailing and len(words) > 1)):
            with examination.this_machine() as host:
                host.patiently(lambda: _refuse_stray_command(host, words, purpose))
        return words, ()
    if not trailing:
        raise InputError(f"Give the {purpose} command after --.")
    return words[:-trailing], words[-trailing:]


@click.command(cls=_WithCommand, short_help="Examine a machine, program, script, build or install.")
@click.argument("paths", nargs=-1, type=common.AnyPath(), metavar="[PATH]... [-- COMMAND...]")
@common.purpose_option()
@common.python_option
@click.option(
    "--pid",
    type=common.WholeNumber("the number of a process, as `ps` or `pgrep NAME` shows it"),
    metavar="N",
    help="Examine a running process.",
)
@common.from_option
@click.option("--live", is_flag=True, help="Also import the frameworks, compile, and run kernels.")
@common.need_option
@click.option("--env", multiple=True, metavar="NAME=VALUE", help="Examine as if this were set.")
@common.format_option()
@common.fail_on_option
@click.option(
    "--ignore",
    multiple=True,
    metavar="ID",
    shell_complete=_complete_id,
    help="Hide this check's findings.",
)
@click.option(
    "--require",
    multiple=True,
    metavar="ID",
    shell_complete=_complete_id,
    help="Exit 3 unless this check reaches a verdict.",
)
@click.option("--list", "listing", is_flag=True, help="List the ids of the checks.")
@common.verbose_option
def check(
    paths: tuple[str, ...],
    purpose: Purpose | None,
    python: str | None,
    pid: int | None,
    saved: str | None,
    live: bool,
    need: tuple[str, ...],
    env: tuple[str, ...],
    form: str,
    fail_on: str | None,
    ignore: tuple[str, ...],
    require: tuple[str, ...],
    listing: bool,
    verbose: bool,
) -> int:
    """Examine this machine, a program, a script, a lock file, a build or an install.

    \b
    A PATH may be:
      a program, a library or a folder   what would it load? It is never run
      a script, a notebook or a module   imports the packages that it needs
      a lock or requirements file        does the environment match it?
      a wheel                            what would installing it break?

    With --for build, COMMAND is tried in a copy of the source folder, which runs its build files.
    With --for install, COMMAND is tried without installing; with no COMMAND, the framework
    versions that run here are listed.
    """
    if listing:
        return _list_ids(form)
    paths, command = _split_command(paths, purpose)
    needs = parse_need_flags(need)
    # These runs would pass without having measured it.
    if purpose == "build" and command:
        _refuse("A build command", need=need)
    elif purpose == "install" and not (paths or command):
        _refuse("--for install with nothing to install", need=need)
    if is_install(purpose, paths, command):
        from envdoctor.api.install.examine import verdict_on_install
        from envdoctor.snapshots.store import read_snapshot

        _refuse("--for install", pid=pid, live=live)
        machine = read_snapshot(saved, examination.registry()) if saved else None
        with common.progress_line() as progress, examination.this_machine(progress) as host:
            target = make_target(
                host, paths, purpose="install", python=python, what_if=env, command=command
            )
            target = replace(target, needs=with_needs(target.needs, needs, target.cwd))
            # What a project requires of its jobs has no bearing on an install.
            policy = replace(read_config(host, target.cwd).policy, require=())
            policy = with_policy(policy, ignore, require, fail_on)
            diagnosis = verdict_on_install(host, target, policy, machine)
    elif saved:
        from envdoctor.snapshots.store import read_snapshot

        _refuse("--from", python=python, pid=pid, live=live, env=env, COMMAND=command)
        snapshot = read_snapshot(saved, examination.registry())
        target = snapshot.target
        target = replace(target, purpose=purpose or target.purpose)
        target = replace(target, needs=with_needs(target.needs, needs, target.cwd))
        if paths:
            from envdoctor.api.saved_locks import against_locks

            snapshot = against_locks(
                replace(snapshot, target=target), paths, not (purpose or needs)
            )
            target = snapshot.target
        examination.registry().validate_ids(id.lower() for id in (*ignore, *require))
        policy = with_policy(lock_policy(snapshot.policy, target), ignore, require, fail_on)
        diagnosis = examination.judge(replace(snapshot, target=target, policy=policy))
    else:
        if pid:
            _refuse("--pid", PATH=paths)
        with common.progress_line() as progress, examination.this_machine(progress) as host:
            target = make_target(
                host, paths, purpose=purpose, python=python, pid=pid, live=live, verbose=verbose,
                what_if=env, command=command,
            )  # fmt: skip
            config = read_config(host, target.source or target.cwd)
            target = replace(target, needs=with_needs(config.needs, needs, target.cwd))
            target = with_locks(host, target, config.locks, whole_machine=bool(needs))
            policy = with_policy(lock_policy(config.policy, target), ignore, require, fail_on)
            _, diagnosis = examination.verdict_on(host, target, policy, may_fork=True)
    if purpose == "train" and diagnosis.findings and not saved:
        diagnosis = _on_its_node(diagnosis, form)
    common.show(diagnosis, form, verbose)
    return diagnosis.exit_status(policy.fail_on)


def _refuse(option: str, **others: object) -> None:
    for name, value in others.items():
        if value:
            raise InputError(
                f"{option} cannot be used with {name if name.isupper() else '--' + name}."
            )


def _on_its_node(diagnosis: Diagnosis, form: str) -> Diagnosis:
    """In the shared log of a job, a finding must say where it is from."""
    from envdoctor.cluster.ranks import node_name, on_node

    diagnosis = on_node(diagnosis, node := node_name(os.environ))
    if form == "json" or not node:
        return diagnosis
    from envdoctor.render.fleet import with_places

    return with_places(diagnosis)


def _list_ids(form: str) -> int:
    from envdoctor.engine.pages import load_pages
    from envdoctor.render.escape import markdown
    from envdoctor.render.text import wrap

    broken = list(examination.registry().broken)
    pages = load_pages(examination.registry(), broken).values()
    meanings = {page.id: re.split(r"(?<=\.) (?=[A-Z])", page.meaning)[0] for page in pages}
    if form == "json":
        checks = [{"id": id, "meaning": meaning} for id, meaning in meanings.items()]
        common.echo(json.dumps({"schema": 1, "checks": checks}, indent=2))
    elif form == "markdown":
        common.echo("\n".join(f"- {markdown(id)}: {markdown(m)}" for id, m in meanings.items()))
    else:
        common.echo("\n".join(x for id, m in meanings.items() for x in wrap(m, f"{id:<26} ")))
    for each in broken:
        common.tell(f"envdoctor: {each.reason}")
    return 3 if broken else 0
