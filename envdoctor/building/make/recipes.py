"""What the recipes of a dry run would make, and which of them are safe to run as they are."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from envdoctor.building import shell_lines
from envdoctor.building.lines import is_compiler, output_of
from envdoctor.building.make.dry_run import DryRun
from envdoctor.building.plan import Plan
from envdoctor.building.runner import Runner
from envdoctor.facts.build_run import BuildStep
from envdoctor.model.paths import is_within

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_FETCHERS = ("wget", "curl", "git", "tar", "unzip", "rsync", "svn", "patch")
_PREPARERS = (*_FETCHERS, "cmake", "configure", "Configure", "config")
_INTERPRETERS = r"(?:ba)?sh|python[\d.]*|perl|ruby|.*\.(?:sh|py|pl)"
_ONLY_ASK = shell_lines.BUILTINS - {".", "source", "eval", "exec"} | {"pkg-config", "pkgconf"}
_WRITE_NO_SOURCE = ("mkdir", "rm", "ar", "ranlib", "strip", "echo")
_MAX_GUARDS = 200


def environment(
    runner: Runner, argv: Sequence[str], cwd: str, env: Mapping[str, str]
) -> dict[str, str]:
    """The variables that recipes get, as a makefile may export PATH or PKG_CONFIG_PATH."""
    path = f"{runner.scratch.new_folder('env')}/variables"
    rule = f"envdoctor-variables: ; +@env -0 > {shlex.quote(path)}; exit 1"
    options = [word for word in argv[1:] if word not in ("-k", "--keep-going")]
    runner.run(
        [argv[0], "--eval", rule, "envdoctor-variables", *options, "-n", "-j1"], cwd, env=env
    )
    try:
        with open(path, errors="surrogateescape") as file:
            found = dict(each.partition("=")[::2] for each in file.read().split("\0") if each)
    except OSError:
        return dict(env)
    own = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES")
    return {**env, **{name: value for name, value in found.items() if name not in own}}


def run_configure_scripts(
    runner: Runner, dry: DryRun, env: Mapping[str, str] | None
) -> BuildStep | None:
    """A bundled library's makefile and headers come from its script. Returns the last one run."""
    step = None
    for line, folder in dry.lines:
        commands = list(shell_lines.split(line, folder))
        scripts = [each for each in commands if each.program == "configure" and each.sure]
        plain = all(each.program in ("configure", "mkdir") for each in commands)
        there = all(os.path.isfile(os.path.join(each.cwd, each.words[0])) for each in scripts)
        inside = all(is_within(os.path.realpath(e.cwd), runner.scratch.folder) for e in scripts)
        if scripts and plain and there and inside:
            step = runner.run(["/bin/sh", "-c", line], folder, title="Running configure", env=env)
            if step.status != 0:
                break
    return step


def note_outputs(plan: Plan, dry: DryRun) -> None:
    plan.generated |= {*dry.targets, *dry.stand_ins}
    for path in dry.targets:  # bison and protoc write a header beside the source
        stem, suffix = os.path.splitext(path)
        if suffix in (".c", ".cc", ".cpp"):
            plan.generated |= {f"{stem}.h", f"{stem}.hh", f"{stem}.hpp"}
    own = {os.path.basename(output_of(line.argv, line.cwd)) for line in plan.links}
    for command in dry.commands:
        words = [word for word in command.words[1:] if not word.startswith("-")]
        if command.program in ("cp", "ln", "mv", "install") and words:
            goal = os.path.normpath(os.path.join(command.cwd, words[-1]))
            plan.generated |= {goal, *(f"{goal}/{os.path.basename(e)}" for e in words[:-1])}
            plan.fetches |= any("*" in e or os.path.isdir(f"{command.cwd}/{e}") for e in words[:-1])
        elif command.program == "git":
            plan.fetches |= bool({"clone", "submodule", "lfs"}.intersection(words))
        elif command.program in (*_FETCHERS, "configure"):
            plan.fetches = True
        elif command.program in ("yacc", "bison", "byacc"):
            plan.generated.add(f"{command.cwd}/y.tab.h")
        elif re.fullmatch(_INTERPRETERS, command.program) or command.program in own:
            plan.fetches |= not command.writes
    if all(each.program in _WRITE_NO_SOURCE or is_compiler(each.program) for each in dry.commands):
        plan.inputs += [line.source for line in plan.compiles]


def preparing_programs(dry: DryRun) -> set[str]:
    """Those in the recipes that may bring a folder, or write its makefile."""
    return {
        each.program
        for each in dry.commands
        if (each.program in _PREPARERS and not {"describe", "rev-parse"} & set(each.words))
        or re.fullmatch(_INTERPRETERS, each.program)
        or re.search(r"[Mm]akefile|^cp -\w*[arR]", " ".join([*each.words, *each.writes]))
    }


def may_follow_from_skipped_steps(dry: DryRun) -> bool:
    """Whether make only misses files, after steps that could have made them."""
    errors = [line for line in dry.remarks.splitlines() if "*** " in line]
    causes = [line for line in errors if not re.search(r"\] Error \d+$", line)]
    no_makefile = r"no makefile found|No such file or directory|No rule to make target '[^']*'\."
    if not (programs := preparing_programs(dry)):
        return False
    if programs.intersection(_FETCHERS):
        no_makefile += "|No rule to make target"
    if not causes:
        return any(not os.path.isdir(command.cwd) for command in dry.commands)
    return all(re.search(no_makefile, line) and not line.startswith("make:") for line in causes)


def failed_guard(runner: Runner, dry: DryRun, plan: Plan) -> BuildStep | None:
    """Run the lines that only test for something and stop, such as `which x || exit 1`."""
    guards, has_written = [], False
    for line, folder in dry.lines:
        commands = list(shell_lines.split(line, folder))
        asks = all(each.program in _ONLY_ASK and not each.writes for each in commands)
        about_files = re.search(r"(?:test|\[) (?:! )?-[defrsx] ", line) and has_written
        stops = re.search(r"\bexit [1-9]|\bfalse\b|^pkg-config .*--(?:exists|atleast)", line)
        if asks and stops and not about_files and os.path.isdir(folder):
            guards.append((line, folder))
        has_written |= not asks
    guards = list(dict.fromkeys(guards))
    if len(guards) > _MAX_GUARDS:
        plan.unchecked.append(f"only {_MAX_GUARDS} of the {len(guards)} tests in recipes were run")
    for line, folder in guards[:_MAX_GUARDS]:
        step = runner.run(["/bin/sh", "-c", line], folder, env=plan.env)
        if step.status and "Syntax error" not in step.output:
            return BuildStep("make", step.status, step.output or f"This recipe fails: {line}\n")
    return None
