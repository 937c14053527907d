"""A job's needs and policy, from --need, keyword arguments and [tool.envdoctor]."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from envdoctor.host import Host
from envdoctor.host.pyproject import nearest_pyproject
from envdoctor.model.diagnosis import FAIL_ON
from envdoctor.model.errors import InputError, suggestion
from envdoctor.model.sizes import KIB, parse_size
from envdoctor.model.target import Needs, Policy

NEEDS = ("gpus", "gpu_memory", "memory", "shm", "disk")
SETTINGS = (*NEEDS, "ignore", "require", "fail_on", "lock")


class Config(NamedTuple):
    needs: Needs = Needs()
    policy: Policy = Policy()
    locks: tuple[str, ...] = ()


def parse_need_flags(flags: Iterable[str]) -> dict[str, Any]:
    """Read "gpus=8,shm=16G,disk=/ckpt:500G". A path may hold commas and colons."""
    given: dict[str, Any] = {}
    for item in (item for flag in flags for item in re.split(r",(?=\s*[\w-]+\s*=|\s*$)", flag)):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not key and not equals:
            continue
        if not equals:
            raise InputError(f"--need takes NAME=VALUE, like gpus=8,shm=16G; not {item!r}.")
        if (key := _key(key, NEEDS)) == "disk":
            given.setdefault("disk", {}).update(_disks(value))
        else:
            given[key] = value
    return given


def with_needs(needs: Needs, given: Mapping[str, Any], folder: str | None) -> Needs:
    """Override `needs` with the given ones. A relative disk path starts at `folder`."""
    for name, value in given.items():
        key = _key(name, NEEDS)
        if value is None:
            continue
        if key == "gpus":
            if not re.fullmatch(r"[0-9]{1,6}", str(value).strip()):
                raise InputError(f"gpus must be a whole number, not {value!r}.")
            value = int(value)
        elif key == "disk":
            disks = _disks(value)
            if urls := [each for each in disks if "://" in str(each)]:
                raise InputError(f"disk takes folders on this machine, and {urls[0]} is a URL.")
            sizes = {_path(path, folder): _size(key, size) for path, size in disks.items()}
            value = {**needs.disk, **sizes}
        else:
            value = _size(key, value)
        needs = replace(needs, **{key: value})
    return needs


def with_policy(
    policy: Policy, ignore: Iterable[str] = (), require: Iterable[str] = (), fail_on: Any = None
) -> Policy:
    """Override a policy with flags. Requiring an id stops ignoring it, and the reverse."""
    ignored, required = _ids(ignore), _ids(require)
    fail_on = str(policy.fail_on if fail_on is None else fail_on).strip().lower()
    if fail_on not in FAIL_ON:
        raise InputError(f"fail_on is error, warning or never, not {fail_on!r}.")
    return Policy(
        _ids([*(id for id in policy.ignore if id not in required), *ignored]),
        _ids([*(id for id in policy.require if id not in ignored), *required]),
        fail_on,
    )


def read_config(host: Host, folder: str | None) -> Config:
    """The nearest [tool.envdoctor] in a pyproject.toml at or above a folder."""
    return host.patiently(lambda: _nearest_config(host, folder))


def _nearest_config(host: Host, folder: str | None) -> Config:
    if not (found := nearest_pyproject(host, folder)):
        return Config()
    try:
        return _config(found.table, os.path.dirname(found.path))
    except InputError as error:
        raise InputError(f"{found.path}: {error}") from None


def _config(table: Mapping[str, Any], folder: str) -> Config:
    given = {_key(name, (*SETTINGS, "profile")): value for name, value in table.items()}
    given.pop("profile", None)  # its probe reads it, where a mistake stops nothing
    waivers, require = given.pop("ignore", {}), given.pop("require", [])
    reasons = _flattened(waivers) if isinstance(waivers, dict) else {"": ""}
    if not all(isinstance(reason, str) and reason.strip() for reason in reasons.values()):
        raise InputError('each ignored id needs a reason: ignore = { "gpu.mixed" = "why" }.')
    if not isinstance(require, list | str):
        raise InputError('require must be a list of ids, like ["limits.shm"].')
    policy = with_policy(Policy(), reasons, require, given.pop("fail_on", None))
    locks = lock_paths(given.pop("lock", []), folder)
    return Config(with_needs(Needs(), given, folder), policy, locks=locks)


def lock_paths(value: Any, folder: str | None) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str | os.PathLike) and str(name).strip() for name in names):
        raise InputError('lock must be a file or a list of files, like lock = "uv.lock".')
    return tuple(_path(name, folder) for name in names)


def _flattened(waivers: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted gpu.mixed as a table within a table."""
    flat = {}
    for name, value in waivers.items():
        inner = value if isinstance(value, dict) else {None: value}
        flat.update({f"{name}.{key}" if key else name: reason for key, reason in inner.items()})
    return flat


def _key(name: str, choices: tuple[str, ...]) -> str:
    key = name.strip().lower().replace("-", "_")
    if key not in choices:
        hint = suggestion(key, choices) or f" The keys are {', '.join(choices)}."
        raise InputError(f"Unknown key {name!r}.{hint}")
    return key


def _ids(ids: Iterable[str]) -> tuple[str, ...]:
    listed = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else ids
    return tuple(dict.fromkeys(str(id).strip().lower() for id in listed if id is not None))


def _disks(value: Any) -> Mapping[Any, Any]:
    """From a mapping, or from "500G", "/ckpt:500G", "/a:1G,/b:2G" or a list of those."""
    if isinstance(value, Mapping):
        return value
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    items = re.sub(r"(:\s?[0-9.]{1,30}\s?[A-Za-z]{0,3}),", "\\1\0", text).split("\0")
    pairs = (item.strip().rpartition(":") for item in items)
    return {path or ".": size for path, _, size in pairs}


def _size(key: str, value: Any) -> int:
    size = parse_size(value)
    # Nobody needs 200 bytes, and a need that small would always be met.
    if 1 < size < KIB and not str(value).strip()[-1].isalpha():
        raise InputError(f"{key} = {value} has no unit. Write it like {value}G.")
    return size


def _path(path: Any, folder: str | None) -> str:
    return os.path.normpath(os.path.join(folder or os.sep, os.path.expanduser(str(path))))
