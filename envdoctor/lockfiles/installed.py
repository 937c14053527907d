"""Holds one wanted package against what is installed."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from envdoctor.facts.locks import Difference
from envdoctor.facts.python import Interpreter, Package, Packages
from envdoctor.host import Host
from envdoctor.lockfiles.markers import Markers, allows, same_version
from envdoctor.lockfiles.model import Machine, Want
from envdoctor.lockfiles.sources import (
    is_archive,
    is_repository,
    local_path,
    pip_words,
    plain_address,
)
from envdoctor.model.fact import Absent
from envdoctor.model.paths import is_within

# Environments are made with these, whatever a file says.
SEEDS = frozenset({"pip", "setuptools", "wheel", "uv"})


class Installed:
    """An environment. Without a `host` it is a snapshot's, and has only what that recorded."""

    def __init__(
        self,
        interpreter: Interpreter,
        packages: Packages,
        host: Host | None,
        requirements: Callable[[Package, str], Sequence[str] | None],
    ) -> None:
        """`requirements` gives a package's Requires-Dist, with those of an extra, if known."""
        packages = _without_leftovers(host, packages) if host else packages
        self.interpreter, self.packages, self.host = interpreter, packages, host
        self.by_name, self.requirements = packages.by_name(), requirements
        versions = {name: each.version for name, each in self.by_name.items()}
        self.machine = Machine(Markers(interpreter.markers), versions)
        self.unverified: dict[Want, str] = {}
        self.by_name_only: set[Want] = set()

    def find(self, want: Want) -> Package | None:
        if want.name:
            return self.by_name.get(want.name)
        return next((each for each in self.by_name.values() if self._is_from(each, want)), None)

    def difference(self, want: Want, locked: bool) -> Difference | None:
        """`locked`: a checkout does not stand in for a release of the same number."""
        found = self.find(want)
        if not want.name and not found and (not self.host or self._is_foreign(want)):
            self.unverified[want] = f"{want.where} does not say which package it installs"
            return None
        installed = self._misfit(want, found, locked) if found else ""
        if found and not installed:
            return None
        copies = (each for each in self.packages.packages if each.name == want.name)
        # A project's own .egg-info, beside the script, comes before its editable install.
        if want.url and any(not self._misfit(want, each, locked) for each in copies):
            return None
        versions = f"=={want.version}" if want.version else want.specifier
        return Difference(
            want.name or (local_path(want.url) or plain_address(want.url)),
            _wanted(want),
            installed,
            want.where,
            pip_words(want._replace(url="") if self._is_foreign(want) else want),
            want.index_url,
            # pip takes any copy of the same version as good enough, whatever its build or source.
            remove=found.name if found and allows(versions, found.version) else "",
            hidden_by=found.location if found and self._is_in_front(found) else "",
        )

    def is_own(self, package: Package) -> bool:
        """Whether it lies in the environment, and not in another that this one can see."""
        return is_within(package.location, self.interpreter.prefix)

    def _is_in_front(self, package: Package) -> bool:
        python = self.interpreter
        in_user_site = package.location == python.user_site and bool(python.kind)
        outside = in_user_site or package.location in python.python_path
        return outside and not self.is_own(package)

    def _misfit(self, want: Want, found: Package, locked: bool) -> str:
        """What is installed, in words, if that is not what is wanted."""
        if not _fits(want, found.version) and not _fits(want, self._stated_version(found)):
            return found.version or "an unknown version"
        if not want.url:
            url = self._origin(found)[0] if locked and found.from_url else ""
            return self._described(found) if url and not is_archive(url) else ""
        if want.version and not is_repository(want.url) and is_archive(want.url):
            return ""
        if self._is_from(found, want) and self._is_at(found, want.revision):
            return ""
        if not self.host and (found.from_url or found.installer == "conda"):
            if is_repository(want.url) or not found.source:
                self.unverified[want] = f"a snapshot does not say where {found.name} came from"
            return ""
        if self._is_foreign(want):
            self.by_name_only.add(want)
            return ""
        if "${" in want.revision + plain_address(want.url):
            self.unverified[want] = f"{want.where} uses a variable that is not set"
            return ""
        return self._described(found)

    def _is_foreign(self, want: Want) -> bool:
        """Such as the folder where conda's package was built, which `pip freeze` writes."""
        path = local_path(want.url)
        return bool(want.where and path and self.host and not self.host.exists(path))

    def _is_from(self, package: Package, want: Want) -> bool:
        url, _, _, inner = self._origin(package)
        if not (path := local_path(want.url)):
            stated = re.search(r"[#&]subdirectory=([^&]+)", want.url)
            checkout = want.editable and bool(package.source) and package.name == want.name
            same = plain_address(url).lower() == plain_address(want.url).lower()
            return checkout or (
                same and inner.strip("/") == (stated[1] if stated else "").strip("/")
            )
        real = self.host.realpath if self.host else os.path.normpath
        # `setup.py develop` leaves its metadata in the project, and no direct_url.json.
        developed = package.metadata.endswith(".egg-info") and not self.is_own(package)
        if developed and is_within(real(package.location), real(path)):
            return True
        return bool(source := package.source or local_path(url)) and real(source) == real(path)

    def _is_at(self, package: Package, revision: str) -> bool:
        _, commit, requested, _ = self._origin(package)
        # An editable checkout is the user's to move.
        return (
            not revision
            or bool(package.source)
            or revision == requested
            or commit.startswith(revision.lower())
        )

    def _origin(self, package: Package) -> tuple[str, str, str, str]:
        """Its URL, commit, requested revision and subdirectory, from direct_url.json."""
        if self.host and (package.from_url or package.installer == "conda"):
            try:
                data = json.loads(self.host.text(os.path.join(package.metadata, "direct_url.json")))
                vcs = data.get("vcs_info", {})
                return (
                    f"{vcs['vcs']}+{data['url']}" if vcs else str(data["url"]),
                    str(vcs.get("commit_id", "")),
                    str(vcs.get("requested_revision", "")),
                    str(data.get("subdirectory") or ""),
                )
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                pass
        return "", "", "", ""

    def _stated_version(self, package: Package) -> str:
        """Some builders escape the + or ! of a version in the folder's name."""
        text = self.host.text(os.path.join(package.metadata, "METADATA")) if self.host else ""
        match = re.search(r"(?m)^Version: *(\S+)", text)
        return match[1] if match else package.version

    def _described(self, package: Package) -> str:
        url, commit, _, _ = self._origin(package)
        if package.installer == "conda" or not (url or package.source):
            return (
                f"{package.version} from {'conda' if package.installer == 'conda' else 'an index'}"
            )
        return f"{package.version} from {_place(package.source or url, commit)}"


def _without_leftovers(host: Host, packages: Packages) -> Packages:
    """An uninstall may leave a .dist-info without METADATA. Only the doubtful ones are tested."""
    copies = Counter(each.name for each in packages.packages)

    def is_left(each: Package) -> bool:
        doubtful = copies[each.name] > 1 or (each.requirements == () and not each.modules)
        if not (doubtful and each.metadata.endswith(".dist-info")):
            return False
        return isinstance(host.stat(os.path.join(each.metadata, "METADATA")), Absent)

    return replace(packages, packages=tuple(e for e in packages.packages if not is_left(e)))


def _fits(want: Want, version: str) -> bool:
    return (not want.version or same_version(want.version, version)) and allows(
        want.specifier, version
    )


def _wanted(want: Want) -> str:
    versions = want.version or re.sub(r"^==(?=[^=,|]+$)", "", want.specifier).replace("||", " or ")
    if want.url and not (want.version and is_archive(want.url)):
        return f"{versions} from {_place(want.url, want.revision)}".strip()
    return versions


def _place(url: str, revision: str) -> str:
    short = revision[:12] if re.fullmatch(r"[0-9a-f]{40,}", revision) else revision
    return (local_path(url) or plain_address(url)) + (f"@{short}" if short else "")
