"""The commands that bring an environment back in step with a file. None removes extra packages."""

import re
from collections.abc import Sequence

from envdoctor.facts.images import base_name
from envdoctor.facts.locks import Difference, Lock
from envdoctor.facts.python import Installers, Interpreter
from envdoctor.model.shell import quote_powershell
from envdoctor.plugin import Command

from .installer import Installer, Steps


def sync_steps(lock: Lock, python: Interpreter, installer: Installer) -> Steps:
    if lock.platforms:
        return ("Make the file again for this Python and platform, or use one that it is for.",)
    sync = _Sync(lock, python, installer)
    if lock.kind.startswith("conda"):
        return *sync.unhide(), *sync.with_conda()
    if lock.python or sync.is_not_the_projects:
        return sync.new_environment()
    return *sync.unhide(), *sync.with_project_tool()


class _Sync:
    def __init__(self, lock: Lock, python: Interpreter, installer: Installer) -> None:
        self._lock, self._sync, self._python, self._installer = lock, lock.sync, python, installer
        self._tools = python.installers or Installers(has_pip=True, conda="conda")
        self._windows = python.markers.get("sys_platform") == "win32"
        self._folder, self._name = re.split(r"[/\\](?=[^/\\]*$)", lock.path)
        self._install_it = f"Install what {self._name} asks for. Extra packages stay:"
        programs = {"uv": self._tools.uv, "poetry": lock.sync.program}
        self._program = programs.get(lock.sync.tool, "") if lock.sync.from_file else ""
        if lock.kind in programs and not programs[lock.kind]:
            self._install_it = f"{lock.kind} is not found. {self._install_it}"

    @property
    def is_not_the_projects(self) -> bool:
        """A Python that many share, with little of the project in it, is not to be filled."""
        target = self._installer.target
        shared = self._is_base or not (self._python.kind or target.python_origin == "option")
        # At another version a package is there for something else, which a sync would break.
        unlike = len(self._lock.differences)
        unused = 2 * unlike > self._lock.compared or self._python.externally_managed
        return bool(self._program) and shared and unused

    def new_environment(self) -> Steps:
        lock = self._lock
        if self._program and self._sync.tool == "uv":
            words = ["--python", lock.python] if lock.python else []
            old = self._sync.usual_prefix == self._python.prefix
            loss = " That deletes the old one, with any extra packages." if old else ""
            place = self._sync.usual_prefix or ".venv"
            return f"Let uv make the project's environment, {place}.{loss}", self._uv(*words)
        if self._program and not lock.python:
            return ("Let Poetry make the project's environment, and use that:", *self._poetry({}))
        return (
            f"Make a new environment with Python {lock.python}, and install from {self._name}.",
        )

    def unhide(self) -> Steps:
        """An install cannot change a copy that comes before the environment's own."""
        steps: Steps = ()
        for folder in dict.fromkeys(e.hidden_by for e in self._lock.differences if e.hidden_by):
            if folder == self._python.user_site:
                names = (each.name for each in self._lock.differences if each.hidden_by == folder)
                removal = self._installer.uninstall_from_user_site(*names)
                steps += (f"Remove the copies in {folder}, or set PYTHONNOUSERSITE=1.", *removal)
                continue
            written = self._python.python_path
            hiding = {each.hidden_by for each in self._lock.differences}
            rest = ":".join(text for entry, text in written.items() if entry not in hiding)
            words = ("export", f"PYTHONPATH={rest}") if rest else ("unset", "PYTHONPATH")
            steps += (f"Take {folder} off PYTHONPATH, as its copies come first.",)
            steps += () if self._windows else (self._installer.command(*words),)
        return steps

    def with_project_tool(self) -> Steps:
        if not self._program or self._python.externally_managed:
            advice = f"Then update {self._name} from pyproject.toml." if self._lock.outdated else ""
            return *self._with_pip(self._lock.differences), *filter(None, [advice])
        prefix, again = self._python.prefix, self._sync.relock and self._lock.kind != "pyproject"
        text = (
            f"Update {self._name}, and install from it" if again else f"Install from {self._name}"
        )
        text += ". Extra packages stay:"
        if self._sync.tool == "uv":
            place = {} if self._sync.usual_prefix == prefix else {"UV_PROJECT_ENVIRONMENT": prefix}
            # Without --python, uv deletes an environment whose Python is not the one it prefers.
            return text, self._with(place, self._uv("--inexact", "--python", self._python.path))
        place = {"VIRTUAL_ENV": prefix}
        if self._installer.target.env.get("CONDA_DEFAULT_ENV") == "base":
            place["CONDA_DEFAULT_ENV"] = ""  # or Poetry takes no environment as active
        if self._sync.old_poetry:
            text = text.replace(" stay:", " stay, but for those of the project's other extras:")
        return text, *self._poetry(place)

    def _uv(self, *words: str) -> Command:
        frozen = ["--frozen"] if self._lock.kind == "uv" and not self._sync.relock else []
        place = ("--project", self._folder)
        return self._installer.command(
            self._program, "sync", *frozen, *self._sync.options, *place, *words
        )

    def _poetry(self, variables: dict[str, str]) -> Steps:
        # Poetry 1 takes -C only after its command.
        relock = ("lock", *(["--no-update"] if self._sync.old_poetry else []))
        calls = [
            *([relock] if self._sync.relock else []),
            ("install", "--no-root", *self._sync.options),
        ]
        commands = (
            self._installer.command(self._program, *each, "-C", self._folder) for each in calls
        )
        return tuple(self._with(variables, each) for each in commands)

    def _with_pip(self, differences: Sequence[Difference]) -> Steps:
        steps = self._pip_steps(differences)
        return (self._install_it, *steps) if steps and isinstance(steps[0], Command) else steps

    def _pip_steps(self, differences: Sequence[Difference]) -> Steps:
        if not differences:
            return ()
        lock, sync, installer = self._lock, self._sync, self._installer
        names = [each.name for each in differences]
        removed = [each.remove for each in differences if each.remove]
        no_deps = ["--no-deps"] if sync.no_deps else []
        uv = "" if self._python.externally_managed else self._tools.uv
        if sync.from_file and lock.kind == "requirements":
            calls = [[*no_deps, "-r", lock.path]]
        elif sync.from_file and lock.kind == "constraints":
            calls = [["-c", lock.path, *names]]
        elif sync.from_file and lock.kind == "pylock" and uv:
            arguments = ("-r", lock.path, *sync.options, "--python", self._python.path)
            return (installer.command(uv, "pip", "install", *arguments),)
        else:
            by_index: dict[str, list[str]] = {}
            for each in differences:
                by_index.setdefault(each.index, []).extend(each.words)
            calls = [
                [*no_deps, *words, *sync.keep, *sync.indexes, *_index_options(index)]
                for index, words in by_index.items()
            ]
        steps = installer.pip_install(calls, names, after_removing=removed)
        if sync.run_in and sync.from_file and sync.run_in != installer.target.cwd:
            steps = tuple(self._in_folder(each) for each in steps)
        return steps

    def with_conda(self) -> Steps:
        lock, installer, conda = self._lock, self._installer, self._tools.conda
        own = [each for each in lock.differences if each.conda]
        wheels = [each for each in lock.differences if not each.conda]
        if self._tools.pixi_manifest:
            return (f"pixi manages this environment, so change {self._tools.pixi_manifest}.",)
        if not own:
            return self._with_pip(wheels)
        mamba = "mamba" in base_name(conda)
        if self._python.kind != "conda" or (self._is_base and 2 * len(own) > lock.compared):
            return self._another_conda_environment(mamba)
        if not conda:
            return (f"No conda or mamba is found. With one, install from {self._name}.",)
        place = ("-p", self._python.prefix)
        steps: Steps = (self._install_it,)
        specs = [word for each in own for word in each.words]
        if over := [each.remove for each in own if each.remove]:
            # conda takes its own copy as installed, though pip has replaced its files.
            steps += installer.pip_install([], over, after_removing=over)
            again = [word for each in own if each.remove for word in each.words]
            steps += (
                installer.command(
                    conda,
                    "install",
                    "-y",
                    *place,
                    *self._sync.channels,
                    "--force-reinstall",
                    *again,
                ),
            )
            if len(again) == len(specs):
                return *steps, *self._pip_steps(wheels)
        if self._sync.from_file and lock.kind == "conda" and not any(e.remove for e in wheels):
            verb = (
                ("install", "-y") if "micromamba" in conda else ("env", "update", *["-y"] * mamba)
            )
            return *steps, installer.command(conda, *verb, *place, "-f", lock.path)
        # From an explicit file, micromamba adds a package and leaves its other version in place.
        if lock.kind == "conda-explicit" and not mamba:
            what: Sequence[str] = ("--file", lock.path)
        else:
            forge = ("-c", "conda-forge") if self._tools.conda_forge else ()
            what = (*(self._sync.channels or forge), *specs)
        steps += (installer.command(conda, "install", "-y", *place, *what),)
        return *steps, *self._pip_steps(wheels)

    @property
    def _is_base(self) -> bool:
        target = self._installer.target
        active = self._python.kind == "conda" and target.python_origin == "CONDA_PREFIX"
        return active and target.env.get("CONDA_DEFAULT_ENV") == "base"

    def _another_conda_environment(self, mamba: bool) -> Steps:
        lock, conda = self._lock, self._tools.conda
        text = f"{self._python.prefix} is not the conda environment of {self._name}."
        if lock.own_environment:
            return (f"{text} Activate {lock.own_environment}.",)
        if not (conda and self._sync.from_file and self._sync.conda_name):
            return (f"{text} Activate that one, or create it from the file.",)
        create = self._installer.command(conda, "env", "create", *["-y"] * mamba, "-f", lock.path)
        return f"{text} Create it, and then activate {self._sync.conda_name}:", create

    def _with(self, variables: dict[str, str], command: Command) -> Command:
        if self._windows:
            settings = (f"$env:{k} = {quote_powershell(v)}; " for k, v in variables.items())
            return Command("".join(settings) + command)
        settings = (f"{name}={value}" for name, value in variables.items())
        return (
            Command(f"{self._installer.command('env', *settings)} {command}")
            if variables
            else command
        )

    def _in_folder(self, step: str) -> str:
        if not isinstance(step, Command):
            return step
        move = self._installer.command("pushd" if self._windows else "cd", self._sync.run_in)
        return Command(f"{move}; {step}; popd" if self._windows else f"({move} && {step})")


def _index_options(index: str) -> tuple[str, ...]:
    return () if not index else ("--index-url" if "://" in index else "--find-links", index)
