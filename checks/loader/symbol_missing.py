"""Undefined symbols and missing symbol versions."""

from collections.abc import Iterator

from envdoctor.facts.images import Image, Images, Load, Unresolved, base_name
from envdoctor.facts.shell import ShellSettings
from envdoctor.plugin import Finding, Severity, Target, check, row

from ..advice.installer import Installer, conda_prefix_of
from ..advice.reinstall import reinstall_file
from ..advice.search_order import (
    PRELOAD_RULES,
    SEARCH_PATHS,
    certainty,
    listed,
    load_evidence,
    shadowed_by,
    without_winner,
)
from ..job.imports import JobImports
from ..matrix.libraries import gcc_of_symbol_version


@check("loader.symbol-missing")
def symbol_missing(
    target: Target,
    images: Images,
    settings: ShellSettings | None,
    imports: JobImports,
    installer: Installer,
) -> Iterator[Finding]:
    """The library that loads lacks a needed symbol or symbol version."""
    cases: dict[str, list[tuple[Image, Unresolved]]] = {}
    for image in images.images:
        preloaded = {load.path for load in image.loads if load.rule in PRELOAD_RULES}
        for each in image.unresolved:
            if each.requester not in preloaded:
                cases.setdefault(each.provider or each.requester, []).append((image, each))
    for subject, found in cases.items():
        image, first = min(found, key=lambda c: -_severity(c[0], c[1], target, imports).weight)
        provider = next((load for load in image.loads if load.path == first.provider), None)
        provider = provider if first.provider else None
        asker = base_name(first.requester)
        others = listed(base_name(e.requester) for _, e in found if e.requester != first.requester)
        what = _shortened(first.names[0])
        lack = f"the {base_name(subject)} that loads lacks it" if provider else "nothing defines it"
        suspects = [provider] if provider else _overriding_loads(image)
        yield Finding(
            _severity(image, first, target, imports),
            subject=subject,
            summary=f"{asker} needs {what}, and {lack}",
            evidence=(
                row("Asked by", first.requester),
                *((row("Also by", others),) if others else ()),
                *((row("It lacks", listed(first.names)),) if first.names != (what,) else ()),
                *(line for load in suspects[:3] for line in load_evidence(load, settings)),
                *((row("It has", f"up to {first.newest}"),) if first.newest else ()),
                *(("It fails when the function is first called.",) if first.lazy else ()),
            ),
            fix=_reinstall_overwritten(provider, installer) or _fix(first, provider, installer),
            remedies=tuple(remedy for load in suspects[:3] for remedy in without_winner(load)),
            observed=image.observed,
        )


def _overriding_loads(image: Image) -> list[Load]:
    return [load for load in image.mapped if load.rule in SEARCH_PATHS and shadowed_by(load)]


def _severity(image: Image, each: Unresolved, target: Target, imports: JobImports) -> Severity:
    # A library may never call the function. A plug-in may get a symbol from its host program.
    may_go_unused = each.lazy and (each.requester != image.name or target.purpose == "train")
    may_be_the_hosts = image.kind == "libraries" and not each.provider
    return Severity.WARNING if may_go_unused or may_be_the_hosts else certainty(image, imports)


def _shortened(symbol: str) -> str:
    return symbol if len(symbol) <= 60 else symbol[:57] + "..."


def _reinstall_overwritten(load: Load | None, installer: Installer) -> tuple[str, ...]:
    """Steps to reinstall a wheel's file whose soname shows that it was overwritten."""
    if (
        load
        and (load.owner or "").startswith("pip ")
        and load.soname not in (None, base_name(load.name))
    ):
        return reinstall_file(load, load.name, None, installer)
    return ()


def _fix(each: Unresolved, provider: Load | None, installer: Installer) -> tuple[str, ...]:
    asker, name = base_name(each.requester), each.names[0]
    if provider and shadowed_by(provider) and provider.rule in SEARCH_PATHS:
        return (f"If you need that copy, upgrade it, or rebuild {asker} against it.",)
    if provider and shadowed_by(provider) and provider.rule == "ld.so.cache":
        return (f"For all users, remove or upgrade {provider.path}, then run ldconfig as root.",)
    if name.startswith("GLIBC_"):
        return (
            f"Build {asker} on this system or an older one, or run it in a container with glibc "
            f"{name.removeprefix('GLIBC_')} or later. Do not replace the system's glibc.",
        )
    if gcc := gcc_of_symbol_version(name):
        if provider and (provider.owner or "").startswith("conda "):
            wanted = f"libstdcxx-ng>={gcc.gcc.major}"
            prefix = conda_prefix_of(provider.path or "")
            return "Update conda's libstdc++:", *installer.conda(wanted, prefix=prefix, forge=True)
        return (f"Install the libstdc++ of gcc {gcc.gcc} or later, or rebuild {asker} here.",)
    if provider and (owner := provider.owner or "").startswith("pip "):
        wheel = owner.split()[1]
        return (f"Install the release of {wheel} that {asker} was built with, or rebuild {asker}.",)
    if provider:
        return (f"Install the {provider.name} that {asker} was built with, or rebuild {asker}.",)
    return (f"Rebuild {asker} against the installed libraries, and link it to all that it uses.",)
