"""`envdoctor snapshot`."""

import os

import click

from envdoctor.api.snapshot import take_snapshot
from envdoctor.cli import common
from envdoctor.cluster.job_place import node_name
from envdoctor.redact import snapshot as redact
from envdoctor.snapshots import files, store
from envdoctor.targets.config import parse_need_flags


@click.command(short_help="Save the facts of this machine to a file.")
@click.argument("paths", nargs=-1, type=common.AnyPath(), metavar="[PATH]...")
@click.option(
    "-o",
    "--output",
    metavar="FILE|DIR/",
    type=click.Path(readable=False),
    help="In a folder, the file is named after this node. Default: standard output.",
)
@common.purpose_option()
@common.python_option
@common.need_option
@click.option(
    "--redact", "anonymous", is_flag=True, help="Also replace names, addresses, UUIDs and serials."
)
@click.option(
    "-v", "--verbose", is_flag=True, help="Also gather the details that `check -v` shows."
)
def snapshot(
    paths: tuple[str, ...],
    output: str | None,
    purpose: str | None,
    python: str | None,
    need: tuple[str, ...],
    anonymous: bool,
    verbose: bool,
) -> int:
    """Save all that is known about this machine, for `diff` and `--from`.

    A PATH is as for `check`: a program, a library, a script or a lock file.
    -o replaces no file but a snapshot.
    A snapshot never holds secrets. The exit status is 0 once it is written, whatever it shows.
    """
    path = None if output is None or output == "-" else _file(os.path.expanduser(output))
    taken = take_snapshot(purpose, python, parse_need_flags(need), paths=paths, verbose=verbose)
    document = store.to_document(
        redact.redact(taken) if anonymous else taken, redacted=anonymous, python_named=bool(python)
    )
    if path is None:
        common.echo(store.document_text(document))
        return 0
    files.make_folder(os.path.dirname(path) or os.curdir)
    files.write_document(document, path)
    common.tell(f"Saved {path}")
    return 0


def _file(output: str) -> str:
    if output.endswith(("/", os.sep)) or os.path.isdir(output):
        output = files.path_for_node(output, node_name(os.environ))
    files.check_replaceable(output)  # fail now, not after the examination
    return output
