"""pylock.toml: https://packaging.python.org/en/latest/specifications/pylock-toml/"""

import re

from envdoctor.facts.python import normalised
from envdoctor.facts.python_markers import is_marker
from envdoctor.lockfiles.document import Document, shown
from envdoctor.lockfiles.entries import Entry, entries
from envdoctor.lockfiles.model import LockFile, Option, Want
from envdoctor.lockfiles.pyproject import python_range
from envdoctor.lockfiles.sources import index_or_usual, local_path, under


class Pylock(LockFile):
    complete = True

    def __init__(self, document: Document) -> None:
        super().__init__(document, "pylock")
        data = document.toml()
        if (version := document.get(data, "lock-version", str)).partition(".")[0] != "1":
            raise document.error_at(("lock-version",), f"lock-version {shown(version)} is not 1.x")
        self.python = python_range(document, data)
        self.platforms = document.items(data, "environments", str)
        if not all(map(is_marker, self.platforms)):
            raise document.error_at(("environments",), "environments must be markers")
        self.always = [self._want(each) for each in entries(document, data, "packages")]
        if not self.always:
            self.unread.append(f"{document.name} names no package")

        def options(key: str, kind: str) -> list[Option]:
            return [Option(kind, normalised(each)) for each in document.items(data, key, str)]

        self.defaults = set(options("default-groups", "group"))
        listed = (*options("extras", "extra"), *options("dependency-groups", "group"))
        self.options = {each: [] for each in (*listed, *sorted(self.defaults))}
        # Installers know the format only by these names.
        self.installable = bool(re.fullmatch(r"pylock\.([^.]+\.)?toml", document.name))

    def _want(self, entry: Entry) -> Want:
        def place(key: str) -> str:
            path = entry.text(f"{key}.path")
            return under(self.folder, path) if path else entry.text(f"{key}.url")

        want = entry.want._replace(
            marker=entry.marker(entry.text("marker")),
            python=python_range(entry.document, entry.table, entry.near),
            index_url=index_or_usual(entry.text("index")),
        )
        if url := place("vcs"):
            inner = entry.text("vcs.subdirectory")
            url = f"{entry.text('vcs.type')}+{url if '://' in url else f'file://{url}'}"
            url += f"#subdirectory={inner}" if inner else ""
            return want._replace(url=url, revision=entry.text("vcs.commit-id"))
        if url := place("directory") or place("archive"):
            return want._replace(
                url=url, editable=entry.tables("directory").get("editable") is True
            )
        wheels = entry.document.items(entry.table, "wheels", dict, entry.near)
        if wheels and not want.index_url:
            first = wheels[0].get("path") or wheels[0].get("url")
            if isinstance(first, str) and local_path(first):
                return want._replace(index_url=under(self.folder, f"{local_path(first)}/.."))
        return want
