"""Reports the parts of a Python environment that could not be read."""

from collections.abc import Iterator

from envdoctor.facts.python import Unread, modules_of
from envdoctor.facts.python_installs import InstalledFiles
from envdoctor.plugin import Unknown

from ..advice.search_order import listed
from ..job.imports import JobImports


def unknown(unread: Unread, imports: JobImports) -> Unknown:
    if not unread.package:  # Python cannot import from such a folder either
        return Unknown(unread.reason)
    name = unread.package
    asked = imports.includes_package(name) or imports.includes(*modules_of(name))
    return Unknown(f"{unread.package}: {unread.reason}", asked=asked)


def without_record(files: InstalledFiles) -> Iterator[Unknown]:
    """For each check that takes a package's files from its RECORD."""
    if files.unlisted:
        yield Unknown(f"no RECORD lists the files of {listed(files.unlisted)}")
