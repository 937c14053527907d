"""Reads a profile from its file or from pyproject.toml, and ties it to its project."""

import os
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import webencodings

from envdoctor import catalogue
from envdoctor.data import parse_toml
from envdoctor.facts.profiles import Profile
from envdoctor.facts.python import Package, Packages, normalised, project_of
from envdoctor.facts.python_requirements import required_name
from envdoctor.host import Host
from envdoctor.host.pyproject import Pyproject
from envdoctor.profiles.parse import parse_profile

MAX_PROFILE = 64 << 10


def profile_of_package(host: Host, path: str, owners: list[Package]) -> Profile:
    """The profile in NAME.toml, which must be that of one of `owners`."""
    name = os.path.basename(path).removesuffix(".toml")
    profile, others = _read(host, Profile(name, normalised(name), path))
    patterns = (profile.project, *others)
    named = [each for each in owners if any(fnmatchcase(each.name, p) for p in patterns)]
    named += [each for each in owners if project_of(each.name) == profile.project]
    if not named:
        problem = f"{profile.project} is not installed beside it. Set project to its distribution"
        return Profile(name, profile.project, path, problems=(*profile.problems, problem)[:1])
    return _of(profile, named[0].name, named[0].version, named[0].requirements or ())


def profile_of_tree(
    host: Host, pyproject: Pyproject, setting: Any, owner: Package | None, installed: Packages
) -> Profile:
    """From tool.envdoctor.profile. `owner` is the editable install; None for the user's tree."""
    folder = os.path.dirname(pyproject.path)
    stated = pyproject.project if isinstance(pyproject.project, dict) else {}
    project = owner.name if owner else normalised(str(stated.get("name") or "this-project"))
    profile = Profile(project.replace("-", "_"), project, pyproject.path, in_tree=owner is None)
    if isinstance(setting, dict):
        profile = parse_profile(setting, profile)[0]
    elif path := _file_in(host, folder, setting):
        name = os.path.basename(path).removesuffix(".toml")
        project = project if owner or "name" in stated else normalised(name)
        profile = _read(host, replace(profile, name=name, project=project, path=path))[0]
    else:
        problem = "tool.envdoctor.profile must be a table, or name a .toml file in this tree"
        profile = replace(profile, problems=(problem,))
    package = owner or installed.get(profile.project) or Package(profile.project, "")
    version = package.version if owner else str(stated.get("version") or package.version)
    listed = stated.get("dependencies")
    needed = map(str, listed) if isinstance(listed, list) else package.requirements or ()
    return _of(profile, package.name, version, needed)


def _file_in(host: Host, folder: str, setting: Any) -> str:
    """Empty unless it names a TOML file that lies in the folder, after links too."""
    if not (isinstance(setting, str) and setting.endswith(".toml") and setting.isprintable()):
        return ""
    path = os.path.normpath(os.path.join(folder, setting))
    return path if host.realpath(path).startswith(os.path.join(host.realpath(folder), "")) else ""


def _read(host: Host, blank: Profile) -> tuple[Profile, tuple[str, ...]]:
    raw = host.read_head(blank.path, MAX_PROFILE + 1)
    if not isinstance(raw, bytes):
        problem = raw.reason or "there is no such file"
    elif len(raw) > MAX_PROFILE:
        problem = f"it is larger than {MAX_PROFILE >> 10} KiB"
    else:
        try:
            return parse_profile(parse_toml(webencodings.decode(raw, "utf-8")[0]), blank)
        except ValueError as error:
            problem = f"it is not valid TOML: {str(error)[:200]}"
    return replace(blank, problems=(problem,)), ()


def _of(profile: Profile, project: str, version: str, requirements: Iterable[str]) -> Profile:
    """Unless it names its frameworks, they are those that it always requires."""
    required = {project_of(required_name(each)) for each in requirements if "extra" not in each}
    usual = tuple(each.name for each in catalogue.frameworks() if each.project in required)
    needs = replace(profile.needs, frameworks=profile.needs.frameworks or usual)
    return replace(profile, project=project, version=version, needs=needs)
