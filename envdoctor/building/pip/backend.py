"""Calls a project's build backend, with its compile commands recorded and not run."""

import json
import os
import re
from dataclasses import dataclass, replace
from typing import Any

from envdoctor.building import cmake, make, meson, shell_lines
from envdoctor.building.pip.command import Request
from envdoctor.building.pip.environment import Python, describe, worker_file
from envdoctor.building.pip.project import Project
from envdoctor.building.plan import CannotCheck, Plan
from envdoctor.building.runner import Runner
from envdoctor.facts.build_run import BuildStep, TorchBuild
from envdoctor.model.version import Version

_NO_NETWORK = ("Failed to establish a new connection", "Failed to fetch", "ProxyError", "SSLError")
_NOT_IMPORTED = r"""No module named '(\w+)|provided by\s+"(Torch|pybind11|nanobind)"|_(NumPy)_INC"""
# pip hides the environment's packages from its scripts too, such as the cmake of a wheel.
_HIDE_PACKAGES = """\
import sys
if sys.prefix != {prefix!r}:
    sys.path[:] = [each for each in sys.path if not each.endswith("-packages")]
    sys.path.append({prefix!r} + "/lib/python%d.%d/site-packages" % sys.version_info[:2])
"""


@dataclass
class Backend:
    runner: Runner
    request: Request
    project: Project
    python: Python  # that of the build, which is another one after `isolate`
    env: dict[str, str]
    missing_module: str = ""  # whose import stopped the backend
    last_words: str = ""  # the error that stopped it, with the file that raised it

    def isolate(self) -> BuildStep:
        """Have the user's installer put the build's requirements in a scratch environment."""
        runner, outer = self.runner, self.python
        folder = runner.scratch.new_folder("build-env")
        step = runner.run([outer.path, "-m", "venv", "--without-pip", folder], folder)
        if step.status != 0:
            raise CannotCheck(f"{outer.path} cannot make an environment: {step.output[-200:]}")
        self.python = replace(outer, path=f"{folder}/bin/python")
        self.env["PATH"] = f"{folder}/bin:{self.env.get('PATH', os.defpath)}"
        if self.request.front_end == "uv":
            self.env["VIRTUAL_ENV"] = folder
        elif self.request.front_end == "build":
            self.env.pop("PYTHONPATH", None)
        else:
            self.env["PYTHONPATH"] = runner.scratch.new_folder("site")
            with open(f"{self.env['PYTHONPATH']}/sitecustomize.py", "w") as file:
                file.write(_HIDE_PACKAGES.format(prefix=folder))
        extra = self.project.value("tool", "uv", "extra-build-dependencies", self.project.name)
        extra = extra if isinstance(extra, list) and self.request.front_end == "uv" else []
        added = [each.get("requirement", "") if isinstance(each, dict) else each for each in extra]
        step = self._install([*self.project.requires, *map(str, added)], outer, folder)
        if step.status == 0:
            step, events = self._call("requires")
            if step.status == 0:
                asked = [each for event in events for each in event.get("requires", ())]
                step = self._install(asked, outer, folder)
        self.python = describe(runner, self.python.path, self.env)
        return step

    def _install(self, requirements: list[str], outer: Python, folder: str) -> BuildStep:
        runner, request = self.runner, self.request
        if not requirements:
            return BuildStep(request.front_end)
        if request.front_end == "uv":
            program = [runner.which(request.program[0]) or "", *request.program[1:]]
            argv = [*program, "pip", "install", "--python", self.python.path]
        elif "pip" not in outer.installed and request.front_end == "build":
            raise CannotCheck(f"{outer.path} has no pip to install the build's requirements with")
        else:
            is_own = request.python and request.front_end == "pip"
            pip = request.program if is_own else [outer.path, "-m", "pip"]
            argv = [runner.which(pip[0]) or "", *pip[1:], "--disable-pip-version-check"]
            if is_own or outer.has("pip", Version(22, 3)):
                argv += ["--python", self.python.path, "install"]
            else:
                argv += ["install", "--ignore-installed"]
            # These override any other place that pip's configuration names.
            argv += ["--no-user", "--target=", "--root=/", f"--prefix={folder}", "--no-compile"]
        argv += [word for path in request.constraints for word in ("-c", path)]
        elsewhere = ("PIP_PREFIX", "PIP_TARGET", "PIP_ROOT", "PYTHONPATH")
        env = {name: value for name, value in runner.env.items() if name not in elsewhere}
        step = runner.run(
            [*argv, *request.source_options, "--", *requirements],
            runner.scratch.place_of(runner.cwd),
            title="Installing the build's requirements in a temporary folder",
            env=env,
        )
        if step.status and any(sign in step.output for sign in _NO_NETWORK):
            raise CannotCheck("the build's requirements could not be downloaded")
        said = re.sub(r"ERROR: Ignored the following yanked.*\n", "", step.output)
        return replace(step, title=request.front_end, output=said)

    def build(self, plan: Plan) -> None:
        step, events = self._call("build")
        plan.torch = next((TorchBuild(*each["torch"]) for each in events if "torch" in each), None)
        if step.status and re.search(r"(?s)_get_cuda_arch_flags.*IndexError", step.output):
            self.env["TORCH_CUDA_ARCH_LIST"] = "8.0"  # to see what else is missing
            events += self._call("build")[1]
        lines = [event for event in events if "line" in event]
        if any(each["guarded"] for each in lines) and self._call("refuse")[0].status == 0:
            lines = []  # setup.py catches a compiler's failure, and does without the extension
        commands = [c for each in lines for c in shell_lines.split(each["line"], each["cwd"])]
        plan.env = lines[0]["env"] if lines else self.env
        shell_lines.expand(self.runner, commands, plan.env)
        shell_lines.add_commands(plan, commands)
        plan.inexact |= bool(commands)  # setup.py may work on the files between two of them
        for path in {each for event in events for each in event.get("outputs", ())}:
            plan.generated.add(path)
            if os.path.isfile(path) and not os.path.getsize(path):
                os.unlink(path)
        plan.unchecked += [event["unchecked"] for event in events if "unchecked" in event]
        others = [event for event in events if "argv" in event]
        plan.configure = step
        plan.inputs += [] if others else [line.source for line in plan.compiles]
        # What was only recorded has left no results, and the backend may stumble over that.
        follows = others or any(event.get("after_recording") for event in events)
        if step.status and follows and not any(event.get("in_extension") for event in events):
            plan.configure = BuildStep(step.title)
            self.missing_module = self.last_words = ""
            only_make = others and all(each["tool"] == "make" for each in others)
            if any(event.get("extensions_left") for event in events) and (only_make or not others):
                plan.unchecked.append(
                    "the build needs its own results to go on, so only a part was tried"
                )
        for event in others:
            system: Any = {"cmake": cmake, "meson": meson, "make": make}[event["tool"]]
            plan.merge(system.examine(self.runner, event["argv"], event["cwd"], event["env"]))
        if others and plan.configure.status:
            said = re.search(_NOT_IMPORTED, plan.configure.output)
            self.missing_module = (said[1] or said[2] or said[3]).lower() if said else ""

    def _call(self, action: str) -> tuple[BuildStep, list[dict[str, Any]]]:
        project, worker = self.project, worker_file(self.runner)
        job = {
            "action": action,
            "backend": project.backend,
            "backend_path": project.backend_path,
            "settings": self.request.settings or None,
            "setup_arguments": self.request.setup_arguments,
        }
        argv, title = [self.python.path, worker, json.dumps(job)], "Running the build backend"
        step = self.runner.run(argv, project.folder, title=title, env=self.env)
        events = []
        if os.path.exists(f"{worker}.json"):
            with open(f"{worker}.json") as file:
                events = [json.loads(line) for line in file if line.endswith("\n")]
        for event in events:
            if "error" in event and action != "refuse":
                self.missing_module, self.last_words = event["module"], event["error"]
        # setuptools runs setup.py as a string, and its own frames would get the blame.
        script = f'  File "{project.folder}/setup.py"'
        said = re.sub(
            r'(?m)(?:^  File .*\n(?:    .*\n)*)*?^  File "<string>"', lambda _: script, step.output
        )
        return replace(step, title=self.request.front_end, output=said), events
