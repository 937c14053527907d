"""The fields that the [[package]] tables of all TOML lock files have."""

import re

from envdoctor.facts.python import normalised
from envdoctor.facts.python_markers import is_marker
from envdoctor.lockfiles.document import Document, Table, shown
from envdoctor.lockfiles.model import NAME, Want


class Entry:
    """One package's table. An error in it names a line of that package."""

    def __init__(self, document: Document, table: Table) -> None:
        self.document, self.table = document, table
        name = document.get(table, "name", str)
        self.near = f'\nname = "{name}"'
        self.want = Want(normalised(name), version=self.text("version"))

    def text(self, keys: str) -> str:
        return self.document.get(self.table, keys, str, self.near)

    def tables(self, keys: str) -> Table:
        return self.document.get(self.table, keys, dict, self.near)

    def marker(self, value: object) -> str:
        text = self.document.typed(value, str, "marker", self.near)
        if not is_marker(text):
            words = (self.near, "marker", text.partition('"')[0])
            raise self.document.error_at(words, f"{shown(text)} is not a marker")
        return text


def entries(document: Document, data: Table, key: str) -> list[Entry]:
    """Those of the tables [[key]]."""
    found = [Entry(document, each) for each in document.items(data, key, dict)]
    for number, each in enumerate(found):
        if not re.fullmatch(NAME, each.want.name):
            heads = [m.start() for m in re.finditer(rf"\[\[{key}\]\]", document.text)]
            line = document.text.count("\n", 0, heads[number] if number < len(heads) else 0) + 1
            raise document.error(line, f"{shown(each.want.name)} is not the name of a package")
        if not re.fullmatch(r"[A-Za-z\d._!+-]*", version := each.want.version):
            raise document.error_at((each.near, "version"), f"{shown(version)} is not a version")
    return found
