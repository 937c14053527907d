"""Makes the facts of the environment that a plan would leave."""

import fnmatch
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from envdoctor import catalogue
from envdoctor.api.install.environment import Environment, with_python
from envdoctor.api.install.facts import environment_facts, rules, with_facts
from envdoctor.building.plan import CannotCheck
from envdoctor.engine.inject import Values
from envdoctor.facts.conda import CondaPackages
from envdoctor.facts.install import Change, Install
from envdoctor.facts.pins import BuildReader, Pin
from envdoctor.facts.profiles import Profiles
from envdoctor.facts.python import Frameworks, Package, Packages, normalised, project_of
from envdoctor.facts.python_files import Extensions, Overlap, Overlaps
from envdoctor.facts.python_requirements import required_name
from envdoctor.installing import files
from envdoctor.installing.clashes import find_clashes
from envdoctor.installing.installer import Installer, Workspace
from envdoctor.installing.offline import local_wheel
from envdoctor.installing.overlay import Overlay
from envdoctor.installing.plan import Incoming, Plan, Refused
from envdoctor.installing.torch_users import linked_to_torch
from envdoctor.model.errors import InputError
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Snapshot

_BUILD_FAILED = r"(?:Failed to (?:download and )?build `|Failed building wheel for )([\w.-]+)"
_METADATA_FAILED = r"did not run successfully|metadata-generation-failed|BackendUnavailable"
_TAKEN_UP = (
    r"(?m)^(?:Collecting ([\w.-]+)|Processing .*/([\w.-]+?)-\d\S*\.(?:gz|zip)|Processing|Obtaining)"
)


@dataclass
class Outcome:
    after: Snapshot
    install: Install
    plan: Plan = field(default_factory=Plan)
    unverified: list[str] = field(default_factory=list)  # each makes the exit status 3
    not_checked: list[str] = field(default_factory=list)


def failed_build(output: str) -> str:
    """The package whose build the installer's output says has failed."""
    if named := re.search(_BUILD_FAILED, output):
        return normalised(named[1])
    # While it resolves, pip does not name it. It is the last that pip took up.
    taken_up = re.findall(_TAKEN_UP, output) if re.search(_METADATA_FAILED, output) else []
    return normalised("".join(taken_up[-1])) if taken_up else ""


class Result:
    """Without an installer, only wheels on this machine have their files read."""

    def __init__(
        self,
        workspace: Workspace,
        environment: Environment,
        plan: Plan,
        installer: Installer | None,
    ) -> None:
        self._workspace, self._host, self._installer = workspace, workspace.host, installer
        self._env, self._plan = environment, plan
        self._python, self._site = environment.python, environment.site
        if plan.python and (environment.apart or plan.python.cut(2) != self._python.version.cut(2)):
            self._python, self._site = with_python(self._python, plan.python)
        self._folders: dict[str, list[str]] = {}  # by the names of those whose files are at hand
        self._partial: dict[str, str] = {}  # of large wheels, of which a few files are read
        self._outcome = Outcome(environment.before, Install(""), plan)

    def outcome(self) -> Outcome:
        incoming = self._plan.incoming
        self._fetch([each for each in incoming if not each.is_large])
        self._fetch(self._numpy_users())
        view, after = self._view()
        torch = next((each for each in incoming if each.pin.name == "torch"), None)
        users: list[Package] = []
        if torch and "torch" not in self._folders and not self._outcome.install.failure:
            # Only torch's own libraries can tell whether these still load.
            if users := list(linked_to_torch(view, _packages(after))):
                self._fetch([torch])
                view, after = self._view()
        users = [] if "torch" in self._folders else users
        return self._described(view, self._completed(after), users)

    def _fetch(self, wanted: Sequence[Incoming]) -> None:
        if not wanted or self._outcome.install.failure:
            return
        names = [each.pin.name for each in wanted]
        if not self._installer:
            self._folders |= {e.pin.name: [f] for e in wanted if (f := self._unpacked(e, True))}
            return
        more = f" and {len(names) - 1} more" if names[1:] else ""
        self._host.progress(f"Fetching {names[0]}{more} into a temporary folder")
        try:
            folders = self._installer.fetch(wanted, self._env.python)
        except Refused as error:
            # The dry run has found them all, so only a build can fail in the real install too.
            if failed_build(str(error)) or re.search(_METADATA_FAILED, str(error)):
                self._outcome.install = Install("", failure=str(error))
            else:
                said = " ".join(str(error).split())[-300:]
                self._outcome.unverified.append(f"the files were not fetched: {said}")
        except CannotCheck as error:
            self._outcome.unverified.append(f"the files were not fetched: {error}")
        else:
            if self._plan.removed_files is None:
                indexed = [each.pin.name for each in wanted if not each.direct]
                files.forget_origins(self._host, folders, indexed)
            self._folders |= dict.fromkeys(names, folders)

    def _unpacked(self, package: Incoming, whole: bool) -> str:
        if not (wheel := local_wheel(self._host, package)):
            return ""
        try:
            files.unpack(wheel, folder := self._workspace.scratch.new_folder("wheel"), whole)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise InputError(f"Cannot unpack {wheel}: {error}.") from None
        return folder

    def _numpy_users(self) -> list[Incoming]:
        """A snapshot under NumPy 1 does not say what its packages were built for."""
        old = self._env.packages.get("numpy")
        new = next((e.pin.version for e in self._plan.incoming if e.pin.name == "numpy"), "1")
        if not (self._env.saved_site and old and old.version[0] == "1" and new[0] != "1"):
            return []
        going = {each.name for each in self._outgoing()}
        users = [
            Incoming(Pin(each.name, each.version))
            for each in self._env.packages.by_name().values()
            if each.name not in going and "numpy" in map(required_name, each.requirements or ())
        ]
        if users and not self._installer:
            self._outcome.unverified.append("the snapshot does not say what was built for NumPy 1")
        return [each for each in users if not each.is_large and "+" not in each.pin.version]

    def _outgoing(self) -> list[Package]:
        plan, python = self._plan, self._env.python
        listed = [
            each for each in self._env.packages.packages if each.location not in python.python_path
        ]
        if plan.removed_files is not None:
            folders = set(map(os.path.dirname, plan.removed_files)) | set(plan.removed_files)
            return [each for each in listed if each.metadata in folders]
        names = {*plan.removed, *plan.rebuilt, *(each.pin.name for each in plan.incoming)}
        return [each for each in Packages(tuple(listed)).by_name().values() if each.name in names]

    def _view(self) -> tuple[Overlay, Snapshot]:
        outgoing = self._outgoing()
        removed = [path for each in outgoing for path in files.installed_files(self._host, each)]
        added = [stubs := self._workspace.scratch.new_folder("metadata")]
        for each in self._plan.incoming:
            pin, by_conda = each.pin, "conda" if each.pin.conda_build else "pip"
            if pin.name in self._folders:
                continue
            if pin.name not in self._partial:
                self._partial[pin.name] = self._unpacked(each, whole=False)
            if not self._partial[pin.name]:
                package = Package(pin.name, pin.version, installer=by_conda)
                package = replace(package, requirements=pin.requirements)
                files.write_metadata(stubs, replace(package, requires_python=each.requires_python))
        added += filter(None, self._partial.values())
        added += dict.fromkeys(folder for each in self._folders.values() for folder in each)
        view = Overlay(self._host, self._site, added, [*removed, *(self._plan.removed_files or ())])
        after = environment_facts(view, self._env.target, self._python, self._env.machine)
        if self._plan.conda and isinstance(packages := after.get(Packages), Packages):
            after = with_facts(after, view.without_overwritten(packages))
        return view, after

    def _completed(self, after: Snapshot) -> Snapshot:
        """Add what the probes cannot read, for packages of which only the metadata is at hand."""
        before, plan = self._env.before, self._plan
        pins = [each.pin for each in plan.incoming]
        pins += [Pin(name, new) for name, _, new in plan.others if new]
        unread = {e.pin.name for e in plan.incoming if not self._is_read(e.pin.name)}
        touched = {project_of(each.name) for each in pins}
        touched |= {project_of(each.name) for each in self._outgoing()}
        frameworks = {each.name: each for each in _frameworks(after).frameworks}
        if self._env.saved_site:
            kept = _frameworks(before).frameworks
            frameworks |= {e.name: e for e in kept if not _is_among(e.name, touched)}
            old, new = (known(each.get(Extensions), Extensions(())) for each in (before, after))
            same = (each for each in old.extensions if project_of(each.package) not in touched)
            merged = {each.package: each for each in (*same, *new.extensions)}
            after = with_facts(after, replace(new, extensions=tuple(merged.values())))
            listed = (known(each.get(Profiles), Profiles(())).profiles for each in (before, after))
            if profiles := {each.project: each for some in listed for each in some}:
                after = with_facts(after, Profiles(tuple(profiles.values())))
        for each in Values(rules(), after).lookup(BuildReader).frameworks(pins):
            read = frameworks.get(each.name)
            if each.package in unread or (plan.conda and each.flavour):
                frameworks[each.name] = replace(each, folder=read.folder if read else "")
        overlaps = known(after.get(Overlaps), Overlaps(()))
        for rivals in _packages(after).rivals():
            names = tuple(each.name for each in rivals)
            last = tuple(each.name for each in pins if each.name in names)
            if len(last) == 1 and names not in (each.packages for each in overlaps.overlaps):
                overlap = Overlap(names, rivals[0].location, on_disk=last)
                overlaps = replace(overlaps, overlaps=(*overlaps.overlaps, overlap))
        if plan.conda and isinstance(conda := after.get(CondaPackages), CondaPackages):
            records = {each.name: each for each in conda.packages} | plan.conda
            after = with_facts(
                after, replace(conda, packages=tuple(filter(None, records.values())))
            )
        return with_facts(after, Frameworks(tuple(frameworks.values())), overlaps)

    def _is_read(self, name: str) -> bool:
        return name in self._folders or bool(self._partial.get(name))

    def _described(self, view: Overlay, after: Snapshot, torch_users: list[Package]) -> Outcome:
        outcome, old, now = self._outcome, self._env.packages, _packages(after)
        outgoing = [each for each in self._outgoing() if each.name not in self._plan.rebuilt]
        names = {each.pin.name for each in self._plan.incoming}
        added = [each for each in now.packages if view.is_added(each.metadata)]
        added = [each for each in added if each.name in names or self._plan.conda]
        left = [each for each in old.packages if each not in outgoing and each.installer != "conda"]
        stranded = left if self._site != self._env.site else []
        by_conda = self._plan.removed_files is not None
        no_python = by_conda and self._env.apart and not self._plan.python
        install = replace(
            outcome.install,
            folder=self._python.prefix if no_python else self._env.saved_site or self._site,
            changes=tuple(self._changes(outgoing, added)),
            builds_before=_frameworks(self._env.before).frameworks,
            builds_after=_frameworks(after).frameworks,
            clashes=tuple(find_clashes(self._host, view, added, outgoing, now)),
            stranded=tuple(each for each in stranded if each.location == self._env.site),
            for_old_torch=tuple(each for each in torch_users if each not in added),
        )
        if unread := sorted(names - {*self._folders}):
            more = f" and {len(unread) - 2} more" if unread[2:] else ""
            outcome.not_checked.append(f"the files of {', '.join(unread[:2])}{more}")
        return replace(outcome, after=after, install=install)

    def _changes(self, outgoing: list[Package], added: list[Package]) -> Iterator[Change]:
        old = {each.name: each.version for each in outgoing}
        new = {each.name: each.version for each in added}
        if not self._plan.conda:
            new = {e.pin.name: e.pin.version or "(from source)" for e in self._plan.incoming} | new
        elif self._site == self._env.site:
            present = self._env.packages.by_name()
            old = {name: present[name].version for name in new if name in present} | old
        yield from (Change(e, old.get(e, ""), new.get(e, "")) for e in sorted({*old, *new}))
        yield from (Change(*each) for each in self._plan.others)


def _packages(snapshot: Snapshot) -> Packages:
    return known(snapshot.get(Packages), Packages(()))


def _frameworks(snapshot: Snapshot) -> Frameworks:
    return known(snapshot.get(Frameworks), Frameworks(()))


def _is_among(framework: str, projects: set[str]) -> bool:
    """Whether one of the projects is the framework or a part of it, such as jaxlib."""
    entry = catalogue.entry(framework)
    return any(fnmatch.filter(projects, each) for each in (entry.project, *entry.install.parts))
