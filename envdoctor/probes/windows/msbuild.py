"""Reads MSBuild's .vcxproj and .props files as a Release build for x64 would. Nothing is run."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.parsers import expat

from envdoctor.buildfiles.flags import UNKNOWN
from envdoctor.buildfiles.scan import MAX_FILES, may_follow, walk
from envdoctor.facts.build import BuildSetting, Role
from envdoctor.loader.windows_files import same
from envdoctor.model.fact import Missing
from envdoctor.model.paths import is_within
from envdoctor.plugin import Host, Unknown

_MAX_DEPTH, _MAX_VALUE, _MAX_CONDITION = 50, 1 << 20, 10_000
_REFERENCE = re.compile(r"\$\(([^()]*)\)")
_COMPARISON = re.compile(r"\s*'([^']*)'\s*([=!])=\s*'([^']*)'\s*")
_CUDA_PROPS = re.compile(r"(?i)CUDA (\d+\.\d+)\.props$")
_PROPERTIES: dict[str, Role] = {
    "PlatformToolset": "host-compiler",
    "WindowsTargetPlatformVersion": "include-folder",
    "CudaToolkitCustomDir": "toolkit",
}
_LISTS: dict[str, Role] = {
    "AdditionalDependencies": "library",
    "AdditionalLibraryDirectories": "library-folder",
    "LibraryPath": "library-folder",
    "CodeGeneration": "architecture",
}


class _Element(NamedTuple):
    tag: str
    attributes: dict[str, str]
    line: int
    text: list[str]
    children: list["_Element"]


def read_projects(
    host: Host, folder: str, env: Mapping[str, str]
) -> tuple[list[BuildSetting], list[str]]:
    """The settings, each named by its property, and why some files could not be read."""
    unread: list[str] = []
    files = walk(host, folder, ("CMakeFiles", "node_modules"), unread)
    found = [path for path in files if path.lower().endswith((".vcxproj", ".props"))]
    projects = [path for path in found if path.lower().endswith(".vcxproj")]
    if len(projects or found) > MAX_FILES:
        unread.append(f"{folder} has more than {MAX_FILES:,} MSBuild files")
    settings: list[BuildSetting] = []
    for path in (projects or found)[:MAX_FILES]:
        project = _Project(host, folder, path, env)
        settings += project.settings(alone=not projects)
        unread += project.unread
    return list(dict.fromkeys(settings)), list(dict.fromkeys(unread))


class _Project:
    def __init__(self, host: Host, tree: str, path: str, env: Mapping[str, str]) -> None:
        self._host, self._tree, self._path = host, tree, path
        self._folder = folder = os.path.dirname(path)
        above = [folder, os.path.dirname(folder), os.path.dirname(os.path.dirname(folder))]
        solution = next((each for each in above if host.glob(each, "*.sln")), folder)
        self._values = {**env, "CONFIGURATION": "Release", "PLATFORM": "x64"}
        self._values |= {"PROJECTDIR": f"{folder}\\", "SOLUTIONDIR": f"{solution}\\"}
        self._places: dict[str, BuildSetting] = {}
        self._found: list[BuildSetting] = []
        self._seen: set[str] = set()
        self._nesting = 0
        self.unread: list[str] = []

    def settings(self, alone: bool) -> Iterator[BuildSetting]:
        """`alone`: it is a property sheet whose projects are not there to say what they use."""
        self._import(self._path, True)
        yield from self._found
        for name, role in _PROPERTIES.items():
            if (at := self._places.get(name.upper())) and at.value:
                yield BuildSetting(role, at.value, name, at.file, at.line, at.certain)
        off = self._values.get("CPUONLYBUILD", "").lower() == "true"
        if (at := self._places.get("CUDAVERSION")) and at.value and alone and not off:
            yield at

    def _import(self, path: str, certain: bool) -> None:
        inside = same(self._host.realpath(path)).startswith(same(self._tree).rstrip("\\") + "\\")
        count = len(self._seen)
        if same(path) in self._seen or not may_follow(path, count, self._nesting, self.unread):
            return
        self._seen.add(same(path))
        if not inside and path != self._path:  # a file outside the tree is not opened
            if self._host.is_file(path) and not os.path.basename(path).startswith("Microsoft."):
                self.unread.append(f"{path} was not read, as it lies outside {self._tree}")
            return
        root = self._host.memo(("msbuild file", path), lambda: self._read(path))
        if isinstance(root, _Element):
            self._nesting += 1
            self._visit(root, path, certain)
            self._nesting -= 1
        elif isinstance(root, Unknown):
            self.unread.append(root.reason)

    def _read(self, path: str) -> _Element | Missing:
        raw = self._host.read_bytes(path)
        return raw if isinstance(raw, Missing) else _parsed(raw, path)

    def _visit(self, parent: _Element, path: str, certain: bool) -> None:
        for element in parent.children:
            self._values["MSBUILDTHISFILEDIRECTORY"] = os.path.dirname(path) + "\\"
            met = self._condition(element.attributes.get("Condition", ""))
            if met is False or element.tag == "Target":
                continue
            sure = certain and met is True and parent.tag != "Choose"
            value = self._expanded("".join(element.text).strip())
            at = BuildSetting("cuda-minimum", value, element.tag, path, element.line, sure)
            if parent.tag == "PropertyGroup":
                self._values[element.tag.upper()] = value if sure else UNKNOWN
                self._places[element.tag.upper()] = at
            if element.tag == "Import":
                self._follow(element.attributes.get("Project", ""), at)
            elif element.tag in _LISTS:
                self._found += self._listed(_LISTS[element.tag], at)
            else:
                self._visit(element, path, sure)

    def _follow(self, written: str, at: BuildSetting) -> None:
        project = self._expanded(written)
        if release := _CUDA_PROPS.search(project):
            given = re.search(r"(?i)CUDA \$\((\w+)\)", written)
            origin = self._places.get(given[1].upper(), at) if given else at
            own = "Import" if origin is at else origin.name
            # The tree may bring its own copy of NVIDIA's files, and needs none in Visual Studio.
            by = "msbuild" if "$(vctargetspath)" in written.lower() else ""
            place = (own, origin.file, origin.line, at.certain, by)
            self._found.append(BuildSetting("cuda-minimum", release[1], *place))
        elif UNKNOWN not in project:
            path = os.path.normpath(os.path.join(os.path.dirname(at.file), project))
            self._import(path, at.certain)

    def _listed(self, role: Role, at: BuildSetting) -> Iterator[BuildSetting]:
        values = re.split("[;,]" if role == "architecture" else ";", at.value)
        if role == "architecture":  # compute_35,sm_35: only the second of each pair is kept
            values = [pair.rpartition(",")[2] for pair in at.value.split(";")]
        for value in (each.strip().strip('"') for each in values):
            if value and not value.startswith("%("):
                if role == "library-folder" and UNKNOWN not in value:
                    value = os.path.normpath(os.path.join(self._folder, value))
                yield BuildSetting(role, value, at.name, at.file, at.line, at.certain)

    def _expanded(self, text: str) -> str:
        room = _MAX_VALUE - len(text)

        def value(reference: re.Match[str]) -> str:
            nonlocal room
            found = self._values.get(reference[1].upper(), UNKNOWN)
            room -= len(found)
            return found if room >= 0 else UNKNOWN

        expanded = _REFERENCE.sub(value, text)
        if room < 0:
            self.unread.append(f"a value in {self._path} is over 1 MiB")
        return expanded if room >= 0 else UNKNOWN

    def _condition(self, condition: str) -> bool | None:
        """Evaluate a Condition attribute. None if it cannot be decided here."""
        if not condition.strip():
            return True
        if len(condition) > _MAX_CONDITION:
            self.unread.append(f"a condition in {self._path} is too long to read")
            return None
        terms = [self._term(each) for each in re.split(r"(?i)\sand\s", condition)]
        return False if False in terms else None if None in terms else True

    def _term(self, text: str) -> bool | None:
        if exists := re.fullmatch(r"(?i)\s*(!?)exists\('([^']*)'\)\s*", text):
            path = os.path.join(self._folder, self._expanded(exists[2]))
            inside = UNKNOWN not in path and is_within(same(path), same(self._tree))
            return self._host.exists(path) != bool(exists[1]) if inside else None
        if not (match := _COMPARISON.fullmatch(text)):
            return None
        left, right = (self._expanded(match[side]).lower() for side in (1, 3))
        if not right and (name := _REFERENCE.fullmatch(match[1])):  # the idiom for a default
            left = self._values.get(name[1].upper(), "")
        return None if UNKNOWN in left + right else (left == right) == (match[2] == "=")


def _parsed(raw: bytes, path: str) -> _Element | Unknown:
    parser, open_ones = expat.ParserCreate(), [_Element("", {}, 0, [], [])]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_ones) > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        element = _Element(tag, attributes, parser.CurrentLineNumber, [], [])
        open_ones[-1].children.append(element)
        open_ones.append(element)

    def refuse(*_: object) -> None:
        raise ValueError("MSBuild allows no DOCTYPE")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, refuse
    parser.EndElementHandler = lambda _: open_ones.pop()
    parser.CharacterDataHandler = lambda text: open_ones[-1].text.append(text)
    try:
        parser.Parse(raw, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        return Unknown(f"cannot read {path}: {error}")
    return open_ones[0].children[0]
