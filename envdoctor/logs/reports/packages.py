"""pip list, pip freeze, pip show, conda list and conda's environment files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from envdoctor import catalogue
from envdoctor.facts.python import (
    Framework,
    Package,
    cuda_of_tag,
    is_numerical,
    normalised,
    numerical_names,
)
from envdoctor.logs.reports.sheet import Sheet
from envdoctor.logs.reports.text import cuda_release, found, line_matches, sections
from envdoctor.model.version import Version

ANCHORS: tuple[str, ...] = ()
_NAMES = (*chain(*numerical_names()), "python", "cudatoolkit", "cudnn")
_THEN_VERSION = r"[\w.-]{0,60}(?:=|[^\S\n])+\d"
# A list that was filtered with grep has no heading.
ROWS = (r"version:\s+\d", *(each.replace("-", "[-_.]") + _THEN_VERSION for each in _NAMES))
_NAME = r"([A-Za-z][\w.-]{0,60})"
_VERSION = r"(\d{1,9}\.\d[\w.+!]{0,60})"
_ROW = (
    rf"^(?:- )?{_NAME}(?:==|=| )(\d[\w.+!]{{0,60}})"
    r"(?:[ =]([\w.+]{1,70})(?: ([\w./:<>-]{1,120}))?| ((?:/|[A-Za-z]:\\).*))?$"
)
# The conda packages whose build string tells a framework's flavour.
_CONDA_BUILDS = {e.conda.build: e for e in catalogue.frameworks() if e.conda and e.conda.build}
_GAP = 300  # characters of other lines that one list may hold


def read(text: str) -> Iterator[Sheet]:
    yield from lists(text)
    for head, rest in sections(text, rf"^Name: {_NAME}\nVersion: {_VERSION}$"):
        name, location = normalised(head[1]), found("^Location: (.*)", rest[:100_000])
        if is_numerical(name):
            platform = "win32" if re.match(r"[A-Za-z]:\\", location) else ""
            yield Sheet(head.start(), platform=platform, packages={name: Package(name, head[2])})


def lists(text: str) -> Iterator[Sheet]:
    rows: list[re.Match[str]] = []
    for row in line_matches(_ROW, text):
        between = text[rows[-1].end() : row.start()] if rows else ""
        if len(between) > _GAP or re.search(
            r"Package Version|# Name|\$ |> ?pip|conda list", between
        ):
            yield _list(text, rows)
            rows = []
        rows.append(row)
    yield from [_list(text, rows)] if rows else ()


def _list(text: str, rows: list[re.Match[str]]) -> Sheet:
    sheet, used = Sheet(0), []
    for row in rows:
        name, version, build = normalised(row[1]), row[2], row[3] or ""
        if "." not in version or (build and not re.search(r"\d|<pip>", build)):
            continue
        of_conda = bool(build) and "pypi" not in build
        entry = _CONDA_BUILDS.get(name) if of_conda else None
        if entry and entry.conda and name in entry.conda.names:
            name = entry.project
        if name == "python" and of_conda:
            sheet.python = Version.find(version)
        elif name == "cudatoolkit":
            sheet.cuda = cuda_release(Version.find(version))
        elif name == "cudnn":
            sheet.cudnn = Version.find(version)
        elif is_numerical(name) and name not in sheet.packages:
            sheet.packages[name] = Package(name, version, installer="conda" if of_conda else "")
            if entry:
                own_version = version if name == entry.project else ""  # jaxlib's is not jax's
                _add_conda_build(sheet, Framework(entry.name, own_version), build)
        else:
            continue
        used.append(row.start())
    # Lines such as "loss 0.3" may look like rows for many pages before the list.
    first = rows[0].start()
    sheet.at = min(used, default=first)
    headed = re.search(r"Package Version|# Name Version", text[max(0, first - 300) : first])
    sheet.all_packages = bool(headed) and len(rows) > 15 and rows[-1][1].lower() > "tf"
    return sheet


def _add_conda_build(sheet: Sheet, framework: Framework, build: str) -> None:
    """py3.9_cuda11.3_cudnn8.2.0_0, cuda112py39h1234_0, py3.10_cpu_0, mkl_py39h1234_0."""
    dotted = Version.find(found(r"cuda(\d{1,2}\.\d)", build))
    if re.search("cuda|gpu|cu1", build):
        framework = replace(framework, flavour="cuda", cuda=dotted or cuda_of_tag(build))
    elif re.search("cpu|^mkl|^eigen", build):
        framework = replace(framework, flavour="cpu")
    sheet.frameworks[framework.name] = framework
