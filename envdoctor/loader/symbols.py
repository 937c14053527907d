"""Finds the symbols and symbol versions that a process image would fail to bind."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from envdoctor.binary.elf_symbols import DT_VERSYM, Import, imports
from envdoctor.facts.images import Unresolved, family
from envdoctor.loader.search import Mapped
from envdoctor.model.record import record

# These never add a symbol to an existing version, so their version lists say everything.
_STRICTLY_VERSIONED = ("c", "m", "dl", "rt", "pthread", "util", "stdc++", "gcc_s", "gomp")
_ASSERTION = b"_dl_name_match_p (version->filename"  # in elf/dl-lookup.c; not every build has it
_ONE_WHEEL = re.compile(r".*-packages/(torch|tensorflow|jaxlib|paddle|onnxruntime|nvidia/cudnn)/")


@record
class Binding:
    file: Mapped
    scope: list[Mapped]  # where its symbols are looked for, in order
    lazy: bool


def unresolved(
    bindings: list[Binding], providers: Mapping[str, Mapped], system: Sequence[str]
) -> Iterator[Unresolved]:
    """`providers` has each loaded file under its names; `system` lists the default folders."""
    elves = {each: each.binary.elf for each in providers.values() if each.binary.elf}
    # What a library that is not there would have defined is not known.
    lacking = {each for each, elf in elves.items() if not providers.keys() >= set(elf.needed)}
    for binding in bindings:
        if binding.file.binary.elf is None:
            continue
        versions = list(_missing_versions(binding, providers))
        yield from versions
        if not versions and lacking.isdisjoint(binding.scope):
            yield from _missing_symbols(binding, providers, system)


def _missing_versions(binding: Binding, providers: Mapping[str, Mapped]) -> Iterator[Unresolved]:
    file, elf = binding.file, binding.file.binary.elf
    assert elf
    missing: dict[Mapped, list[str]] = {}
    for need in file.binary.version_needs.values():
        provider = providers.get(need.file)
        if provider and not need.weak and need.name not in provider.binary.versions.values():
            if provider.binary.versions or _aborts_on_use(provider, binding.scope):
                missing.setdefault(provider, []).append(need.name)
    for provider, names in missing.items():
        names.sort(key=_natural, reverse=True)
        newest = _newest_like(names[0], list(provider.binary.versions.values()))
        lazy = binding.lazy and not elf.binds_now and not provider.binary.versions
        yield Unresolved(
            file.path, provider.path, tuple(names), are_versions=True, newest=newest, lazy=lazy
        )


def _aborts_on_use(provider: Mapped, scope: list[Mapped]) -> bool:
    """ld.so only warns of a library that defines no versions, unless it refers to none either."""
    if not provider.binary.elf or DT_VERSYM in provider.binary.elf.tags:
        return False
    loaders = (each for each in scope if family(each.path).startswith("ld-"))
    return any(each.binary.holds(_ASSERTION) for each in loaders)


def _missing_symbols(
    binding: Binding, providers: Mapping[str, Mapped], system: Sequence[str]
) -> Iterator[Unresolved]:
    file, elf = binding.file, binding.file.binary.elf
    assert elf
    direct = [providers[name] for name in elf.needed if name in providers]
    wanted = _in_doubt(file, direct, system)
    if _realm(file, system) == "wheels":
        wanted = _without_the_evident(wanted, providers)
    named = [providers[s.need.file] for s in wanted if s.need and s.need.file in providers]
    for candidate in dict.fromkeys(named + direct + binding.scope):
        if not wanted:
            return
        if candidate is not file:
            wanted = _not_defined_by(candidate, wanted)
    groups: dict[tuple[str | None, bool], list[str]] = {}
    for symbol in wanted:
        provider = providers.get(symbol.need.file) if symbol.need else _likeliest(symbol, direct)
        lazy = binding.lazy and not elf.binds_now and not symbol.is_data
        groups.setdefault((provider.path if provider else None, lazy), []).append(symbol.name)
    for (path, lazy), names in groups.items():
        yield Unresolved(file.path, path, tuple(sorted(names)), lazy=lazy)


def _without_the_evident(wanted: list[Import], providers: Mapping[str, Mapped]) -> list[Import]:
    """A framework takes a thousand symbols from NVIDIA's libraries, which have one version each."""
    evident: dict[str, set[str]] = {}
    for name in {symbol.need.file for symbol in wanted if symbol.need} & providers.keys():
        binary = providers[name].binary
        if len(binary.versions) <= 2:  # the first only names the file
            evident[name] = binary.mentioned
    return [s for s in wanted if not (s.need and s.name in evident.get(s.need.file, ()))]


def _in_doubt(file: Mapped, direct: list[Mapped], system: Sequence[str]) -> list[Import]:
    """Binding everything in torch takes seconds. What one packager built together is trusted."""
    realm = _realm(file, system)
    realms = {_realm(each, system) for each in direct}
    if realm == "system" and realms <= {"system"}:
        return []
    wheel = _wheel(file.path)
    trusted = [e for e in direct if _is_runtime(e.path) or (wheel and _wheel(e.path) == wheel)]
    if wheel and len(trusted) == len(direct):
        return []
    needs = file.binary.version_needs
    files = set(filter(_is_runtime, {need.file for need in needs.values()}))
    files |= {e.binary.elf.soname or "" for e in trusted if wheel and e.binary.elf}
    packaged = realm == "wheels" and None not in realms
    prefixes = (b"_Z", b"Py", b"_Py") if packaged else ()
    wanted: list[Import] = file.binary.read(
        lambda elf, stream: imports(elf, stream, needs, files, prefixes), []
    )
    return wanted


@lru_cache(maxsize=1 << 10)
def _wheel(path: str) -> str | None:
    """The folder of a framework or of cuDNN. Other folders may hold files of several wheels."""
    match = _ONE_WHEEL.match(path)
    return match[0] if match else None


def _realm(file: Mapped, system: Sequence[str]) -> str | None:
    if file.path.rpartition("/")[0] in system or file.binary.real.rpartition("/")[0] in system:
        return "system"
    return "wheels" if "/site-packages/" in file.path or "/dist-packages/" in file.path else None


def _not_defined_by(candidate: Mapped, wanted: list[Import]) -> list[Import]:
    exported = candidate.binary.exports({symbol.name for symbol in wanted})

    def is_defined(symbol: Import) -> bool:
        return any(
            not symbol.need
            or each.version_index <= 1
            or candidate.binary.versions.get(each.version_index, symbol.need.name)
            == symbol.need.name
            for each in exported[symbol.name]
        )

    return [symbol for symbol in wanted if symbol.name not in exported or not is_defined(symbol)]


def _likeliest(symbol: Import, direct: list[Mapped]) -> Mapped | None:
    """An unversioned symbol does not say whose it is, but its name, or a lack of choice, may."""
    others = [each for each in direct if not _is_runtime(each.path)]
    for each in sorted(others, key=lambda other: -len(family(other.path))):
        stem = family(each.path).lower().partition("_")[0]
        if len(stem) > 2 and stem in symbol.name.lower():
            return each
    return others[0] if len(others) == 1 else None


@lru_cache(maxsize=1 << 10)
def _is_runtime(path: str) -> bool:
    return (name := family(path)) in _STRICTLY_VERSIONED or name.startswith("ld-")


def _natural(name: str) -> list[tuple[int, str]]:
    return [(int(digits or 0), text) for digits, text in re.findall(r"(\d{1,9})|(\D+)", name)]


def _newest_like(name: str, defined: list[str]) -> str | None:
    stem = name.rstrip("0123456789.")
    alike = [each for each in defined if each.rstrip("0123456789.") == stem]
    return max(alike, key=_natural, default=None)
