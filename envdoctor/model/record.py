"""Frozen dataclasses that are cheap to define."""

from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from threading import RLock
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda function: function


_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def record(cls: type[_T]) -> type[_T]:
    """Like `@dataclass(frozen=True)`, which compiles six methods for every class at each start.

    With nearly two hundred classes that would be a large part of a run. These share theirs, and
    as a run uses only half of them, each is completed on its first use.
    """
    kind: Any = cls
    kind.__repr__, kind.__eq__, kind.__hash__ = _repr, _equals, _hash
    kind.__setattr__ = kind.__delattr__ = _refuse
    kind.__init__ = _Deferred(kind, "__init__")
    kind.__dataclass_fields__ = _Deferred(kind, "__dataclass_fields__")
    return cls


class _Deferred:
    """Stands for an attribute of a class until that is asked for."""

    _lock = RLock()

    def __init__(self, kind: type, name: str) -> None:
        self._kind, self._name = kind, name

    def __get__(self, instance: object, owner: object = None) -> Any:
        with self._lock:
            if isinstance(vars(self._kind)["__init__"], _Deferred):
                _complete(self._kind)
        value = vars(self._kind)[self._name]
        return value.__get__(instance, owner) if self._name == "__init__" else value


def _complete(kind: Any) -> None:
    kind.__doc__ = kind.__doc__ or kind.__name__  # or dataclass works out a signature
    dataclass(kind, init=False, repr=False, eq=False)
    kind.__dataclass_params__.frozen = True
    parts: tuple[Any, ...] = fields(kind)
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
