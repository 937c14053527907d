"""How pip, uv, conda, pixi and Poetry are each told to change an environment."""

import re
from collections.abc import Sequence

from envdoctor import catalogue
from envdoctor.facts.conda import conda_names
from envdoctor.facts.python import (
    Installers,
    Interpreter,
    Package,
    Packages,
    normalised,
    project_of,
)
from envdoctor.facts.python_requirements import parse_requirement, parse_version
from envdoctor.model.paths import is_within
from envdoctor.model.shell import powershell
from envdoctor.plugin import Command, Target, command

Steps = tuple[str, ...]

_UV_NOT_FOUND = "uv made this environment, but uv is not found. The first command adds pip to it:"
_PYTHON_INSTALLERS = ("pip", "uv")


class Tools:
    """The base of `Installer`, which decides what to change."""

    target: Target
    interpreter: Interpreter | None
    packages: Packages

    def conda(
        self, *specs: str, prefix: str = "", forge: bool = False, reinstall: bool = False
    ) -> Steps:
        """Install conda packages into `prefix`, by default the examined environment's.

        `forge` is for packages that only conda-forge has under these names.
        """
        own = self.interpreter.prefix if self.interpreter else ""
        if prefix in ("", own):
            prefix = self._conda_prefix
        tools = self._tools if prefix == own else Installers(conda=self._tools.conda)
        if tools.pixi_manifest:
            if reinstall:
                return self._pixi(
                    "reinstall", "-e", tools.pixi_environment, *map(_conda_name, specs)
                )
            return self._pixi_add(specs)
        if re.search(r"[/\\]\.pixi[/\\]envs[/\\]", prefix):
            return (f"Add {joined(specs)} to the pixi project that {prefix} belongs to.",)
        if not (prefix and tools.conda):
            return (f"With conda, install {joined(specs)} into {prefix or 'a conda environment'}.",)
        channel = ("-c", "conda-forge") if forge or tools.conda_forge else ()
        force = ("--force-reinstall",) if reinstall else ()
        return (self.command(tools.conda, "install", "-y", "-p", prefix, *channel, *force, *specs),)

    @property
    def _tools(self) -> Installers:
        """A pasted report does not list the installers, so the usual ones are assumed."""
        python = self.interpreter
        if python and python.installers:
            return python.installers
        by_uv = bool(python and python.installer == "uv")
        return Installers(has_pip=not by_uv, uv="uv" if by_uv else "", conda="conda")

    @property
    def _conda_prefix(self) -> str:
        """Empty in a venv, even one that sees the packages of a conda environment."""
        python = self.interpreter
        return python.prefix if python and python.kind == "conda" else ""

    @property
    def _python(self) -> str:
        return (self.interpreter and self.interpreter.path) or self.target.python or "python"

    def command(self, *words: str) -> Command:
        """Quoted for the shell of the examined machine."""
        marker = self.interpreter.markers.get("sys_platform") if self.interpreter else None
        return (powershell if self.target.windows or marker == "win32" else command)(*words)

    def _poetry_add(self, *requirements: str) -> Command:
        """Poetry prefers whichever environment is active, so this one is named."""
        tools, prefix = self._tools, self.interpreter.prefix if self.interpreter else ""
        # With no range, it would skip a package that pyproject.toml already has.
        ranged = (e if re.search(r"[<>=]", e) else f"{e}>=0" for e in requirements)
        active = () if self.target.windows else ("env", f"VIRTUAL_ENV={prefix}")
        return self.command(*active, tools.poetry, "-C", tools.poetry_project, "add", *ranged)

    def _remove(self, names: Sequence[str]) -> Steps:
        """A name that repeats is uninstalled again: each run of pip takes one of its versions."""
        from_conda = [self._conda_spec(name) for name in names if self._is_conda(name)]
        left = [name for name in names if not self._is_conda(name)]
        steps: Steps = ()
        if from_conda and self._conda_prefix and self._tools.conda:
            # Without --force, all that depends on them would go too.
            words = ("remove", "-y", "--force", "-p", self._conda_prefix)
            steps = (self.command(self._tools.conda, *words, *dict.fromkeys(from_conda)),)
        elif from_conda:
            steps = (f"With conda, remove {joined(from_conda)} from its environment.",)
        while batch := list(dict.fromkeys(left)):
            steps += self._pip("uninstall", "-y", *batch)
            for name in batch:
                left.remove(name)
        return steps

    def _pip(self, *words: str) -> Steps:
        tools, python = self._tools, self.interpreter
        if python and python.externally_managed:
            words += ("--break-system-packages",)
        if self._uses_uv:
            words = tuple(word for word in words if word != "-y")
            return (self.command(tools.uv, "pip", *words, "--python", self._python),)
        return (self.command(self._python, "-m", "pip", *words),)

    @property
    def _uses_uv(self) -> bool:
        tools = self._tools
        return bool(tools.uv and (tools.uv_project or not tools.has_pip))

    def _complete(self, steps: Steps, names: Sequence[str], lasting: bool = True) -> Steps:
        """Add what this environment needs before and after the steps."""
        tools, python = self._tools, self.interpreter
        if not tools.has_pip and any(" -m pip " in step for step in steps):
            if tools.has_ensurepip:
                steps = self.command(self._python, "-m", "ensurepip"), *steps
                if python and python.installer == "uv":
                    steps = _UV_NOT_FOUND, *steps
            elif python and python.kind == "conda" and tools.conda:
                steps = *self.conda("pip"), *steps
            else:
                return (f"{self._python} has no pip, so install pip or uv first. Then:", *steps)
        if locked := self._read_only(names):
            steps = f"This user cannot write to {locked}, so its owner must run:", *steps
        if (project := tools.uv_project or tools.poetry_project) and not lasting:
            again = "uv run" if tools.uv_project else "poetry install"
            steps += (
                f"Make the same change in the pyproject.toml of {project}, "
                f"or the next `{again}` may undo it.",
            )
        return steps

    def _read_only(self, names: Sequence[str]) -> str:
        folders = [each.location for name in names if (each := self.packages.get(name))]
        if self.interpreter and self.interpreter.kind == "venv":  # it may see its base's packages
            folders = [each for each in self._tools.read_only if self._is_inside(each)]
        return next((each for each in folders if each in self._tools.read_only), "")

    def _is_inside(self, folder: str) -> bool:
        return is_within(folder, self.interpreter.prefix if self.interpreter else "")

    def _refusal(self, names: Sequence[str]) -> Steps:
        """Advice in place of a command, for a system Python that pip could break. Else empty."""
        if not (self.interpreter and self.interpreter.externally_managed):
            return ()
        named = [each for name in names if (each := self.packages.get(name))]
        if all(map(_is_from_pip, named)) and any(map(_is_from_pip, self.packages.packages)):
            return ()
        return (
            f"{self._python} is managed by its own package manager, and pip could break it. Change "
            f"{joined(names)} with that package manager, or work in a virtual environment.",
        )

    def _is_conda(self, name: str) -> bool:
        package = self.packages.get(name)
        return bool(package and package.installer == "conda")

    def _newer(self, name: str) -> str:
        package = self.packages.get(name)
        version = package and parse_version(package.version)
        return f"{name}>{version.public}" if version else name

    def _conda_spec(self, text: str, newer: bool = False) -> str:
        """A requirement under conda's name for the package."""
        name = name_in(text)
        installed = {normalised(each): each for each in self._tools.conda_packages}
        conda = catalogue.project_entry(project_of(name)).conda
        others = conda.names if conda else ()
        known = (
            installed[each] for each in (*others, name, *conda_names(name)) if each in installed
        )
        requirement = parse_requirement(self._newer(name) if newer else text)
        versions = requirement.specifier if requirement else ""
        return f"{next(known, (*others, name)[0])}{versions}"

    def _pixi(self, verb: str, *words: str) -> Steps:
        tools = self._tools
        if not tools.pixi_manifest.endswith(("pixi.toml", "pyproject.toml")):
            return (f"Change it with `pixi global`, whose manifest is {tools.pixi_manifest}.",)
        place = ("--manifest-path", tools.pixi_manifest)
        step = self.command(tools.pixi or "pixi", verb, *place, *words)
        return (step,) if tools.pixi else ("pixi is not on PATH, so install it. Then:", step)

    def _pixi_add(self, specs: Sequence[str], *options: str) -> Steps:
        # For another environment, the user must choose which pixi feature gets the package.
        if self._tools.pixi_environment != "default":
            return self._edit_manifest((), specs)
        return self._pixi("add", *options, *specs)

    def _pixi_reinstall(self, packages: Sequence[Package]) -> Steps:
        names = [self._conda_spec(e.name) if e.installer == "conda" else e.name for e in packages]
        return self._pixi("reinstall", "-e", self._tools.pixi_environment, *names)

    def _edit_manifest(
        self, remove: Sequence[str] = (), add: Sequence[str] = (), index_url: str = ""
    ) -> Steps:
        tools, source = self._tools, f" from the index {index_url}" if index_url else ""
        changes = [f"remove {joined(remove)} or the package that requires it"] if remove else []
        changes += [f"add {joined(add)}{source}"] if add else []
        if not changes:
            return ()
        return (
            f"In {tools.pixi_manifest}, for the environment {tools.pixi_environment}, "
            f"{', and '.join(changes)}. Then run `pixi install`.",
        )


def name_in(requirement: str) -> str:
    parsed = parse_requirement(requirement)
    return normalised(parsed.name if parsed else requirement)


def _conda_name(spec: str) -> str:
    return re.split(r"[=<>!~ ]", spec)[0]


def _is_from_pip(package: Package) -> bool:
    return package.installer in _PYTHON_INSTALLERS and not package.location.startswith("/usr/lib")


def joined(words: Sequence[str]) -> str:
    return " and ".join(dict.fromkeys(words))
