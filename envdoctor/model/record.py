"""Frozen dataclasses that are cheap to define."""

import dataclasses
from dataclasses import KW_ONLY, MISSING, Field, FrozenInstanceError
from functools import cache
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["fields_of", "record", "replace"]

_T = TypeVar("_T")

if TYPE_CHECKING:
    from dataclasses import replace

    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda function: function

    def replace(value, /, **changes):
        """As dataclasses.replace, but a record is copied, not built again field by field."""
        if type(value).__eq__ is not _equals or not changes.keys() <= value.__dict__.keys():
            return dataclasses.replace(value, **changes)
        copy = object.__new__(type(value))
        copy.__dict__.update(value.__dict__, **changes)
        return copy


@dataclass_transform(frozen_default=True)
def record(cls: type[_T]) -> type[_T]:
    """Like `@dataclass(frozen=True)`, which compiles six methods for every class at each start.

    With nearly two hundred classes that would be a large part of a run. These share theirs, get
    their `__init__` on first use, and become true dataclasses only when `dataclasses` asks.
    A record inherits no fields and has no ClassVar.
    """
    kind: Any = cls
    kind.__repr__, kind.__eq__, kind.__hash__ = _repr, _equals, _hash
    kind.__setattr__ = kind.__delattr__ = _refuse
    kind.__init__ = _Deferred(kind, "__init__", _add_init)
    kind.__dataclass_fields__ = _Deferred(kind, "__dataclass_fields__", _make_dataclass)
    return cls


def fields_of(kind: type) -> "tuple[Field[Any], ...]":
    """The fields of a record or any dataclass; none for another class."""
    if vars(kind).get("__eq__") is _equals:
        with _Deferred.lock:
            return _declared(kind)
    return dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()


class _Deferred:
    """Stands for an attribute of a class until that is asked for."""

    lock = RLock()

    def __init__(self, kind: type, name: str, complete: Any) -> None:
        self._kind, self._name, self._complete = kind, name, complete

    def __get__(self, instance: object, owner: object = None) -> Any:
        with self.lock:
            if vars(self._kind)[self._name] is self:
                self._complete(self._kind)
        value = vars(self._kind)[self._name]
        return value.__get__(instance, owner) if self._name == "__init__" else value


@cache
def _declared(kind: Any) -> "tuple[Field[Any], ...]":
    found, by_keyword = [], False
    for name, hint in kind.__annotations__.items():
        if hint is KW_ONLY:
            by_keyword = True
            continue
        given = vars(kind).get(name, MISSING)
        each: Any = given if isinstance(given, Field) else dataclasses.field(default=given)
        each.name, each.type, each.kw_only = name, hint, by_keyword or each.kw_only is True
        found.append(each)
    return tuple(found)


def _make_dataclass(kind: Any) -> None:
    _add_init(kind)  # first, as dataclass takes the declarations off the class
    kind.__doc__ = kind.__doc__ or kind.__name__  # or dataclass works out a signature
    dataclasses.dataclass(kind, init=False, repr=False, eq=False)
    kind.__dataclass_params__.frozen = True


def _add_init(kind: Any) -> None:
    parts: tuple[Any, ...] = _declared(kind)
    positional = tuple(each.name for each in parts if not each.kw_only)
    defaults = {each.name: each.default for each in parts}
    unset = {each.name: each.default_factory for each in parts if each.default is MISSING}

    def __init__(self: Any, /, *values: Any, **named: Any) -> None:
        state, count = self.__dict__, len(values)
        state |= defaults
        state |= zip(positional, values)  # noqa: B905 (a keyword would double the cost)
        wrong = count > len(positional)
        if named:
            state |= named
            wrong |= len(state) > len(defaults) or not named.keys().isdisjoint(positional[:count])
        if wrong:
            raise TypeError(f"{kind.__name__}() takes {', '.join(defaults)}, each at most once")
        for name in unset:
            if state[name] is MISSING:
                if unset[name] is MISSING:
                    raise TypeError(f"{kind.__name__}() is missing {name}")
                state[name] = unset[name]()

    kind.__init__ = __init__


def _repr(self: Any) -> str:
    shown = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
    return f"{type(self).__qualname__}({shown})"


def _equals(self: Any, other: Any) -> Any:
    return self.__dict__ == other.__dict__ if type(self) is type(other) else NotImplemented


def _hash(self: Any) -> int:
    return hash(tuple(self.__dict__.values()))


def _refuse(self: Any, name: str, value: Any = None) -> None:
    raise FrozenInstanceError(f"cannot change {name} of a {type(self).__name__}")
