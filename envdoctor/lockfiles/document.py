"""A file's text, with errors that name its lines."""

import os
import re
from typing import Any, TypeVar

import webencodings

from envdoctor.data import TomlError, parse_toml
from envdoctor.host import Host
from envdoctor.model.errors import InputError

MAX_SIZE = 32 << 20
Table = dict[str, Any]
_T = TypeVar("_T")
_TYPES = {str: "text", list: "a list", dict: "a table", bool: "true or false"}
# Most of a lock file is its lists of wheels, which are not needed and are slow to parse.
_WHEEL = r'\n +\{ ?(?:url|file) = "[^"\n]*", hash = "[^\n{}]*\},(?=\n)'


def decoded(raw: bytes) -> str:
    text: str = webencodings.decode(raw, "utf-8")[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


class Document:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.folder, self.name = os.path.split(path)

    @classmethod
    def read(cls, host: Host, path: str) -> "Document":
        raw = host.read_bytes(path, MAX_SIZE)
        if not isinstance(raw, bytes):
            raise InputError(f"{raw.reason[0].upper()}{raw.reason[1:]}.")
        return cls(path, decoded(raw))

    def beside(self, host: Host, name: str) -> "Document | None":
        path = os.path.join(self.folder, name)
        return self.read(host, path) if host.is_file(path) else None

    def error(self, line: int, problem: str) -> InputError:
        message = f"{self.path}, line {line}: {problem.rstrip('.')}."
        # Text that was copied from a web page; YAML notices it only on the next line.
        near = "".join(self.text.split("\n")[max(line - 2, 0) : line])
        if "\xa0" in near:
            message += " There is a no-break space there: type a plain one."
        elif "\ufffd" in near:
            message += " There is a byte there that is not UTF-8: save the file as UTF-8."
        return InputError(message)

    def error_at(self, words: tuple[str, ...], problem: str) -> InputError:
        """At the last of these words, each looked for after the one before."""
        place = 0
        for word in words:
            place = max(place, self.text.find(word, place))
        return self.error(self.text.count("\n", 0, place) + 1, problem)

    def refuse_merge_conflict(self) -> None:
        if self.text.startswith("<<<<<<< ") or "\n<<<<<<< " in self.text:
            raise self.error_at(("<<<<<<< ",), "a merge conflict was left in the file")

    def toml(self, wheels: bool = True) -> Table:
        try:
            return parse_toml(self.text if wheels else re.sub(_WHEEL, "\n", self.text))
        except TomlError as error:
            problem, _, place = str(error).partition(" (at ")
            line = re.match(r"line (\d+)", place)
            last = self.text.rstrip("\n").count("\n") + 1
            raise self.error(int(line[1]) if line else last, f"not valid TOML: {problem}") from None

    def get(self, table: Table, keys: str, kind: type[_T], near: str = "") -> _T:
        """The value at a dotted path of keys, or an empty one. `near` helps to find its line."""
        first, _, rest = keys.partition(".")
        if rest:
            return self.get(self.get(table, first, dict, near), rest, kind, near or first)
        return self.typed(table.get(first, kind()), kind, first, near)

    def items(self, table: Table, keys: str, kind: type[_T], near: str = "") -> list[_T]:
        key = keys.rpartition(".")[2]
        return [self.typed(each, kind, key, near) for each in self.get(table, keys, list, near)]

    def typed(self, value: Any, kind: type[_T], key: str, near: str = "") -> _T:
        if not isinstance(value, kind):
            raise self.error_at((near, key), f"{key} has {shown(value)} in place of {_TYPES[kind]}")
        return value


def shown(value: object) -> str:
    """A value for a message. It is cut at a space, as a part of a secret would not be hidden."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:120].rpartition(' ')[0]} ...".lstrip()
