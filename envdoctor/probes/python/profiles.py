"""Finds projects' own profiles, with no file call for a package that has none."""

import os
from collections.abc import Iterator

from envdoctor.facts.profiles import Profile, Profiles
from envdoctor.facts.python import Package, Packages, normalised
from envdoctor.host.pyproject import Pyproject, nearest_pyproject, pyproject_in
from envdoctor.installed.modules import folder_listing
from envdoctor.model.errors import InputError
from envdoctor.plugin import Absent, Host, Target, known, probe

FOLDER = "envdoctor_profiles"  # beside the packages, so the listing of site-packages shows it
MAX_PROFILES = 200  # in one folder


@probe
def profiles(host: Host, target: Target, packages: Packages | None) -> Profiles | Absent:
    installed = packages or Packages(())
    found = [*_of_tree(host, target, installed)]
    for package in installed.by_name().values():
        found += _of_editable(host, package, installed) if package.source else ()
    for entry in dict.fromkeys(each.location for each in installed.packages):
        if FOLDER in known(folder_listing(host, entry), ()):
            beside = [each for each in installed.packages if each.location == entry]
            found += _in_folder(host, entry, beside, installed)
    first: dict[str, Profile] = {}
    for each in found:
        first.setdefault(each.project, each)
    return Profiles(tuple(first.values())) if first else Absent("no project has a profile")


def _of_tree(host: Host, target: Target, installed: Packages) -> list[Profile]:
    try:
        pyproject = nearest_pyproject(host, target.source or target.cwd)
    except InputError:  # the command itself has refused that file
        return []
    return _in_pyproject(host, pyproject, None, installed)


def _of_editable(host: Host, package: Package, installed: Packages) -> list[Profile]:
    """An editable install copies no data files, so its source tree is read."""
    try:
        pyproject = pyproject_in(host, package.source)
    except InputError as error:
        return [Profile("", package.name, package.source, package.version, problems=(str(error),))]
    roots = (package.source, os.path.join(package.source, "src"))
    return _in_pyproject(host, pyproject, package, installed) or [
        each for root in roots for each in _in_folder(host, root, [package], installed)
    ]


def _in_pyproject(
    host: Host, pyproject: Pyproject | None, owner: Package | None, installed: Packages
) -> list[Profile]:
    settings = {key.lower(): each for key, each in pyproject.table.items()} if pyproject else {}
    if not pyproject or "profile" not in settings:
        return []
    from envdoctor.profiles.files import profile_of_tree

    return [profile_of_tree(host, pyproject, settings["profile"], owner, installed)]


def _in_folder(
    host: Host, root: str, owners: list[Package], installed: Packages
) -> Iterator[Profile]:
    folder = os.path.join(root, FOLDER)
    names = sorted(e for e in host.names(folder) if e.endswith(".toml") and e[0] != ".")
    if rest := names[MAX_PROFILES:]:
        name = rest[0].removesuffix(".toml")
        problem = f"its folder has {len(names)} profiles, and only {MAX_PROFILES} are read"
        yield Profile(name, normalised(name), os.path.join(folder, rest[0]), problems=(problem,))
    for name in names[:MAX_PROFILES]:
        from envdoctor.profiles.files import profile_of_package

        profile = profile_of_package(host, os.path.join(folder, name), owners)
        imported = installed.get(profile.project)
        if imported is None or imported in owners:  # another copy may come first on sys.path
            yield profile
