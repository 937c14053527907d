"""Compares an environment with a file of any kind."""

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.facts.conda import CondaPackages
from envdoctor.facts.locks import Difference, Lock, Sync
from envdoctor.facts.pins import Pin
from envdoctor.facts.python import Package, is_numerical
from envdoctor.facts.python_demands import extras_of
from envdoctor.facts.python_requirements import parse_requirement
from envdoctor.lockfiles.document import shown
from envdoctor.lockfiles.installed import SEEDS, Installed
from envdoctor.lockfiles.markers import allows
from envdoctor.lockfiles.model import LockFile, Option, Want, applying
from envdoctor.lockfiles.options import options_in_use, tool_options
from envdoctor.lockfiles.sources import parse_want, pip_words

_MAX_KEPT = 20  # pins in one command


def compare(
    file: LockFile,
    chosen: set[Option] | None,
    installed: Installed,
    conda: CondaPackages | None,
    lenient: bool,
) -> Lock:
    """`chosen` is None unless the user named the options. `lenient` is for a job about to start."""
    machine, stated = installed.machine, chosen is not None
    if chosen is None:
        chosen = options_in_use(file, installed, lenient)
        machine.markers.undecided.clear()  # those of options that are not in use do not matter
    listed = list(dict.fromkeys(file.wants(machine, chosen)))
    if file.kind == "pyproject":
        listed = [each for each in listed if each.name not in file.overridden]
    if lenient:  # as after `uv sync --no-install-project`
        members = {each.name for each in chosen if each.kind == "member"}
        listed = [e for e in listed if e.name not in members or e.name in installed.by_name]
    closure = _Closure(file, installed, listed)
    wants = [*listed, *closure.required]
    reached = {found.name if (found := installed.find(e)) else e.name for e in wants}
    if file.kind == "conda":  # `conda compare` looks no further, and an export must pass
        wants = [*listed, *(each for each in closure.required if each.where.endswith("]"))]
    limits = applying(file.constraints, machine)
    wants += [
        each
        for each in limits
        if each.name in installed.by_name and (each.name in reached or file.kind == "constraints")
    ]
    found_differences = {want: installed.difference(want, file.complete) for want in wants}
    differences = [each for each in found_differences.values() if each]
    if file.kind == "pyproject" and not stated:
        needed = file.wants(machine, ())
        certain = {*needed, *_Closure(file, installed, needed).required}
        differences = [
            replace(each, optional=want not in certain)
            for want, each in found_differences.items()
            if each
        ]
    differing = {each.name for each in differences}
    bounded = [e for e in (*listed, *limits) if e.name not in differing and e.name in reached]
    outdated = tuple(_outdated(file, installed, chosen, listed))
    accounted_for = reached | file.own | file.overridden
    python_fits = machine.markers.python_is(file.python)
    platform_fits = any(map(machine.markers.verdict, file.platforms)) or any(
        machine.markers.hold(each) or each in machine.markers.undecided for each in file.platforms
    )
    unverified = [
        *(f"cannot evaluate the marker {shown(e)}" for e in sorted(machine.markers.undecided)),
        *file.unread,
        *closure.unread,
        *filter(None, map(installed.unverified.get, wants)),
    ]
    pinning = [*wants, *(each for each in limits if each.name in reached or not listed)]
    lock = Lock(
        file.path,
        file.kind,
        compared=len({each.name or each.url for each in wants}),
        differences=tuple(_merged(differences, limits)),
        extra=() if file.kind == "constraints" else tuple(_extra(installed, accounted_for)),
        python="" if python_fits else file.python.replace("||", " or "),
        platforms=() if platform_fits else tuple(file.platforms),
        outdated=outdated,
        chosen=tuple(str(each) for each in sorted(chosen) if _is_a_choice(file, each)),
        left_out=tuple(str(each) for each in sorted(file.options.keys() - chosen)),
        by_name_only=tuple(sorted({each.name for each in wants if each in installed.by_name_only})),
        unverified=tuple(dict.fromkeys(unverified)),
        pins=tuple(dict.fromkeys(_pins(file, installed, pinning))),
        sync=Sync(
            file.tool,
            options=tool_options(file, chosen),
            from_file=file.installable,
            relock=file.relock or bool(outdated),
            no_deps=file.complete or closure.disagrees,
            run_in=file.run_in,
            indexes=tuple(file.indexes),
            channels=tuple(file.channels),
            conda_name=file.conda_name,
            keep=() if file.complete else _kept(bounded),
        ),
    )
    if file.kind.startswith("conda"):
        from envdoctor.lockfiles.compare_conda import with_conda

        return with_conda(lock, file, installed, conda)
    return lock


class _Closure:
    """What the installed copies of the listed packages require in turn, as pip follows it."""

    def __init__(self, file: LockFile, installed: Installed, listed: list[Want]) -> None:
        self.required: list[Want] = []
        self.unread: list[str] = []
        self.disagrees = False  # a pinned package does not accept another's pin
        self._installed = installed
        if file.complete or file.kind in ("conda-list", "conda-explicit"):
            return
        pinned = {each.name for each in listed if _pinned_version(each) or each.url}
        pinned |= file.own | file.overridden
        seen: set[tuple[str, str]] = set()
        waiting = list(listed)
        for want in waiting:
            # Another version may require other things.
            if not (package := installed.find(want)) or installed.difference(want, False):
                seen.update((want.name, each) for each in ("", *want.extras))
                continue
            for extra in ("", *want.extras):
                if (package.name, extra) in seen:
                    continue
                seen.add((package.name, extra))
                for need in self._needs(package, extra):
                    if package.installer == "conda" and not extra:
                        # conda meets these in its own way, with other names or none.
                        need = need._replace(specifier="")
                        if need.name not in installed.by_name:
                            continue
                    if need.name in pinned:
                        self.disagrees |= self._refuses_pin(need, listed)
                        need = need._replace(specifier="")
                    else:
                        self.required.append(need)
                    waiting.append(need)

    def _needs(self, package: Package, extra: str) -> Iterator[Want]:
        lines = self._installed.requirements(package, extra)
        label = f"{package.name}[{extra}]" if extra else package.name
        if lines is None:
            self.unread.append(f"what {label} requires is not known")
        for line in lines or ():
            if extra in (extras_of(line) or ("",)):
                try:
                    need = parse_want(str(parse_requirement(line) or line), f"for {label}")
                except ValueError:
                    self.unread.append(
                        f"{label} has a requirement that is not valid: {shown(line)}"
                    )
                    continue
                if self._installed.machine.markers.hold(need.marker, (extra,)):
                    yield need._replace(url="", marker="")

    def _refuses_pin(self, need: Want, listed: list[Want]) -> bool:
        if not need.specifier or not self._installed.difference(need, False):
            return False
        pins = (_pinned_version(each) for each in listed if each.name == need.name)
        return any(pin and not allows(need.specifier, pin) for pin in pins)


def _pinned_version(want: Want) -> str:
    match = re.fullmatch(r"===?([^,|*]+)", want.specifier)
    return want.version or (match[1] if match else "")


def _merged(differences: list[Difference], limits: list[Want]) -> Iterator[Difference]:
    """One for each package, whose install meets all that ask for it."""
    by_name: dict[str, list[Difference]] = {}
    for each in differences:
        by_name.setdefault(each.name, []).append(each)
    bounds: dict[str, list[str]] = {}
    for limit in limits:
        bounds.setdefault(limit.name, []).extend(pip_words(limit))
    for name, same in by_name.items():
        first = min(same, key=lambda each: (each.optional, not each.wanted))
        words = [*(word for each in same for word in each.words), *bounds.get(name, ())]
        yield replace(first, words=tuple(dict.fromkeys(words)))


def _extra(installed: Installed, asked: set[str]) -> Iterator[str]:
    for name, package in sorted(installed.by_name.items()):
        if name not in asked and name not in SEEDS and installed.is_own(package):
            yield package.label


def _is_a_choice(file: LockFile, option: Option) -> bool:
    return option.kind != "member" or sum(each.kind == "member" for each in file.options) > 1


def _outdated(
    file: LockFile, installed: Installed, chosen: set[Option], locked: list[Want]
) -> Iterator[str]:
    if not (project := file.project):
        return
    members = {each.name for each in file.options if each.kind == "member"}
    if members and not any(Option("member", name) in chosen for name in project.own):
        return
    versions = {each.name: each.version for each in locked}
    for want in project.wants(installed.machine, chosen):
        version = versions.get(want.name)
        if want.name in members | file.own | file.overridden or version == "":
            continue
        if version is None or not allows(want.specifier, version):
            yield f"{want.name}{want.specifier.replace('||', ' or ')}"


def _pins(file: LockFile, installed: Installed, wants: list[Want]) -> Iterator[Pin]:
    builds = [each for each in file.indexes if re.search(r"/(cpu|xpu|cu\d+|rocm[\d.]+)(/|$)", each)]
    for want in wants:
        if not is_numerical(want.name) or not (version := _pinned_version(want)):
            continue
        found = installed.by_name.get(want.name)
        index = want.url or want.index_url or "".join(builds[:1])
        pin = Pin(want.name, version, re.sub(r"(?<=://)[^/]*@|[?#].*", "", index))
        # torch==2.5.1 allows several builds, and an installer keeps the one that is there.
        if found and not file.complete and not installed.difference(want, False):
            if found.installer == "conda" or (found.from_url and not want.url):
                continue
            pin = Pin(found.name, found.version, requirements=found.requires)
        yield pin
        for extra in want.extras if want.name == "jax" else ():
            if cuda := re.match(r"cuda\d\d", extra):
                yield Pin(f"jax-{cuda[0]}-plugin", version)


def _kept(wants: list[Want]) -> tuple[str, ...]:
    """Those with an upper bound. Of many, the numerical ones."""
    bounded = [
        e
        for e in wants
        if not e.url and re.search(r"<|==|~=", e.specifier) and "||" not in e.specifier
    ]
    if len(bounded) > _MAX_KEPT:
        bounded = [each for each in bounded if is_numerical(each.name)]
    return tuple(dict.fromkeys(f"{each.name}{each.specifier}" for each in bounded))
