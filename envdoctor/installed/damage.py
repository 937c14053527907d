"""Finds the files of a package that are missing or cut short. No content is hashed."""

import os
import re
from collections import defaultdict

from envdoctor.facts.python import Unread
from envdoctor.facts.python_installs import CutFile, Damage
from envdoctor.host import Host
from envdoctor.installed.manifests import Manifest, Manifests, is_binary
from envdoctor.installed.sources import parsed, python_files
from envdoctor.loader.binaries import binary_at
from envdoctor.model.fact import Unknown, known
from envdoctor.model.paths import is_within

_FILES_KEPT = 5
_BLOCK = 4096  # a write to a full disk ends on a multiple of this
_TEXT_ENDS = (b"\n", b"}", b"]")
_NAMESPACE_BYTES = 1000  # an __init__.py that only declares a namespace is smaller
# What people delete to make an image smaller.
_SPARE_FOLDER = re.compile(
    r"(?i)(?:^|/)(?:_*tests?_*|test_?data|test_suite|docs?|examples?|samples|sample_data|demos?"
    r"|benchmarks?|include|bin|locales?|licenses|sboms|__pycache__|idlelib|idle_test|turtledemo"
    r"|ensurepip|lib2to3)(?=/|$)"
)
_SPARE_ENDINGS = (
    ".pyi", ".pyx", ".pxd", ".pxi", ".typed", ".h", ".hpp", ".hh", ".cuh", ".c", ".cc", ".cpp",
    ".f", ".f90", ".a", ".lib", ".pdb", ".cmake", ".pc", ".md", ".rst", ".txt", ".html", ".ipynb",
    ".png", ".jpg", ".svg", ".js", ".map", ".exe", ".po", ".mo", ".pyo", "_test.py",
)  # fmt: skip
_SPARE_STARTS = ("test_", "conftest.", "LICEN", "README", "NOTICE", "COPYING", "AUTHORS", ".")


class DamageSearch:
    """Each folder is listed once. Sizes are read only of the files that a package needs to run."""

    def __init__(self, host: Host, manifests: Manifests, prefix: str) -> None:
        self._host, self._manifests, self._prefix = host, manifests, prefix
        self.unread: list[Unread] = []

    def damage_of(self, manifest: Manifest) -> Damage | None:
        package = manifest.package
        if manifest.replaced_by:
            return Damage(package, replaced_by=manifest.replaced_by.label)
        missing: list[str] = []
        dropped: list[str] = []
        cut: list[CutFile] = []
        for folder, files in self._by_folder(manifest).items():
            path, role = manifest.path(folder), self._role(manifest, folder)
            # A wheel's tests are many of its folders, and no import needs them.
            if role == "none" and not manifest.conda_spec and self._has_spare_top(manifest, folder):
                continue
            needed = {name for name, size in files.items() if size != 0 and _is_needed(role, name)}
            if isinstance(found := self._host.sizes(path, needed), Unknown):
                self.unread.append(Unread(package.name, found.reason))
                continue
            present = known(found, None) or {}
            for name, recorded in files.items():
                if name in present:
                    if (size := present[name]) is not None and recorded and size < recorded:
                        file = CutFile(os.path.join(path, name), size, recorded)
                        cut += [file] if self._is_cut(manifest, f"{folder}/{name}", file) else []
                # Some images keep only the bytecode. A conda package may link to one that it lacks.
                elif f"{name}c" not in present and not (
                    manifest.conda_spec and not recorded and self._host.readlink(f"{path}/{name}")
                ):
                    lost = name in needed and self._is_lost(manifest, folder, name)
                    (missing if lost else dropped).append(os.path.join(path, name))
        if not (missing or cut or dropped):
            return None
        missing.sort(key=lambda each: not is_binary(each))
        return Damage(
            package, tuple(missing[:_FILES_KEPT]), len(missing), tuple(cut[:_FILES_KEPT]), len(cut),
            "".join(dropped[:1]), len(dropped), manifest.conda_spec,
        )  # fmt: skip

    def _by_folder(self, manifest: Manifest) -> dict[str, dict[str, int | None]]:
        found: dict[str, dict[str, int | None]] = defaultdict(dict)
        for relative, size in manifest.sizes.items():
            folder, _, name = relative.rpartition("/")
            found[folder][name] = size
        if is_within(manifest.root, self._prefix):
            return found
        # After `pip install --target`, the paths that lead out of the folder are wrong.
        return {folder: files for folder, files in found.items() if not folder.startswith("..")}

    def _role(self, manifest: Manifest, folder: str) -> str:
        """Which files of the folder are needed: all, code, libraries, metadata or none."""
        inside = manifest.in_site(f"{folder}/" if folder else "")
        if spare := _SPARE_FOLDER.search(folder):
            if not inside or self._has_spare_top(manifest, folder):
                return "none"
            if not self._is_imported(manifest, folder[: spare.start()], spare[0].strip("/")):
                return "none"
        if inside is None:
            return "code" if re.match(r"(?i)lib(/python[\d.]+t?)?/", f"{folder}/") else "libraries"
        top = inside.partition("/")[0]
        if top.endswith((".dist-info", ".egg-info")):
            return "metadata"
        return "all" if top in manifest.package.modules else "code"

    def _has_spare_top(self, manifest: Manifest, folder: str) -> bool:
        """Whether the tests, docs or headers that the folder is among are there at all."""
        spare = _SPARE_FOLDER.search(folder)
        key = manifest.root, folder[: spare.end()] if spare else folder
        return self._host.memo(("is there", key), lambda: self._host.exists(manifest.path(key[1])))

    def _is_imported(self, manifest: Manifest, parent: str, name: str) -> bool:
        """Whether a module beside the folder imports it, as botocore does its docs."""
        package = (manifest.in_site(parent) or "").replace("/", ".")
        if not package or name == "tests":
            return False

        def look() -> bool:
            line = re.compile(rf"(?m)^(?:from|import) (?:{re.escape(package)})?\.{name}\b")
            return any(map(line.search, python_files(self._host, manifest.path(parent)).values()))

        return self._host.memo(("imported folder", manifest.root, parent, name), look)

    def _is_lost(self, manifest: Manifest, folder: str, name: str) -> bool:
        # Packages that share a namespace each list its __init__.py, and the first to go takes it.
        if name == "__init__.py" and folder:
            own = [each for each in manifest.sizes if each.startswith(f"{folder}/")]
            is_alone = sum("/" not in each[len(folder) + 1 :] for each in own) == 1
            is_small = (manifest.sizes[f"{folder}/{name}"] or 0) < _NAMESPACE_BYTES
            if is_alone and is_small and len(own) > 1:
                return False
        return not self._host.exists(manifest.path(f"./{folder}/{name}"))  # its case may differ

    def _is_cut(self, manifest: Manifest, relative: str, file: CutFile) -> bool:
        """Another package may have written a shorter file of the same name."""
        return self._looks_cut(file) and (
            is_binary(file.path) or not self._manifests.shared(manifest, relative.lstrip("/"))
        )

    def _looks_cut(self, file: CutFile) -> bool:
        """A file is also shorter after it was stripped or edited."""
        if is_binary(file.path):
            binary = known(binary_at(self._host, file.path), None)
            if binary and binary.header:
                return bool(binary.damage)
            return file.size < 64 or file.size % (16 * _BLOCK) == 0
        if file.size % _BLOCK == 0:
            return True
        is_small = file.size * 2 < file.recorded and file.recorded > _NAMESPACE_BYTES
        if file.path.endswith(".py"):
            return is_small or parsed(self._host.text(file.path)) is None
        # People replace data too, such as certifi's certificates, and then it has a proper end.
        return is_small and not known(self._host.read_bytes(file.path), b"").endswith(_TEXT_ENDS)


def _is_needed(role: str, name: str) -> bool:
    if role == "metadata":
        return name in ("METADATA", "PKG-INFO")
    if role == "none" or name.endswith(_SPARE_ENDINGS):
        return False
    if name.startswith(_SPARE_STARTS) and not is_binary(name):
        return False
    return role == "all" or (role == "code" and name.endswith((".py", ".pth"))) or is_binary(name)


def misfits(host: Host, manifest: Manifest) -> int:
    """How many of the files in a RECORD are missing, or have another size."""
    found = ((known(host.stat(manifest.path(n)), None), s) for n, s in manifest.sizes.items() if s)
    return sum(not status or status.st_size != size for status, size in found)
