"""The libraries that installed packages ship, and the symbols that one wheel needs of another."""

import re
from collections.abc import Sequence
from dataclasses import replace

from envdoctor.facts.images import Load, Unresolved
from envdoctor.installed.manifests import Manifest
from envdoctor.loader.binaries import binary_at
from envdoctor.loader.glibc import Linker
from envdoctor.model.fact import known

_OF_TORCH = r"lib(c10|torch)[_.]"  # a probe of their own judges torch's add-ons


class Shipped:
    def __init__(self, linker: Linker, python: str | None, manifests: list[Manifest]) -> None:
        self._linker, self._host, self._python = linker, linker.host, python
        self._files: dict[str, list[tuple[Manifest, str]]] = {}
        for each in manifests:
            # A conda package's libraries outside site-packages are found as the system's are.
            for name in each.binaries:
                if not each.conda_spec or each.in_site(name) is not None:
                    self._files.setdefault(name.rpartition("/")[2], []).append((each, name))

    def __contains__(self, file_name: str) -> bool:
        return file_name in self._files

    def unbound(
        self, manifest: Manifest, roots: Sequence[str], loads: Sequence[Load]
    ) -> dict[str, list[tuple[Unresolved, Load]]]:
        """For each root, the symbols that it needs, with the other wheel's file that lacks them.

        `loads` is what ld.so does for the roots when nothing is preloaded.
        """
        if manifest.conda_spec:
            return {}
        borrowed = {path: load for load in loads if (path := self._borrowed(manifest, load))}
        if not borrowed:
            return {}
        process = self._linker.start(self._python)
        for path in (path for path, load in borrowed.items() if not load.path):
            process.dlopen(path, is_global=True)
        for path in roots:
            process.dlopen(path)
        own = {self._host.realpath(manifest.path(name)) for name in manifest.binaries}
        image = process.image("", "libraries", lambda path: self._host.realpath(path) not in own)
        by_path = {each.path: each for each in image.loads}
        found: dict[str, list[tuple[Unresolved, Load]]] = {}
        for lack in image.unresolved:
            if lack.provider not in borrowed or self._host.realpath(lack.requester) not in own:
                continue
            asked = borrowed[lack.provider]
            provider = replace(by_path[lack.provider], name=asked.name, rule=asked.rule)
            if names := self._defined_nowhere(lack, asked.name):
                for root in (e for e in roots if lack.requester in process.needs_of(e)[0]):
                    found.setdefault(root, []).append((replace(lack, names=names), provider))
        return found

    def _borrowed(self, manifest: Manifest, load: Load) -> str | None:
        """The file of another wheel that ld.so finds for this load, or that must be preloaded."""
        copies = self._files.get(load.name, [])
        if re.match(_OF_TORCH, load.name) or any(each is manifest for each, _ in copies):
            return None
        paths = [each.path(file) for each, file in copies]
        if load.path:
            return load.path if load.real in {*map(self._host.realpath, paths)} else None
        return next(iter(paths), None)

    def _defined_nowhere(self, lack: Unresolved, library: str) -> tuple[str, ...]:
        """An earlier import may have loaded another copy, or made any library's symbols global."""
        if lack.are_versions:
            return lack.names if len(self._files[library]) == 1 else ()
        left = set(lack.names)
        for each, file in (copy for copies in self._files.values() for copy in copies):
            if left and (binary := known(binary_at(self._host, each.path(file)), None)):
                left.difference_update(binary.exports(left))
        return tuple(sorted(left))
