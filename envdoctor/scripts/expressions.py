"""Walks an expression: notes the attributes that it uses, and enters the functions it calls."""

import ast
import os
import re
from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import replace
from typing import Any

from envdoctor.model.record import record
from envdoctor.scripts.modules import Chance, Importer, OwnModule
from envdoctor.scripts.notebook import MAGIC
from envdoctor.scripts.plan import Step
from envdoctor.scripts.syntax import Unit
from envdoctor.scripts.values import UNKNOWN, External, Values, is_plain, operate, truth

# They call the function that they are given.
_RUNNERS = ("run", "Fire", "spawn", "launch", "notebook_launcher", "CLI", "cli", "exit")
_SHELLS = r"os\.system|subprocess\.(?:run|call|check_call|check_output)"
# The child repeats no call, though a later import may depend on one of these.
_ADDS_MODULES = (
    r"pyximport\.install|\w*rootutils\.setup_root|clr\.AddReference|jpype\.startJVM"
    r"|sys\.meta_path\.\w+|.*\.(?:SimulationApp|AppLauncher)"
)
_PREPARES_ALL = (
    r"ctypes\.(?:CDLL|cdll\.LoadLibrary)|os\.(?:add_dll_directory|environ\.update)|.*load_dotenv"
)
_PREPARES = r"\.(?:setup|configure|init\w*|require\w*|use|set_\w+|load\w*)$"
_CHANGE_AS_THEY_RUN = ("sys", "builtins", "__main__")
# A value with a path in it could make a package run the user's files.
_HARMLESS_VALUE, _LOADS_CODE = r"[\w.,:=+ -]{0,200}", r"LD_|DYLD_|PYTHON|PATH$"


@record
class Scope:
    module: OwnModule
    unit: Unit
    names: MutableMapping[str, Any]
    chance: Chance

    def at_most(self, chance: Chance) -> "Scope":
        return replace(self, chance=min(chance, self.chance))

    def inner(self) -> "Scope":
        return replace(self, names=ChainMap({}, self.names))


class Function:
    def __init__(self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: Scope) -> None:
        self.node, self.scope, self.chance = node, scope, -1
        self.result: Any = UNKNOWN


class Class:
    """It also stands for its instances."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.members = members


class Expressions:
    """`enter(function, chance, owner)` walks a function's body, and `run` a whole file."""

    def __init__(
        self,
        importer: Importer,
        values: Values,
        enter: Callable[[Function, Chance, Class | None], Any],
        run: Callable[[str, Scope], None],
    ) -> None:
        self._importer, self._values, self._enter, self._run = importer, values, enter, run

    def value(self, node: Any, scope: Scope) -> Any:
        """What the expression gives, or UNKNOWN."""
        return self._values.of(self.reference(node, scope))

    def reference(self, node: Any, scope: Scope) -> Any:
        kind = type(node).__name__
        if kind == "Constant":
            return node.value
        if kind == "Name":
            if node.id in scope.module.changing:
                return UNKNOWN
            unbound = False if node.id == "TYPE_CHECKING" else External("", (node.id,))
            return scope.names.get(node.id, unbound)
        if kind == "Attribute":
            return self._attribute(self.value(node.value, scope), node.attr, scope)
        if kind == "Call":
            return self._call(node, scope)
        if kind == "BoolOp":
            return self._either(node, scope)
        if kind == "IfExp":
            holds = truth(self.value(node.test, scope))
            if holds is not None:
                return self.value(node.body if holds else node.orelse, scope)
        if kind in ("IfExp", "Lambda", "ListComp", "SetComp", "DictComp", "GeneratorExp"):
            return UNKNOWN
        if kind == "Slice":
            parts = [each and self.value(each, scope) for each in (node.lower, node.upper)]
            return UNKNOWN if node.step else slice(*parts)
        if kind == "NamedExpr":
            scope.names[node.target.id] = UNKNOWN
        inner = (e for e in ast.iter_child_nodes(node) if isinstance(e, ast.expr | ast.slice))
        return self._combined(node, kind, [self.value(each, scope) for each in inner])

    def set_variable(self, name: Any, value: Any, scope: Scope, unless_set: bool = False) -> None:
        plain = isinstance(name, str) and isinstance(value, str) and name.isidentifier()
        if plain and re.fullmatch(_HARMLESS_VALUE, value) and not re.search(_LOADS_CODE, name):
            step = Step("setenv", "default" if unless_set else "", name, value)
            self._importer.note(step, scope.chance)
            if scope.chance is Chance.SURE:
                return
        self._importer.prepared[""] = (
            f"the setting of {name if isinstance(name, str) else 'a variable'}"
        )

    def _combined(self, node: Any, kind: str, parts: list[Any]) -> Any:
        if kind in ("Tuple", "List", "Set"):
            return tuple(parts) if all(map(is_plain, parts)) else UNKNOWN
        if kind == "Index" or (kind == "FormattedValue" and len(parts) == 1):
            return parts[0]
        if kind == "JoinedStr" and all(map(is_plain, parts)):
            return "".join(map(str, parts))[:4096]
        if kind == "UnaryOp" and isinstance(node.op, ast.Not) and is_plain(parts[0]):
            return not parts[0]
        if kind == "Compare" and len(parts) == 2:
            return operate(type(node.ops[0]).__name__, *parts)
        return operate(type(node.op).__name__ if kind == "BinOp" else kind, *parts)

    def _either(self, node: ast.BoolOp, scope: Scope) -> Any:
        stops_at, sure, value = isinstance(node.op, ast.Or), True, UNKNOWN
        for each in node.values:
            value = self.value(each, scope if sure else scope.at_most(Chance.OPTIONAL))
            if truth(value) is stops_at:
                return value if sure or isinstance(value, bool) else UNKNOWN
            sure = sure and is_plain(value)
        return value if sure else UNKNOWN

    def _attribute(self, holder: Any, name: str, scope: Scope) -> Any:
        if isinstance(holder, OwnModule):
            return self._importer.attribute(holder, name, scope.chance)
        if isinstance(holder, Class):
            return member if isinstance(member := holder.members.get(name), Function) else UNKNOWN
        if not isinstance(holder, External):
            return self._values.attribute(holder, name)
        found = External(holder.module, (*holder.names, name))
        if holder.module and holder.module not in _CHANGE_AS_THEY_RUN:
            self._importer.note(
                Step("attribute", found.module, ".".join(found.names)), scope.chance
            )
        return found

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        holder, method = UNKNOWN, ""
        if isinstance(node.func, ast.Attribute):
            holder, method = self.value(node.func.value, scope), node.func.attr
            called = self._attribute(holder, method, scope)
        else:
            called = self.value(node.func, scope)
        arguments = [self.value(each, scope) for each in node.args]
        named = [self.value(each.value, scope) for each in node.keywords]
        if isinstance(called, Function):
            return self._enter(called, scope.chance, holder if isinstance(holder, Class) else None)
        if isinstance(called, Class):
            if isinstance(start := called.members.get("__init__"), Function):
                self._enter(start, scope.chance, called)
            return called
        if not isinstance(called, External):
            return self._values.method(holder, method, arguments)
        if called.dotted.rpartition(".")[2] in _RUNNERS:
            for each in [each for each in (*arguments, *named) if isinstance(each, Function)][:1]:
                self._enter(each, scope.chance, None)
        if re.fullmatch(_SHELLS, called.dotted) or called.dotted == "pip.main":
            words = (e.value for e in ast.walk(node) if isinstance(e, ast.Constant))
            self._importer.shell(" ".join([called.module, *map(str, words)]))
        if re.fullmatch(_ADDS_MODULES, called.dotted):
            self._importer.plan.setup.append(f"{called.dotted}()")
        elif re.fullmatch(_PREPARES_ALL, called.dotted):
            self._importer.prepared[""] = f"{called.dotted}()"
        elif re.search(_PREPARES, called.dotted):
            self._importer.prepared[called.module.partition(".")[0]] = f"{called.dotted}()"
        if arguments:
            return self._effect(called.dotted, arguments, scope)
        return self._values.call(called.dotted, [])

    def _effect(self, name: str, arguments: list[Any], scope: Scope) -> Any:
        first, last = arguments[0], arguments[-1]
        if name in ("sys.path.insert", "sys.path.append", "sys.path.extend", "site.addsitedir"):
            self.add_to_path(last, first=name.endswith("insert") and first in (0, 1))
        elif name == "os.environ.setdefault":
            self.set_variable(first, last, scope, unless_set=True)
        elif name == "sys.modules.setdefault" and isinstance(first, str):
            self._importer.note(Step("patch", "sys.modules", first), Chance.SURE)
        elif name == "pytest.importorskip" and isinstance(first, str):
            self._importer.skipped.add(first.partition(".")[0])
        elif name == MAGIC:
            self._magic(first, last, scope)
        elif name in ("importlib.import_module", "__import__") and isinstance(first, str):
            if all(part.isidentifier() for part in first.split(".")):
                module = self._importer.module(first, scope.chance)
                return module if name != "__import__" else UNKNOWN
        return self._values.call(name, arguments)

    def add_to_path(self, folders: Any, first: bool) -> None:
        project = self._importer.project
        for folder in folders if isinstance(folders, tuple) else (folders,):
            if not isinstance(folder, str | os.PathLike) or "\0" in str(folder):
                self._importer.plan.setup.append("a change to sys.path")
            elif first:
                project.first.insert(0, self._values.absolute(str(folder)))
            else:
                project.last.append(self._values.absolute(str(folder)))

    def _magic(self, name: Any, rest: Any, scope: Scope) -> None:
        words = [word for word in str(rest).split() if word[0] != "-"] or [""]
        if name in ("!", "pip", "conda", "mamba", "uv", "system", "sx"):
            self._importer.shell(f"{name} {rest}")
        elif name in ("load_ext", "reload_ext") and words[0] not in ("autoreload", "storemagic"):
            self._effect("__import__", [words[0]], scope)
        elif name == "matplotlib":
            self._importer.module("matplotlib", scope.chance)
        elif name == "writefile":
            self._importer.skipped.add(re.split(r"[/.]", words[0].removeprefix("./"))[0])
        elif name == "cd":
            self.add_to_path(words[0].strip("\"'"), first=True)
            self._importer.plan.setup.append("%cd")
        elif name == "run":
            self._run(self._values.absolute(words[0].strip("\"'")), scope)
        elif name == "env" and (found := re.fullmatch(r"(\w+)[= ] *(.*)", str(rest))):
            self.set_variable(found[1], found[2], scope)
