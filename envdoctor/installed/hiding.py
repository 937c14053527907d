"""Tells how a file of the user's, which hides a module, differs from that module."""

import ast
import os
import re
from collections.abc import Iterator
from itertools import count

from envdoctor.facts.python import normalised
from envdoctor.facts.python_installs import HiddenModule
from envdoctor.host import Host
from envdoctor.installed.editables import project_names
from envdoctor.installed.modules import COMPILED
from envdoctor.installed.sources import parsed, plain_imports, python_files

_MAX_FOLDERS = 200  # of a package, searched for an extension module


class Folder:
    """A folder that Python searches first."""

    def __init__(self, host: Host, path: str) -> None:
        self._host, self._path = host, path
        self._texts = python_files(host, path)
        self.imported = plain_imports(self._texts.values())

    def describe(
        self, name: str, path: str, hides: str, standard: bool, distributions: list[str]
    ) -> HiddenModule:
        host = self._host
        projects = project_names(host, self._path)
        used_by, lacks = self._use(name, path)
        return HiddenModule(
            name,
            path,
            hides,
            standard,
            own_project=not projects.isdisjoint([normalised(name), *distributions]),
            unbuilt=is_unbuilt(host, path, hides),
            lacks=lacks,
            used_by=used_by,
            free_name=free_name(host, path),
        )

    def _use(self, name: str, path: str) -> tuple[str, str]:
        """A file that imports the module, and a name that it takes and the module lacks."""
        imports = re.compile(rf"(?m)^\s*(from|import)\b.*\b{name}\b").search
        trees = {file: parsed(text) for file, text in self._texts.items() if imports(text)}
        taken = {file: set(_names_taken(tree, name)) for file, tree in trees.items() if tree}
        taken = {file: names for file, names in taken.items() if names}
        defined = self._defined(path) if taken else None
        for file, names in taken.items():
            # A script that imports itself has defined nothing yet.
            lacking = names - {""} - (set() if file == path else defined or set())
            if lacking and (defined is not None or file == path):
                return file, min(lacking)
        return next(iter(taken), ""), ""

    def _defined(self, path: str) -> set[str] | None:
        """Every name that a module may have. None if that cannot be told."""
        is_package = self._host.is_dir(path)
        text = self._host.text(os.path.join(path, "__init__.py") if is_package else path)
        tree = parsed(text)
        if not tree or re.search(r"import \*|__getattr__|globals\(\)|sys\.modules", text):
            return None
        names = {each.partition(".")[0] for each in self._host.names(path)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.alias):
                names.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
        return names | {"__file__", "__name__", "__path__", "__doc__", "__dict__", "__spec__"}


def free_name(host: Host, path: str) -> str:
    """A path that a module can be renamed to. No file or package has that module's name."""
    folder, file = os.path.split(path)
    name, dot, ending = file.partition(".")
    taken = {each.partition(".")[0] for each in host.names(folder)}
    names = (f"my_{name}{number if number > 1 else ''}" for number in count(1))
    return os.path.join(folder, next(each for each in names if each not in taken) + dot + ending)


def is_unbuilt(host: Host, own: str, real: str) -> bool:
    """Whether the real package has extension modules, and the user's folder has none."""
    return host.is_dir(own) and _is_built(host, real) and not _is_built(host, own)


def _is_built(host: Host, package: str) -> bool:
    folders = [package]
    for folder in folders:  # the list grows, breadth first
        names = host.names(folder)
        if any(name.endswith(COMPILED) for name in names):
            return True
        inner = (os.path.join(folder, name) for name in names if name.isidentifier())
        folders += list(filter(host.is_dir, inner))[: _MAX_FOLDERS - len(folders)]
    return False


def _names_taken(tree: ast.Module, module: str) -> Iterator[str]:
    """The names that a file takes from a module, and "" for importing it at all."""
    aliases = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and not node.level:
            top, _, rest = (node.module or "").partition(".")
            if top == module:
                yield from (rest.partition(".")[0] or each.name.strip("*") for each in node.names)
        elif isinstance(node, ast.Import):
            for each in node.names:
                top, _, rest = each.name.partition(".")
                if top == module:
                    yield rest.partition(".")[0]
                    aliases.add("" if rest and each.asname else each.asname or top)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            if node.value.id in aliases and isinstance(node.ctx, ast.Load):
                yield node.attr
