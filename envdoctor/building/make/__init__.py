"""GNU make: the lines of its dry run."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from envdoctor.building import cmake, shell_lines
from envdoctor.building.make import recipes
from envdoctor.building.make.dry_run import DryRun, folder_of
from envdoctor.building.make.tree import age_objects, copy_for_make
from envdoctor.building.plan import CannotCheck, Plan
from envdoctor.building.runner import Runner
from envdoctor.building.shell_lines import Simple
from envdoctor.facts.build_run import BuildNeed, BuildStep

COMMANDS = "make"
_NAMES = ("make", "gmake")
_MAX_NESTING = 5


def takes(argv: Sequence[str]) -> bool:
    return os.path.basename(argv[0]) in _NAMES


def examine(
    runner: Runner,
    argv: Sequence[str],
    cwd: str = "",
    env: Mapping[str, str] | None = None,
    outer: Sequence[Plan] = (),
) -> Plan:
    cwd = cwd or runner.cwd
    folder, tool = folder_of(argv[1:], cwd), runner.tool(argv[0], env)
    if tool.state == "missing":
        return Plan("make", BuildStep("make", 127), [tool])
    if os.path.isfile(f"{folder}/CMakeCache.txt") and os.path.isdir(f"{folder}/CMakeFiles"):
        return cmake.examine(runner, ["cmake", "--build", folder, "--", *argv[1:]], env=env)
    if int(tool.version.partition(".")[0] or 0) < 4:
        raise CannotCheck(f"{tool.path} is not GNU make 4.0 or later, whose dry run can be read")
    copy = copy_for_make(runner, folder)
    argv, place = [tool.path, *argv[1:]], runner.scratch.place_of(cwd)
    made = {path for each in outer for path in each.generated}
    dry = DryRun(runner, argv, place, env, made)
    if configured := recipes.run_configure_scripts(runner, dry, env):
        if configured.status != 0:
            return Plan("make", configured, [tool], source_folder=copy)
        dry = DryRun(runner, argv, place, env, made)
    plan = Plan("make", dry.step, [tool], source_folder=copy)
    plan.env = recipes.environment(runner, argv, place, env or runner.env)
    complaints = dry.remarks + shell_lines.expand(runner, dry.commands, plan.env)
    delegated = [each for each in dry.commands if _is_other_build(each, dry)]
    shell_lines.add_commands(plan, [each for each in dry.commands if _is_plain(each)])
    plan.inexact |= dry.ignores_errors
    recipes.note_outputs(plan, dry)
    plan.suspects += _failed_lookups(complaints)
    if dry.step.status and recipes.may_follow_from_skipped_steps(dry):
        plan.configure = BuildStep(dry.step.title, 0, dry.step.output)
        if not any(each.program == "cmake" for each in delegated):
            plan.unchecked.append("make goes on in files that an earlier step would have made")
    elif dry.step.status == 0:
        plan.configure = recipes.failed_guard(runner, dry, plan) or dry.step
    for each in delegated:
        _delegate(runner, plan, dry, each, outer)
    if plan.configure.status == 0 and age_objects(copy):
        # A tree that is built is judged as after `make clean`, but for what it has generated.
        again = DryRun(runner, argv, place, env, made)
        plan.suspects += _failed_lookups(shell_lines.expand(runner, again.commands, plan.env))
        whole = Plan("make", again.step)
        shell_lines.add_commands(whole, [each for each in again.commands if _is_plain(each)])
        plan.compiles = list(dict.fromkeys([*plan.compiles, *whole.compiles]))
        plan.links = list(dict.fromkeys([*plan.links, *whole.links]))
        plan.generated |= whole.generated
        plan.steps += whole.steps
        plan.inexact |= whole.inexact or again.ignores_errors
    return plan


def _is_plain(command: Simple) -> bool:
    return command.program not in _NAMES


def _is_other_build(command: Simple, dry: DryRun) -> bool:
    """Whether it starts a build that the dry run did not go into."""
    if command.program in _NAMES:
        entered = folder_of(command.words[1:], command.cwd) in dry.entered
        return not (entered or command.words[0] == dry.wrapper and not command.sure)
    other_mode = {"-E", "-P", "--build", "--install", "--version"}.intersection(command.words)
    return command.program == "cmake" and not other_mode


def _delegate(
    runner: Runner, plan: Plan, dry: DryRun, command: Simple, outer: Sequence[Plan]
) -> None:
    words = [command.program, *command.words[1:]]
    if not command.sure or len(outer) > _MAX_NESTING or re.search(r"[$`]", " ".join(words)):
        plan.unchecked.append(f"the {command.program} that a recipe's script runs was not tried")
    elif command.program == "cmake":
        os.makedirs(runner.scratch.copy(command.cwd), exist_ok=True)
        plan.merge(cmake.examine(runner, words, command.cwd, plan.env))
    elif plan.build_folder != (folder := folder_of(words[1:], command.cwd)):
        there = any(os.path.isfile(f"{folder}/{name}") for name in recipes.MAKEFILES)
        if there or "-f" in words or not recipes.preparing_programs(dry):
            plan.merge(
                examine(runner, [*words, *dry.variables], command.cwd, plan.env, [*outer, plan])
            )
        elif not any(each.name == "cmake" for each in plan.needs):
            plan.unchecked.append(f"{folder} has no makefile yet, so its build was not tried")


def _failed_lookups(output: str) -> Iterator[BuildNeed]:
    """What `$(shell pkg-config ...)` and its like complained of. make goes on without."""
    for match in re.finditer(r"Package '?([\w.+-]+)'? was not found in the pkg-config", output):
        yield BuildNeed(match[1], "package", "missing", message=match[0] + " search path")
    absent = r"([\w.+-]+[-_]config): (?:No such file or directory|(?:[Cc]ommand )?not found)"
    for match in re.finditer(absent, output):
        yield BuildNeed(match[1], "tool", "missing", message=match[0])
